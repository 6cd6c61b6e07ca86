"""A search's scores are shown in the same units everywhere: perplexities, and not nats."""

import math
from dataclasses import dataclass
from typing import Self

from study.metrics import METRICS, MICRO, Direction
from study.store.definition import Definition
from study.store.ids import SearchId
from study.store.runs import Record

_LARGEST_LOSS = 700  # beyond it the exponential overflows


def perplexity(loss: float) -> float:
    return math.exp(min(loss, _LARGEST_LOSS))


@dataclass(frozen=True)
class Scoring:
    """This reads one validation metric from the records of runs."""

    metric: str = MICRO.name

    @classmethod
    def of(cls, definition: Definition, search: SearchId) -> Self:
        """Give the scoring by which a search ranks its trials."""
        return cls(definition.objective(search))

    @property
    def is_loss(self) -> bool:
        """Say whether this is the perplexity of the validation loss, which curves show."""
        return self.metric == MICRO.name

    @property
    def title(self) -> str:
        return f"validation {'perplexity' if self.is_loss else self.metric}"

    @property
    def higher_is_better(self) -> bool:
        return METRICS[self.metric].direction is Direction.HIGHER

    def score(self, record: Record) -> float | None:
        """Give a run's score. One that stopped early may have none."""
        if not self.is_loss:
            return record.get("objective_score")
        return None if (loss := record.get("valid_loss")) is None else perplexity(loss)
