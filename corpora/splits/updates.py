"""These functions say when a model that is updated at a fixed interval learns."""

from corpora.dataset import Integers


def is_update_due(timestep: int, train_timesteps: int, every: int) -> bool:
    """Say whether the model learns at the end of a timestep."""
    return (timestep - train_timesteps + 1) % every == 0


def latest_updates(timesteps: Integers, train_timesteps: int, every: int) -> Integers:
    """Give the last timestep that the model has learnt when it scores each of `timesteps`."""
    return timesteps - 1 - (timesteps - train_timesteps) % every
