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
from corpora.errors import InputError
from models.conformance import quick_problems
from models.training import Diverged, Training
from study.config.definition import Definition
from study.config.names import spec_of
from study.console.terminal import CommandFailed
from study.execution.devices import has_usable_gpu
from study.execution.supplies import Supply, receive
from study.execution.watchdog import watchdog
from study.records import StudyEntry

MAX_RUNS_PER_GPU = 8
USABLE_GPU_MEMORY = 0.8
CUDA_CONTEXT_BYTES = 700 * 2**20  # each process's own, which torch's counters leave out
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
    return task.options(name=function.__name__).remote(import_paths(), *arguments)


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


def own_model_problems(
    study: StudyEntry, models: Collection[str], timeout: float | None
) -> list[str]:
    """Run the quick conformance checks on those of these models that are the user's own."""
    seconds, problems = min(_CHECK_SECONDS, timeout or _CHECK_SECONDS), []
    own = [
        name
        for name, entry in study["models"].items()
        if "code" in entry and "pretrained" not in entry and name in models
    ]
    checks = {name: _start(check_model, study, name, gpus=0, seconds=seconds) for name in own}
    for name, check in checks.items():
        try:
            problems += ray.get(check)
        except ray.exceptions.RayError:
            problems.append(f"{name} crashed in the quick checks, or took over {seconds:g} s.")
    return problems


def check_model(study: StudyEntry, model: str) -> list[str]:
    """Describe how one of a study's models fails the quick conformance checks."""
    setting = study["config"]["settings"][0]
    recipe = study["searches"][f"{setting}/{model}"]["recipe"]
    return quick_problems(spec_of(study, setting, model), recipe)


def runs_per_gpu(
    definition: Definition, searches: Collection[str], supplies: Sequence[Supply]
) -> int:
    """Say how many of these searches' largest runs fit one of the cluster's cards."""
    datasets = {setting: data.to_plain() for setting, data in definition.datasets.items()}
    study = definition.study | {
        "searches": {name: definition.study["searches"][name] for name in searches}
    }
    try:
        return _on_a_card(measure_runs_per_gpu, study, datasets, supplies) or 1
    except ray.exceptions.RayError:  # the fault will show in that model's own runs
        return 1


def measure_runs_per_gpu(
    study: StudyEntry, datasets: Mapping[str, Any], supplies: Sequence[Supply] = ()
) -> int:
    """Train each model for a few steps on this process's card, and see how many would fit."""
    device = torch.device("cuda")
    receive(supplies)
    for name, search in study["searches"].items():
        setting, model = name.split("/")
        data = Dataset.from_plain(*datasets[setting]).without_test()
        with suppress(Diverged):
            spec = spec_of(study, setting, model)
            list(islice(Training(spec, search["recipe"], data, 0, device).run(), _PROBE_STEPS))
        torch.cuda.empty_cache()
    # Training also keeps a copy of its best weights, which so few steps have not made yet.
    each = 1.25 * torch.cuda.max_memory_reserved(device) + CUDA_CONTEXT_BYTES
    fit = int(USABLE_GPU_MEMORY * torch.cuda.get_device_properties(device).total_memory / each)
    return min(max(fit, 1), MAX_RUNS_PER_GPU)
