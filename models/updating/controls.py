"""These controls tell why an updated model gains on the model that it started from.

It has three advantages: a head start, since it also learns the validation period; more text; and
more recent text. Each control takes some of them away.
"""

from itertools import pairwise

import numpy as np

from corpora.dataset import Documents
from models.scoring import Scores
from models.updating.method import Choice, UpdateMethod


def control_scores(method: UpdateMethod, choice: Choice) -> dict[str, Scores]:
    """Score each test document with two models that have made one update each.

    `stopped` has learnt the validation period. `recent` has instead learnt the period before the
    document's, or as much of it as the validation period is long. So the two differ only in how
    old their text is.
    """
    valid, test = method.data.valid, method.data.test
    method.learn(valid, int(valid.timesteps.max()), choice)
    stopped = method.score(test, choice)
    recent = {key: column.copy() for key, column in stopped.items()}
    for learnt, scored in pairwise(np.unique(test.timesteps).tolist()):
        method.forget()
        latest = _sample(test.take(test.timesteps == learnt), len(valid.tokens), method.seed)
        method.learn(latest, learnt, choice)
        rows = test.timesteps == scored
        for key, column in method.score(test.take(rows), choice).items():
            recent[key][rows] = column
    return {"stopped": stopped, "recent": recent}


def _sample(documents: Documents, tokens: int, seed: int) -> Documents:
    order = np.random.default_rng(seed).permutation(len(documents))
    lengths = documents.lengths[order]
    return documents.take(np.sort(order[np.cumsum(lengths) - lengths < tokens]))
