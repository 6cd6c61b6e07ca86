"""These checks run on workers before a study does, where a faulty model cannot stop the driver."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import ray
import torch

from corpora.dataset import Dataset
from corpora.errors import CommandFailed, InputError
from models.conformance import quick_problems
from models.estimators.encoder import Encoder
from models.registry import find_model
from models.training import Diverged, Training
from study.console.terminal import warn
from study.define.draft import Draft
from study.define.memory import runs_on_a_card
from study.define.models import spec_of
from study.execution.supplies import Supply, receive
from study.execution.watchdog import watchdog
from study.hardware import driver_problem, has_usable_gpu
from study.store.definition import Definition
from study.store.folder import PlainDataset
from study.store.ids import SearchId

_PROBE_STEPS, _PROBE_SECONDS, _CHECK_SECONDS = 20, 900, 60


def import_paths() -> list[str]:
    """List where this process finds modules, and so the user's own models."""
    return [str(Path(path).absolute()) for path in sys.path]


def _start(function: Callable[..., Any], *arguments: Any, gpus: int, seconds: float) -> Any:
    """Call a function in a process of its own, which is ended after so many seconds."""

    def call(paths: list[str], *arguments: Any) -> Any:
        sys.path += paths
        with watchdog(seconds, report=lambda _: None):
            return function(*arguments)

    task = ray.remote(num_gpus=gpus, max_calls=1, max_retries=0)(call)
    return task.options(enable_task_events=False).remote(import_paths(), *arguments)


def _on_a_card(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function on a GPU, or give None if the last node that has one leaves first."""
    task = _start(function, *arguments, gpus=1, seconds=_PROBE_SECONDS)
    while not ray.wait([task], timeout=1)[0]:
        if not cards():
            ray.cancel(task)
            return None
    return ray.get(task)


def cards() -> float:
    """Count the GPUs of the nodes that Ray takes to be alive."""
    return ray.cluster_resources().get("GPU", 0)


def cluster_has_gpu() -> bool:
    """Say whether the cluster has a GPU that its torch can use."""
    try:
        return bool(cards() and _on_a_card(has_usable_gpu))
    except InputError as error:  # Ray has put a traceback into its text
        raise InputError(str(getattr(error, "cause", error))) from None
    except ray.exceptions.RayError:
        raise CommandFailed(
            "a worker crashed or hung while it looked for its GPU. Run `make gpu-check` on that "
            "node, or set gpus_per_run = 0 under [resources] and name a --budget"
        ) from None


def warn_of_unusable_gpu() -> None:
    """Say that the runs use CPUs although Ray counts a GPU, and the remedy if one is known."""
    problem = torch.version.cuda and _on_a_card(driver_problem)
    cause = f": {problem}" if problem else ""
    warn(f"Ray counts a GPU that torch cannot use, so the runs use CPUs{cause}")


def own_model_problems(
    definition: Definition, models: Collection[str], timeout: float | None
) -> list[str]:
    """Run the quick conformance checks on those of these models that are the user's own."""
    seconds, problems = min(_CHECK_SECONDS, timeout or _CHECK_SECONDS), []
    own = [
        name
        for name, entry in definition.models.items()
        if entry.is_network and entry.code and not entry.pretrained and name in models
    ]
    checks = {name: _start(check_model, definition, name, gpus=0, seconds=seconds) for name in own}
    for name, check in checks.items():
        try:
            problems += ray.get(check)
        except ray.exceptions.RayError:
            problems.append(f"{name} crashed in the quick checks, or took over {seconds:g} s.")
    return problems


def check_model(definition: Definition, model: str) -> list[str]:
    """Describe how one of a study's models fails the quick conformance checks."""
    search = SearchId(definition.config.settings[0], model)
    recipe = definition.searches[search].recipe
    return quick_problems(find_model(definition.base_model(model), recipe), recipe)


def runs_per_gpu(draft: Draft, searches: Collection[SearchId], supplies: Sequence[Supply]) -> int:
    """Say how many of these searches' largest runs fit one of the cluster's cards."""
    datasets = {setting: data.to_plain() for setting, data in draft.datasets.items()}
    measured = {search: draft.definition.searches[search] for search in searches}
    definition = draft.definition.replace(searches=measured)
    try:
        return _on_a_card(measure_runs_per_gpu, definition, datasets, supplies) or 1
    except ray.exceptions.RayError:  # the fault will show in that model's own runs
        return 1


def measure_runs_per_gpu(
    definition: Definition, datasets: Mapping[str, PlainDataset], supplies: Sequence[Supply] = ()
) -> int:
    """Train each model for a few steps on this process's card, and see how many would fit."""
    device = torch.device("cuda")
    receive(supplies)
    for search_id, search in definition.network_searches.items():
        data = Dataset.from_plain(*datasets[search_id.setting]).without_test()
        with suppress(Diverged):
            spec = find_model(definition.base_model(search_id.model), search.recipe)
            list(islice(Training(spec, search.recipe, data, 0, device).run(), _PROBE_STEPS))
        torch.cuda.empty_cache()
    # Training also keeps a copy of its best weights, which so few steps have not made yet.
    needs = [1.25 * torch.cuda.max_memory_reserved(device)]
    for search_id, search in definition.searches.items():
        if isinstance(encoder := spec_of(definition, search_id), Encoder):
            needs.append(encoder.network_bytes(search.recipe))
    return runs_on_a_card(max(needs))
