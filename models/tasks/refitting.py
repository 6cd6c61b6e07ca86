"""This module keeps a classifier current by refitting it as labelled documents arrive."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from corpora.dataset import Dataset
from corpora.splits.schedule import NOT_RETRAINED, retrained_until
from corpora.splits.staleness import all_text
from models.language_model import LanguageModel
from models.tasks.classification import Classifier


def refitted_predictions(
    model: LanguageModel, data: Dataset, intervals: Sequence[int], counted_from: int, seed: int
) -> dict[int, list[list[int]]]:
    """Label the held-out documents under each interval, and under 0, which never refits.

    The model's features stay as they are. Each fit uses all the labels up to its timestep.
    """
    text, trained = all_text(data), data.train_timesteps - 1
    features, future = model.mean_vectors(text).cpu(), np.arange(len(data.train), len(text))

    @cache
    def classifier(last: int) -> Classifier:
        past = np.flatnonzero(text.timesteps <= last)
        known = replace(data, train=text.take(past), valid=text.take([]))
        return Classifier(features[past], features[:0], known, seed)

    found = {}
    for every in (0, *intervals):
        lasts = retrained_until(text.timesteps[future], counted_from, every or data.timesteps)
        lasts[lasts == NOT_RETRAINED] = trained
        predicted: dict[int, list[int]] = {}
        for last in np.unique(lasts).tolist():
            rows = future[lasts == last]
            labels = classifier(last).predict(features[rows], text.timesteps[rows])
            predicted |= zip(rows.tolist(), labels, strict=True)
        found[every] = [predicted[row] for row in future.tolist()]
    return found
