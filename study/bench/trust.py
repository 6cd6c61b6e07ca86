"""These checks hold the default settings to their targets, where the truth is known."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from study.bench import drift_trust, monitoring, staleness
from study.bench.null_corpora import Pool
from study.bench.rows import Row
from study.bench.yardstick import verdicts


@dataclass(frozen=True)
class Inputs:
    """These are the real text and the recorded runs from which the checks draw."""

    share: float  # of each check's usual number of draws
    corpus: str
    records: str
    news: Path | None = None
    dated: Sequence[Path] = ()

    def draws(self, usual: int) -> int:
        return math.ceil(usual * self.share)

    @cached_property
    def pool(self) -> Pool:
        return Pool.read(self.corpus)


def _nulls(inputs: Inputs) -> Iterable[Row]:
    return drift_trust.null_rows(inputs.pool, inputs.draws(100))


def _staleness(inputs: Inputs) -> Iterable[Row]:
    yield staleness.trust_row(inputs.pool, inputs.draws(staleness.STUDIES))


def _planted(inputs: Inputs) -> Iterable[Row]:
    yield from drift_trust.planted_rows(inputs.pool, inputs.draws(100))
    if inputs.news:
        yield drift_trust.news_row(inputs.news)


def _check(inputs: Inputs) -> Iterable[Row]:
    yield from monitoring.null_rows(inputs.pool, inputs.draws(100))
    for file in inputs.dated:
        yield from monitoring.dated_rows(file, inputs.draws(100))


def _verdicts(inputs: Inputs) -> Iterable[Row]:
    return verdicts.trust_rows(inputs.records, inputs.draws(1000))


CHECKS: dict[str, Callable[[Inputs], Iterable[Row]]] = {
    "nulls": _nulls,
    "staleness": _staleness,
    "planted": _planted,
    "check": _check,
    "verdicts": _verdicts,
}
