"""This module says when the models of a staleness study are updated."""

from dataclasses import dataclass

from corpora.dataset import Integers


@dataclass(frozen=True)
class Schedule:
    """A schedule says when a staleness study updates and retrains. Its numbers are timesteps."""

    intervals: list[int]
    updates: list[int]  # those after which the shortest interval updates, if it has new text
    cutoffs: list[int]
    cutoff_tokens: int  # of training text, at every cut-off

    def last_retraining(self, timestep: int) -> int | None:
        """Give the retraining that has all the text of an update after a timestep, if any has."""
        return max((update for update in self.updates if update <= timestep), default=None)

    def last_scored(self, update: int, timesteps: int) -> int:
        """Give the last timestep that a retraining may have to score, at the longest interval."""
        following = min((later for later in self.updates if later > update), default=None)
        if following is None:
            return timesteps - 1
        return following - min(self.intervals) + max(self.intervals)


def is_update_due(timestep: int, train_timesteps: int, every: int) -> bool:
    """Say whether a model that is updated at an interval learns at the end of a timestep."""
    return (timestep - train_timesteps + 1) % every == 0


def latest_updates(timesteps: Integers, train_timesteps: int, every: int) -> Integers:
    """Give the last timestep that such a model has learnt when it scores each of `timesteps`."""
    return timesteps - 1 - (timesteps - train_timesteps) % every
