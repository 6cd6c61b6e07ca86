"""A floor is a baseline that guesses a document's labels without reading it."""

import numpy as np

from corpora.dataset import Dataset, Documents
from corpora.errors import InputError
from models.estimators.classifier import RANKED
from models.tasks.classification import Predictions, labelled_training_rows

FLOORS = ("majority", "timestep")


def floor_predictions(name: str, data: Dataset) -> Predictions:
    """Guess the commonest training labels, overall ("majority") or at each document's timestep.

    A timestep without training labels, as all of the future is, borrows the latest earlier one
    that has some; before the first, the majority stands in.
    """
    if name not in FLOORS:
        raise InputError(f"Unknown floor {name!r}. Choose from: {', '.join(FLOORS)}.")
    train = data.train.take(labelled_training_rows(data))
    overall = np.bincount(train.labels)
    guess = _best_constant_guess(train, overall, data.multi_label)
    guesses = []
    for timestep in range(data.timesteps):
        if name == "timestep" and (rows := train.timesteps == timestep).any():
            guess = _best_constant_guess(train.take(rows), overall, data.multi_label)
        guesses.append(guess)
    timesteps = np.concatenate([data.valid.timesteps, data.test.timesteps])
    return Predictions([list(guesses[timestep]) for timestep in timesteps], {})


def _best_constant_guess(documents: Documents, overall: np.ndarray, multi_label: bool) -> list[int]:
    counts = np.bincount(documents.labels, minlength=len(overall))
    ranking = np.lexsort((-overall, -counts))[: np.count_nonzero(overall)]
    if not multi_label:
        return ranking[:RANKED].tolist()
    # Few labels are on half of all documents, so a threshold would leave the floor at zero.
    # Take the number of commonest labels that gives these documents the best mean F1.
    sizes = np.diff(documents.label_offsets)
    hits = np.zeros((len(overall), sizes.max() + 1))  # [label, labels on its document]
    np.add.at(hits, (documents.labels, np.repeat(sizes, sizes)), 1)
    guessed = np.arange(1, len(ranking) + 1)[:, None]
    f1 = (hits[ranking].cumsum(0) / (guessed + np.arange(hits.shape[1]))).sum(1)
    return sorted(ranking[: f1.argmax() + 1].tolist())
