"""A plan for labels has some texts of every period labelled, and refits at an interval.

It is followed through the validation periods from the training labels, and through the test
periods from all earlier labels. Earlier labels are never thrown away.
"""

from collections.abc import Iterator

import numpy as np

from corpora.dataset import Dataset, Documents
from corpora.splits.sampling import generator, ranks
from corpora.splits.schedule import EVERY_LABEL, NOT_RETRAINED, Schedule, retrained_until

SHARES = (1 / 10, 1 / 3)  # of a usual period's labels, which plans compare with all and with none


def label_counts(data: Dataset) -> list[int]:
    """Choose the numbers of new labels a period that plans compare, as round figures."""
    if data.written is None:
        return []
    sizes = np.bincount(data.written.one_each(data.valid).timesteps)
    if np.count_nonzero(sizes) < 2:
        return []
    usual = np.median(sizes[sizes > 0])
    counts = {int(float(f"{share * usual:.1g}")) for share in SHARES}
    return sorted(counts - {0})


def _parts(data: Dataset, split: str) -> tuple[Documents, Documents]:
    """Give the labelled texts before a split, and those in it."""
    assert data.written is not None
    past = data.train if split == "valid" else data.train.followed_by(data.valid)
    return data.written.one_each(past), data.written.one_each(getattr(data, split))


def labelled_until(data: Dataset, last: int, split: str, count: int, seed: int) -> Documents:
    """Give all earlier labels, and `count` from each of a split's periods up to `last`.

    A larger count takes the same texts and more, so that plans differ by no luck of the draw.
    """
    past, texts = _parts(data, split)
    chosen = texts.timesteps <= last
    if count != EVERY_LABEL:
        chosen &= ranks(texts.timesteps, generator(seed, "labels").random(len(texts))) < count
    return past.followed_by(texts.take(chosen))


def label_updates(
    data: Dataset, schedule: Schedule, split: str, count: int
) -> Iterator[tuple[int, Documents]]:
    """Yield the last period of each fit that some interval needs, and the texts that it labels.

    Without new labels there is one fit, for the whole split.
    """
    _, texts = _parts(data, split)
    if not count:
        yield NOT_RETRAINED, texts
        return
    lasts = np.array(
        [retrained_until(texts.timesteps, data.train_timesteps, n) for n in schedule.intervals]
    )
    for last in np.unique(lasts[lasts != NOT_RETRAINED]).tolist():
        yield last, texts.take((lasts == last).any(axis=0))
