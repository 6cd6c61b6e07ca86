"""A study's rules say which earlier trials each trial follows from. Planning needs no more."""

from dataclasses import dataclass
from typing import Self

from study.store.definition import MAX_TRIALS, Config

SAMPLERS = ("guided", "gp", "tpe", "sobol", "random")
VALIDATION_PERPLEXITY = "micro_ppl"  # the objective that training itself measures
RIVAL_EVERY = 6  # trials


@dataclass(frozen=True)
class Rules:
    """These are the study's seed and its `[search]` table."""

    seed: int
    lag: int
    prune: bool = True
    sampler: str = "guided"
    objective: str = VALIDATION_PERPLEXITY

    @classmethod
    def of(cls, config: Config) -> Self:
        search = config.search
        return cls(config.seed, search.lag, search.prune, search.sampler, search.objective)

    @property
    def opening(self) -> int:
        """Count the trials that come before the sampler, which waits for three results."""
        return min(self.lag, MAX_TRIALS) + 2

    def known(self, number: int) -> int:
        """Count the earlier trials that decide what trial `number` tries, and when it is pruned.

        The opening trials all run at once, unless the lag allows only one trial at a time.
        """
        if self.lag > 1 and number < self.opening:
            return 0
        return max(0, number + 1 - self.lag)

    def last_of(self, count: int) -> range:
        """List the few trials that cannot all be finished before all the first `count` are."""
        return range(max(0, count - self.opening), count)

    def tries_a_rival(self, number: int) -> bool:
        """Say whether this trial tries the values that lead another model's search."""
        since = number - self.opening
        return since > 0 and since % RIVAL_EVERY == 1
