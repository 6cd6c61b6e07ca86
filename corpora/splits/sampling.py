"""These functions make random choices among rows. None of them looks at a text."""

import numpy as np
from numpy.typing import NDArray

from corpora.dataset import GOLDEN, Integers

_THIN = 0.1  # of the median timestep


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Give each purpose its own random numbers, so that one choice never moves another."""
    return np.random.default_rng([seed, *purpose.encode()])


def is_substantial(counts: Integers) -> NDArray[np.bool_]:
    """Say which timesteps are neither empty nor far thinner than the usual one."""
    return counts >= _THIN * np.median(counts[counts > 0])


def shuffled_timesteps(timesteps: Integers, clusters: Integers, seed: int) -> Integers:
    """Permute the timesteps at random. A cluster's rows of one timestep move together."""
    pairs = clusters.astype(np.int64) * (timesteps.max() + 1) + timesteps
    _, first, units = np.unique(pairs, return_index=True, return_inverse=True)
    return generator(seed, "shuffle").permutation(timesteps[first])[units]


def shuffled_rows(timesteps: Integers, clusters: Integers, seed: int) -> Integers:
    """Return the rows in a random order. A cluster's rows of one timestep stay together."""
    pairs = clusters.astype(np.int64) * (timesteps.max() + 1) + timesteps
    distinct, units = np.unique(pairs, return_inverse=True)
    return np.argsort(generator(seed, "shuffle").permutation(len(distinct))[units], kind="stable")


def equal_rows(timesteps: Integers, clusters: Integers, seed: int) -> NDArray[np.bool_]:
    """Choose as many rows of each timestep as the smallest has. Very thin timesteps give none."""
    counts = np.bincount(timesteps)
    kept = is_substantial(counts)
    places = _round_robin(timesteps, clusters, generator(seed, "equal"))
    return kept[timesteps] & (places < counts[kept].min())


def subsample(
    timesteps: Integers,
    clusters: Integers,
    splits: Integers,
    rows: Integers,
    chunks: Integers,
    quota: float,
    seed: int,
) -> NDArray[np.bool_]:
    """Choose the chunks to keep for about `quota` rows' worth of text.

    The first three arrays are per row; `rows` and `chunks` give each chunk's row and its number
    there. A chunk's fate depends on those alone, so no row's length affects another row.
    """
    counts = np.bincount(timesteps)
    share = _row_cap(counts, quota) / counts[timesteps]
    random = generator(seed, "subsample")
    # Take from the splits in proportion, and within a split from each cluster in turn.
    _, strata = np.unique(timesteps * 4 + splits + 1, return_inverse=True)
    progress = _round_robin(strata, clusters, random) / np.bincount(strata)[strata]
    places = ranks(timesteps, random.random(len(timesteps)), progress)
    # Steps of the golden ratio spread a long row's kept chunks evenly along it.
    draws = ((places / counts[timesteps])[rows] + chunks * GOLDEN) % 1
    return (draws < share[rows]) | ((progress[rows] == 0) & (chunks == 0))


def _row_cap(counts: Integers, quota: float) -> float:
    """Find the cap on a timestep's rows at which they sum to `quota`. Thin ones stay whole."""
    levels = np.unique(np.append(counts, 0))
    return float(np.interp(quota, np.minimum(counts, levels[:, None]).sum(axis=1), levels))


def _round_robin(groups: Integers, clusters: Integers, random: np.random.Generator) -> Integers:
    """Order each group at random, visiting every cluster before returning to any."""
    pairs = groups.astype(np.int64) * (clusters.max() + 1) + clusters
    rounds = ranks(pairs, random.random(len(groups)))
    return ranks(groups, random.random(len(groups)), rounds)


def ranks(groups: Integers, *keys: NDArray[np.number]) -> Integers:
    """Rank each row within its group. The last key counts most."""
    order = np.lexsort((*keys, groups))
    found = np.empty(len(groups), dtype=np.int64)
    found[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return found
