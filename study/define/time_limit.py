"""These functions read a time limit, and say which sizes suit an amount of training."""

import math
import re
from typing import Any

BUDGET = "standard"  # which a time limit resizes
LONGEST_DAYS = 365

# The amount of training is counted in passes: a corpus's tokens times the epochs over it.
# The `quick` and `paper` budgets both have about this many for each squared unit of width.
PASSES_PER_SQUARED_UNIT = 170
FEWEST_PASSES = 30_000
FEWEST_EPOCHS, MOST_EPOCHS = 3, 20  # pruning needs a few checks, and there is one an epoch
FEWEST_TRIALS, MOST_TRIALS = 6, 40
# Up to here a larger network gains more than further trials would.
PASSES_BEFORE_MORE_TRIALS = 8_000_000

_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = re.compile(r"(\d*\.?\d+) *(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?) *")


def seconds_in(limit: str) -> int:
    """Read a time such as `90m`, `1.5 hours` or `1h30m`."""
    text = limit.strip().lower()
    if len(text) > 80 or not re.fullmatch(f"(?:{_PART.pattern})+", text):
        raise ValueError(f"{limit[:80]!r} is not a time with its unit, such as 90m, 1.5h or 2d")
    seconds = round(sum(float(number) * _UNITS[unit[0]] for number, unit in _PART.findall(text)))
    if not 0 < seconds <= LONGEST_DAYS * _UNITS["d"]:
        raise ValueError(f"it must lie between a second and {LONGEST_DAYS} days")
    return seconds


def tidy_limit(limit: str) -> str:
    """Give a time one spelling, so that `1.5h` and `90m` name the same study."""
    seconds = seconds_in(limit)
    return next(f"{seconds // size}{unit}" for unit, size in _UNITS.items() if not seconds % size)


def sizes_for(passes: float, corpus_tokens: float, adaptive: bool) -> dict[str, Any]:
    """Give the text, vocabulary, network and effort that suit so many passes, as a configuration.

    With `adaptive`, the models may have the adaptive softmax, which makes words cheap.
    """
    tokens = passes / FEWEST_EPOCHS
    whole = tokens > 0.8 * corpus_tokens  # the last fifth is not worth leaving out
    tokens = corpus_tokens if whole else _rounded(tokens)
    words = _rounded(min(max(300, tokens / (25 if adaptive else 100)), 50_000))
    width = min(max(16, math.sqrt(passes / PASSES_PER_SQUARED_UNIT)), 512)
    step = 8 if width < 64 else 16
    trials = min(max(1, passes / PASSES_BEFORE_MORE_TRIALS), 3.4) * FEWEST_TRIALS
    return {
        **effort(int(trials)),
        "corpus": {"max_tokens": None if whole else tokens, "max_vocabulary": words},
        "network": {
            "units": step * round(width / step),
            "layers": 1 if width < 384 else 2,
            "tokens_per_step": 512 if passes < 2_000_000 else 1024,
            "epochs": min(max(FEWEST_EPOCHS, round(passes / tokens)), MOST_EPOCHS),
        },
        "recipe": {"all": {"head": "adaptive"}} if adaptive and words > 1_000 else {},
    }


def effort(trials: int) -> dict[str, int]:
    """Give a number of trials the seeds that go with it."""
    return {"trials": trials, "seeds": 3 if trials < 12 else 5}


def _rounded(count: float) -> int:
    return round(float(f"{count:.2g}"))
