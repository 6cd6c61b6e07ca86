"""A trial is pruned when it lies too far behind the leader to catch up."""

import math
from collections.abc import Sequence

from study.search.objectives import PERPLEXITIES
from study.search.rules import Rules
from study.search.trials import best_so_far, leader
from study.store.definition import Search
from study.store.runs import Check, Record

# A run at a high rate trails for most of its length, and may still win as the rate decays. So a
# trial may trail by all that the leader gained after its first check, times the share of the run
# that is left. Where the rate decays late, most of that catching up is still to come near the end,
# so the share stays at this until the decay starts, and then falls with the rate.
SHARE_BEFORE_DECAY = 0.5
SLACK = 0.01  # nats, for noise
GRACE = 0.2  # the share of a run in which nothing is pruned


def can_prune(rules: Rules, search: Search) -> bool:
    """Say whether pruning is wanted, and whether curves can tell which trials will lose."""
    equally_long = {"epochs", "steps"}.isdisjoint(search.space)
    return rules.prune and rules.objective in PERPLEXITIES and equally_long


def pruning_limits(history: Sequence[Record], decay_share: float) -> list[float]:
    """Return, for each check but the last, the validation loss above which a trial stops.

    The trial's learning rate falls in the last `decay_share` of its steps.
    """
    if not (best := leader(history)):
        return []
    curve, limits = best_so_far(best), []
    for check, loss in enumerate(curve[:-1], start=1):
        done = check / len(curve)
        rate_to_lose = min(1, (1 - done) / decay_share) if decay_share else 0
        share = max(1 - done, SHARE_BEFORE_DECAY * rate_to_lose)
        margin = share * (curve[0] - curve[-1]) + SLACK
        limits.append(loss + margin if done >= GRACE else math.inf)
    return limits


def is_hopeless(curve: Sequence[Check], limits: Sequence[float]) -> bool:
    """Say whether a trial should stop after the latest check of its curve."""
    if not 0 < len(curve) <= len(limits):
        return False
    return min(check["valid_loss"] for check in curve) > limits[len(curve) - 1]
