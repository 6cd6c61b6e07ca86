"""This module estimates a study's time from a short measurement of each model."""

from collections import Counter
from collections.abc import Iterable, Mapping

import torch

from models.recipe import total_steps
from study import hardware
from study.console.terminal import warn
from study.define.configuration import Resources
from study.define.draft import Draft
from study.define.models import spec_of
from study.define.timing import training_seconds
from study.plan.schedule import replay
from study.plan.stages import STAGES, Plan
from study.search.pruning import can_prune
from study.search.rules import Rules
from study.store.definition import Definition
from study.store.ids import RunId, SearchId

MEASURED_SECONDS = 1.0  # of each model's training
START_SECONDS = 20  # Ray, its dashboard and the first workers
DAY = 86_400
SLOWEST_OPERATIONS = 2e9  # a second, that any machine does in training


def time_searches(
    draft: Draft, searches: Iterable[SearchId], device: torch.device, each: float
) -> dict[SearchId, float]:
    """Estimate the seconds of a whole training run in these searches, timing `each` seconds."""
    seconds = {}
    for search in searches:
        spec, recipe = spec_of(draft.definition, search), draft.definition.searches[search].recipe
        data = draft.datasets[search.setting].without_test()
        try:
            seconds[search] = training_seconds(spec, recipe, data, device, each)
        except Exception as error:  # the recipe may diverge, and a user's model may raise anything
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            warn(f"the estimate leaves out {search}, whose recipe fails with {cause}")
            seconds[search] = 0.0
    return seconds


def plan_seconds(
    definition: Definition, plan: Plan, training: Mapping[SearchId, float], workers: int
) -> float:
    """Estimate the time of a plan, given that of one whole training run in each search."""
    rules = Rules.of(definition.config)

    def may_be_pruned(trial: RunId) -> bool:
        has_leader = rules.known(trial.trial or 0) > 0
        return has_leader and can_prune(rules, definition.searches[trial.search])

    def seconds(run_id: RunId) -> float:
        is_whole = run_id.stage == "search" and not may_be_pruned(run_id)
        share = 1 if is_whole else STAGES[run_id.stage].cost
        return share * training.get(run_id.search, 0)

    return START_SECONDS + replay(plan, seconds, workers) if plan else 0


def local_workers(resources: Resources, room: int | None) -> tuple[int, torch.device]:
    """Count this machine's workers, at most `room`, and prepare to time runs as they do them."""
    uses_cards = resources.gpus_per_run != 0 and hardware.has_usable_gpu()
    cards = torch.cuda.device_count() if uses_cards else 0
    fit = cards or max(1, hardware.cores() // resources.cpus_per_run)
    torch.set_num_threads(resources.cpus_per_run)
    return resources.workers or min(fit, room or fit), torch.device("cuda" if cards else "cpu")


def estimate(
    draft: Draft, missing: Plan, resources: Resources, room: int | None
) -> tuple[float, int]:
    """Estimate the seconds that some runs take on this machine, and count its workers."""
    workers, device = local_workers(resources, room)
    wanted = {run_id.search for run_id in missing}
    searches = [search for search in draft.definition.searches if search in wanted]
    training = time_searches(draft, searches, device, MEASURED_SECONDS)
    return plan_seconds(draft.definition, missing, training, workers), workers


def may_take_days(draft: Draft, missing: Plan) -> bool:
    """Say, without timing anything, whether a slow machine would need over a day for some runs."""
    runs, operations = Counter(run_id.search for run_id in missing), 0
    for search_id, search in draft.definition.searches.items():
        recipe, data = search.recipe, draft.datasets[search_id.setting]
        weights = recipe["units"] * (len(data.vocabulary) + 8 * recipe["layers"] * recipe["units"])
        tokens = total_steps(recipe, data) * recipe["tokens_per_step"]
        operations += 6 * weights * tokens * runs[search_id]
    return operations > SLOWEST_OPERATIONS * DAY
