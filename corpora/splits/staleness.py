"""The staleness setting validates on several periods, and trains again at many cut-offs.

Dates, clusters and seeds decide each part, and so does the amount of text before validation.
"""

import math
from dataclasses import replace

import numpy as np

from corpora.dataset import (
    TEST,
    TRAIN,
    UNUSED,
    VALID,
    Dataset,
    Documents,
    Integers,
    Split,
    is_held_out,
)
from corpora.errors import InputError
from corpora.splits.labelling import label_counts
from corpora.splits.sampling import generator
from corpora.splits.schedule import NOT_RETRAINED, Schedule, retrained_until

MOST_TEST_UPDATES = 8  # a longer future gets a longer interval between updates
MULTIPLES = (1, 2, 4)  # of that shortest interval, which are compared
CUTOFF_SHARE = 0.5  # of the text that the earliest possible cut-off could train on
VOCABULARY_SHARE = 1 / 3  # of that text, from which the subwords are learnt
CHECKED_SHARE, MOST_CHECKED = 0.03, 2_000  # of documents, for a new training's validation checks


def _shortest_interval(test_timesteps: int) -> int:
    return math.ceil(test_timesteps / MOST_TEST_UPDATES)


def staleness_split(prediction: Split, timesteps: Integers) -> Split:
    """Keep the prediction setting's test periods, and validate on several periods before them."""
    used = prediction.codes != UNUSED
    filled = np.unique(timesteps[used])
    known = filled[: np.searchsorted(filled, prediction.train_timesteps) + 1]
    # After the first validation period there is room for one round of the longest interval.
    wanted = 1 + MULTIPLES[-1] * _shortest_interval(filled[-1] - known[-1])
    if (count := min(wanted, len(known) // 2)) < 2:
        raise InputError(
            "Too few timesteps: the staleness setting needs text in at least 4 before its test "
            f"text, and has {len(known)}. Choose a shorter --period or a later --train-until."
        )
    codes = np.select([timesteps < known[-count], timesteps <= known[-1]], [TRAIN, VALID], TEST)
    return Split(np.where(used, codes, UNUSED), int(known[-count]))


def vocabulary_rows(training: Integers, clusters: Integers) -> Integers:
    """Choose the rows that the subwords are learnt from: the earliest, which no cut-off trains on.

    Subwords spell their own text in fewer pieces than any other. A cut-off that trained on it
    would expect too few pieces, and so would seem stale even if nothing changed.
    """
    rows = training[~is_held_out(clusters[training])]
    return rows[: math.ceil(VOCABULARY_SHARE * len(rows))]


def all_text(data: Dataset) -> Documents:
    """Join a dataset's training, validation and test documents."""
    return data.train.followed_by(data.valid).followed_by(data.test)


def schedule_of(data: Dataset) -> Schedule:
    """Choose the intervals that validation text can compare, and the cut-offs."""
    first, last = data.train_timesteps, int(data.valid.timesteps.max())
    shortest = min(_shortest_interval(data.timesteps - 1 - last), last - first)
    text = all_text(data)
    scorable = set(text.timesteps[is_held_out(text.clusters)].tolist())
    # A cut-off is judged on later text, so the last period is none.
    latest_first = range(max(scorable, default=0) - shortest, first - 2, -shortest)
    filled = np.unique(text.timesteps)
    ends = {int(filled[filled <= timestep][-1]) for timestep in latest_first}
    cutoffs = sorted(ends)
    trainable = data.train.lengths[~is_held_out(data.train.clusters)]
    validated = np.unique(data.without_test().valid.timesteps)
    if len(cutoffs) < 2 or len(trainable) < 2 or len(validated) < 2:
        raise InputError(
            "The staleness setting holds out whole clusters of every period, and this corpus has "
            "too few documents or clusters for that."
        )
    intervals = [shortest * n for n in MULTIPLES if shortest * n <= last - first]
    retrainings = {
        timestep
        for split in (data.valid, data.test)
        for every in intervals
        for timestep in retrained_until(np.unique(split.timesteps), first, every).tolist()
    }
    return Schedule(
        intervals=intervals,
        updates=sorted(retrainings - {NOT_RETRAINED}),
        cutoffs=cutoffs,
        cutoff_tokens=int(CUTOFF_SHARE * trainable.sum()),
        label_counts=label_counts(data),
    )


def training_data(data: Dataset, documents: Documents, last: int, seed: int) -> Dataset:
    """Make the dataset of a new training on `documents`, which end at timestep `last`."""
    count = min(math.ceil(CHECKED_SHARE * len(documents)), MOST_CHECKED)
    checked = generator(seed, "checks").permutation(len(documents)) < count
    train, valid = documents.take(~checked if len(documents) > 1 else [0]), documents.take(checked)
    return replace(
        data,
        train_timesteps=last + 1,
        tests_within_valid=False,
        train=train,
        valid=valid,
        test=valid.take([]),
    )


def data_until(data: Dataset, last: int, seed: int) -> Dataset:
    """Make the dataset of a new training on all the text up to timestep `last`."""
    text = all_text(data)
    return training_data(data, text.take(text.timesteps <= last), last, seed)


def every_period(data: Dataset, seed: int) -> Dataset:
    """Make the dataset of a new training on all the text, that of validation and test included."""
    return data_until(data, int(all_text(data).timesteps.max()), seed)


def start_data(data: Dataset, seed: int) -> Dataset:
    """Make the dataset of the model from which every policy starts the test: all earlier text."""
    return replace(data_until(data, int(data.valid.timesteps.max()), seed), test=data.test)


def cutoff_data(data: Dataset, cutoff: int, tokens: int, seed: int) -> Dataset:
    """Train on the latest `tokens` up to a cut-off, and test on every period's held-out text."""
    text = all_text(data)
    held = is_held_out(text.clusters)
    pool = text.take(~held & (text.timesteps <= cutoff))
    latest = _latest(pool, pool.lengths, tokens, seed)
    return replace(training_data(data, latest, cutoff, seed), test=text.take(held))


def cutoff_labels(data: Dataset, cutoff: int, seed: int) -> tuple[Documents, Documents]:
    """Give a classifier's training and test texts at a cut-off.

    Every cut-off has as many labels, however few of a period's texts are labelled.
    """
    assert data.written is not None
    text = data.written.one_each(all_text(data))
    held = is_held_out(text.clusters)
    count = math.ceil(CUTOFF_SHARE * (~held & (text.timesteps < data.train_timesteps)).sum())
    pool = text.take(~held & (text.timesteps <= cutoff))
    return _latest(pool, np.ones(len(pool), dtype=np.int64), count, seed), text.take(held)


def _latest(pool: Documents, sizes: Integers, amount: int, seed: int) -> Documents:
    """Take the latest documents whose sizes add up to an amount, at random within a period."""
    order = np.lexsort((generator(seed, "cutoff").random(len(pool)), -pool.timesteps))
    return pool.take(np.sort(order[np.cumsum(sizes[order]) - sizes[order] < amount]))
