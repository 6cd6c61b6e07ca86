"""This module says when the models of a staleness study are updated."""

from dataclasses import dataclass, field

import numpy as np

from corpora.dataset import Integers

NOT_RETRAINED = -1
EVERY_LABEL = -1  # as a number of new labels a period
MOST_NETWORK_CUTOFFS = 6


@dataclass(frozen=True)
class Schedule:
    """A schedule says when a staleness study updates and retrains. Its numbers are timesteps."""

    intervals: list[int]
    updates: list[int]  # those after which some interval retrains
    cutoffs: list[int]
    cutoff_tokens: int  # of training text, at every cut-off
    label_counts: list[int] = field(default_factory=list)  # of new labels a period, in plans


def is_update_due(timestep: int, train_timesteps: int, every: int) -> bool:
    """Say whether a model that is updated at an interval learns at the end of a timestep."""
    return (timestep - train_timesteps + 1) % every == 0


def latest_updates(timesteps: Integers, train_timesteps: int, every: int) -> Integers:
    """Give the last timestep that such a model has learnt when it scores each of `timesteps`."""
    return timesteps - 1 - (timesteps - train_timesteps) % every


def retrained_until(timesteps: Integers, train_timesteps: int, every: int) -> Integers:
    """Say which retraining scores each of `timesteps`, which are all of validation or of test.

    It is `NOT_RETRAINED` until an update has had any of their text to learn from.
    """
    lasts = latest_updates(timesteps, train_timesteps, every)
    return np.where(lasts < timesteps.min(), NOT_RETRAINED, lasts)


def fresh_cutoffs(timesteps: Integers, cutoffs: list[int]) -> Integers:
    """Give the latest cut-off before each timestep, or else the first.

    A model that has seen a period has also seen its threads and stories, whether or not the text
    changes over time. So it is never the fresh one for that period.
    """
    return np.array(cutoffs)[np.maximum(np.searchsorted(cutoffs, timesteps) - 1, 0)]
