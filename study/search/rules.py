"""A study's rules say which earlier trials each trial follows from. Planning needs no more."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

VERSION = 2  # of the search that a new study gets
MAX_TRIALS = 1_000
SAMPLERS = ("guided", "gp", "tpe", "sobol", "random")
RIVAL_EVERY = 6  # trials


@dataclass(frozen=True)
class Rules:
    """These are the study's seed and its `[search]` table. Version 1 did not record itself."""

    seed: int
    lag: int
    prune: bool = True
    sampler: str = "guided"
    objective: str = "micro_ppl"
    version: int = 1

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        """Read the rules from a stored configuration."""
        return cls(config["seed"], **config["search"])

    @property
    def opening(self) -> int:
        """Count the trials that come before the sampler, which waits for three results."""
        return min(self.lag, MAX_TRIALS) + 2

    def known(self, number: int) -> int:
        """Count the earlier trials that decide what trial `number` tries, and when it is pruned.

        The opening trials all run at once, unless the lag allows only one trial at a time.
        """
        if self.version > 1 and self.lag > 1 and number < self.opening:
            return 0
        return max(0, number + 1 - self.lag)

    def last_of(self, count: int) -> range:
        """List the few trials that cannot all be finished before all the first `count` are."""
        return range(max(0, count - self.opening), count)

    def tries_a_rival(self, number: int) -> bool:
        """Say whether this trial tries the values that lead another model's search."""
        since = number - self.opening
        return self.version > 1 and since > 0 and since % RIVAL_EVERY == 2
