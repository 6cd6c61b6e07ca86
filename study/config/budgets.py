"""A budget fixes the text, the network and the effort, equally for every model."""

from typing import Any

from corpora.config import BUDGET_LIMITS

BUDGETS: dict[str, dict[str, Any]] = {
    "smoke": {
        "trials": 2,
        "seeds": 2,
        "corpus": BUDGET_LIMITS["smoke"],
        "network": {"units": 16, "layers": 1, "tokens_per_step": 512, "epochs": 2},
        "search": {"lag": 1},
    },
    "quick": {
        "trials": 5,
        "seeds": 3,
        "corpus": BUDGET_LIMITS["quick"],
        "network": {"units": 48, "layers": 1, "tokens_per_step": 384, "epochs": 4},
        "search": {"lag": 1},
    },
    "standard": {
        "trials": 20,
        "seeds": 5,
        "network": {"units": 128, "layers": 2, "tokens_per_step": 640, "epochs": 20},
        "search": {"lag": 2},
    },
    "paper": {
        "trials": 40,
        "seeds": 5,
        "network": {"units": 400, "layers": 2, "tokens_per_step": 640, "steps": 47_500},
        "search": {"lag": 8},
    },
}
# A study of staleness alone takes less text, since it trains many more models, and on subwords.
STALENESS_LIMITS = {"smoke": {"max_tokens": 6_000}, "quick": {"max_tokens": 30_000}}
