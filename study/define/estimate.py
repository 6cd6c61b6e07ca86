"""This module estimates a study's time from a short measurement of each model."""

import math
import multiprocessing
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from typing import NamedTuple

import torch

from corpora.dataset import Dataset
from corpora.description import Description
from models.estimators.spec import EstimatorSpec
from models.hardware import keep_freed_memory
from models.recipe import total_steps
from study import hardware
from study.console.terminal import warn
from study.define.configuration import Resources
from study.define.draft import Draft
from study.define.memory import large_searches, run_bytes, runs_on_a_card
from study.define.models import spec_of
from study.define.timing import embedding_seconds, fitting_seconds, training_seconds
from study.plan.schedule import replay
from study.plan.stages import Plan, Planner, expected_cost
from study.search.pruning import can_prune
from study.search.rules import Rules
from study.store.definition import Definition
from study.store.ids import RunId, SearchId

MEASURED_SECONDS = 1.0  # of each model's training
START_SECONDS = 20  # Ray, its dashboard and the first workers
DAY = 86_400
SLOWEST_OPERATIONS = 2e9  # a second, that any machine does in training

# Gives a run's seconds. It calls its argument once it is warm, just before it starts the clock.
Timing = Callable[[Callable[[], object]], float]
# What is timed: a search's whole training run, or the one run that embeds a frozen encoder's texts
Timed = SearchId | RunId


class Workers(NamedTuple):
    """These are the workers that this machine would give a study."""

    number: int
    threads: int  # of each
    device: torch.device
    per_card: int = 0


def most_at_once(definition: Definition) -> int:
    """Count the training runs that a study's plan lets go side by side."""
    config, searches = definition.config, definition.network_searches or definition.searches
    return (config.search.lag if config.trials else config.seeds) * len(searches)


def local_workers(draft: Draft, resources: Resources, room: int | None) -> Workers:
    """Count this machine's workers, of which its memory has `room` for so many."""
    threads = resources.cpus_per_run
    most = resources.workers or min(max(1, hardware.cores() // threads), room or sys.maxsize)
    if resources.gpus_per_run == 0 or not hardware.has_usable_gpu():
        return Workers(most, threads, torch.device("cpu"))
    if resources.gpus_per_run:
        fit = max(1, int(1 / resources.gpus_per_run))
    else:
        fit = runs_on_a_card(max(run_bytes(draft, search) for search in draft.definition.searches))
    cards = torch.cuda.device_count()
    number = min(most, fit * cards, most_at_once(draft.definition))
    return Workers(number, threads, torch.device("cuda"), math.ceil(number / cards))


def time_searches(
    draft: Draft, searches: Iterable[SearchId], workers: Workers, each: float
) -> dict[Timed, float]:
    """Estimate the seconds of a whole training run in these searches, timing `each` seconds, and
    those of the embeddings that they need."""
    planner, seconds = Planner(draft.definition, draft.labelled), {}
    wanted: list[Timed] = []
    for search in searches:
        wanted += [search, *planner.embedding(search.model)]
    with _timer(workers) as timed:
        for one in dict.fromkeys(wanted):
            data = draft.datasets[one.setting]
            try:
                seconds[one] = timed(partial(_time_run, draft.definition, one, data, workers, each))
            except Exception as error:  # a recipe may diverge, and a user's model raise anything
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                warn(f"the estimate leaves out {one}, whose recipe fails with {cause}")
                seconds[one] = 0.0
    return seconds


def _time_run(
    definition: Definition,
    timed: Timed,
    data: Dataset,
    workers: Workers,
    seconds: float,
    when_warm: Callable[[], object],
) -> float:
    torch.set_num_threads(workers.threads)
    keep_freed_memory()
    search = SearchId(timed.setting, timed.model)
    spec, recipe = spec_of(definition, search), definition.searches[search].recipe
    if isinstance(spec, EstimatorSpec):
        when_warm()
        if isinstance(timed, RunId):
            return embedding_seconds(recipe, data, workers.device)
        return fitting_seconds(spec, recipe, data, workers.device)
    try:
        return training_seconds(
            spec, recipe, data.without_test(), workers.device, seconds, when_warm
        )
    finally:
        torch.cuda.empty_cache()


@contextmanager
def _timer(workers: Workers) -> Iterator[Callable[[Timing], float]]:
    """Yield a function that carries out a timing as the workers would meet it.

    On a GPU, as many processes as will share the card do it at once. Ours stays off the card: it
    could not let go of it again, and an exclusive card would then refuse every worker.
    """
    if not workers.per_card:
        yield lambda timing: timing(lambda: None)
        return
    context, sharing = multiprocessing.get_context("spawn"), workers.per_card
    with context.Manager() as manager, ProcessPoolExecutor(sharing, context) as pool:

        def together(timing: Timing) -> float:
            barrier = manager.Barrier(sharing)
            futures = [pool.submit(timing, barrier.wait) for _ in range(sharing)]
            try:
                return fmean([future.result() for future in as_completed(futures)])
            finally:
                barrier.abort()  # the others would wait for ever for one that has failed

        yield together


def plan_seconds(
    definition: Definition,
    corpus: Description,
    plan: Plan,
    training: Mapping[Timed, float],
    workers: int,
) -> float:
    """Estimate the time of a plan, given that of one whole training run in each search."""
    rules = Rules.of(definition.config)

    def may_be_pruned(trial: RunId) -> bool:
        has_leader = rules.known(trial.trial or 0) > 0
        return has_leader and can_prune(rules, definition.searches[trial.search])

    def seconds(run_id: RunId) -> float:
        if run_id in training:
            return training[run_id]
        is_whole = run_id.stage == "search" and not may_be_pruned(run_id)
        share = 1 if is_whole else expected_cost(definition, corpus, run_id)
        return share * training.get(run_id.search, 0)

    return START_SECONDS + replay(plan, seconds, workers) if plan else 0


def estimate(draft: Draft, missing: Plan, workers: Workers) -> float:
    """Estimate the seconds that some runs take on this machine."""
    wanted = {run_id.search for run_id in missing}
    searches = [search for search in draft.definition.searches if search in wanted]
    training = time_searches(draft, searches, workers, MEASURED_SECONDS)
    return plan_seconds(draft.definition, draft.corpus, missing, training, workers.number)


def may_take_days(draft: Draft, missing: Plan) -> bool:
    """Say, without timing anything, whether a slow machine may need over a day for some runs."""
    runs, operations = Counter(run_id.search for run_id in missing), 0
    large = large_searches(draft.definition)
    if any(runs[search] for search in large if not draft.definition.is_network(search.model)):
        return True  # a fine-tuned encoder, which a staleness study fits dozens of times
    for search_id, search in draft.definition.network_searches.items():
        recipe, data = search.recipe, draft.datasets[search_id.setting]
        weights = recipe["units"] * (len(data.vocabulary) + 8 * recipe["layers"] * recipe["units"])
        tokens = total_steps(recipe, data) * recipe["tokens_per_step"]
        operations += 6 * weights * tokens * runs[search_id]
    return operations > SLOWEST_OPERATIONS * DAY
