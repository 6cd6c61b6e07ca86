"""The design says which runs are recorded, and where their records are kept."""

from pathlib import Path

import numpy as np
from scipy.stats import qmc

RECORDS = Path(__file__).with_name("records")
MODELS = ("lstm", "drlm")
CHECKS = 8  # of validation text, one an epoch
FOLDS = 10  # of the test text

Line = tuple[str, str, int]  # of a table: what was measured, the result, and the number of replays

# `dropout` multiplies all the published dropout rates. Only DRLM has a `kl_weight`.
KEYS = ("learning_rate", "dropout", "weight_decay", "kl_weight")
WIDE = ((3e-4, 0.0, 1e-7, 0.02), (1.0, 1.6, 1e-2, 200.0))
# Verdicts turn on small differences near the best values, so that region gets more runs.
NEAR = ((0.015, 0.0, 1e-5, 0.1), (0.2, 0.7, 1.5e-3, 40.0))
REPEATED = ((0.034, 0.15, 5e-5, 2.0), (0.07, 0.1, 2e-4, 0.6), (0.02, 0.35, 1e-4, 6.0))
ROUND = ("wide", "near", "wide", "near", "repeated")
SEEDS = 4  # of the runs that are not repeated


def design(number: int) -> tuple[str, int, dict[str, float]]:
    """Return the part of the design, the seed and the hyperparameters of run `number`."""
    rounds, place = divmod(number, len(ROUND))
    part = ROUND[place]
    index = rounds * ROUND.count(part) + ROUND[:place].count(part)
    if part == "repeated":
        seed, point = divmod(index, len(REPEATED))
        return part, seed, dict(zip(KEYS, REPEATED[point], strict=True))
    shares = qmc.Sobol(len(KEYS), rng=place % 2).random_base2(10)[index]
    values = {}
    for key, share, low, high in zip(KEYS, shares, *(WIDE, NEAR)[place % 2], strict=True):
        value = low + share * (high - low) if key == "dropout" else low * (high / low) ** share
        values[key] = float(f"{value:.3g}")
    return part, int(np.random.default_rng(number).integers(SEEDS)), values
