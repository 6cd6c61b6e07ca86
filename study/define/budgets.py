"""A budget fixes the text, the network and the effort, equally for every model."""

import math
from typing import Any

from corpora.config import BUDGET_LIMITS

BUDGETS: dict[str, dict[str, Any]] = {
    "smoke": {
        "trials": 2,
        "seeds": 2,
        "corpus": BUDGET_LIMITS["smoke"],
        "network": {"units": 16, "layers": 1, "tokens_per_step": 512, "epochs": 2},
        "optimiser": "adamw",
        "search": {"lag": 1},
    },
    "quick": {
        "trials": 5,
        "seeds": 3,
        "corpus": BUDGET_LIMITS["quick"],
        "network": {"units": 48, "layers": 1, "tokens_per_step": 1024, "epochs": 2},
        "softmax": "adaptive",
        "optimiser": "adamw",
        "search": {"lag": 1},
    },
    "standard": {
        "trials": 20,
        "seeds": 5,
        "network": {"units": 128, "layers": 2, "tokens_per_step": 640, "epochs": 20},
        "optimiser": "adamw",
        "search": {"lag": 2},
    },
    "paper": {
        "trials": 40,
        "seeds": 5,
        "network": {"units": 400, "layers": 2, "tokens_per_step": 640, "steps": 47_500},
        "optimiser": "adam",
        "search": {"lag": 8},
    },
}
SMALLEST_STEP, MOST_EPOCHS = 384, 4  # of `quick`, on little text
# In a study of staleness alone, a network has little text at each cut-off. At this size it still
# beats the n-gram model there.
STALENESS_SIZES: dict[str, dict[str, Any]] = {
    "smoke": {"corpus": {"max_tokens": 6_000}},
    "quick": {
        "corpus": {"max_tokens": 1_000_000, "max_vocabulary": 8_000},
        "network": {"units": 96, "tokens_per_step": 512, "epochs": 6},
    },
}


def quick_training(tokens: int) -> dict[str, int]:
    """Give less text than `quick` allows more epochs of smaller steps, or it would get too few."""
    network, share = BUDGETS["quick"]["network"], tokens / BUDGET_LIMITS["quick"]["max_tokens"]
    step = 128 * math.ceil(network["tokens_per_step"] * share / 128)
    return {
        "tokens_per_step": min(max(step, SMALLEST_STEP), network["tokens_per_step"]),
        "epochs": min(max(round(network["epochs"] / share), network["epochs"]), MOST_EPOCHS),
    }
