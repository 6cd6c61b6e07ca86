"""Trends are the terms of a sample that rose, fell or peaked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.drift.background import Background, survey
from analysis.drift.sample import FEWEST_UNITS, Sample
from analysis.drift.scan import Window, locate, scan
from analysis.drift.spelling import Respelling, find_respellings

MIN_RATIO = 2  # large samples make every small change significant
_BURST_MARGIN = 1.5


@dataclass(frozen=True)
class Trend:
    window: Window
    q_value: float
    certain: bool  # it passes even when a single false term counts as a failure


@dataclass(frozen=True)
class Trends:
    """Each part is worked out on first use. Every level is divided by `strictness`."""

    sample: Sample
    strictness: float
    random: np.random.Generator

    @cached_property
    def background(self) -> Background:
        words = self.sample.by_block.columns(slice(self.sample.words))
        return survey(words, self.strictness, self.random)

    @cached_property
    def respellings(self) -> list[Respelling]:
        windows = {name: trend.window for name, trend in self._every_trend.items()}
        return find_respellings(self.sample, windows, MIN_RATIO)

    @cached_property
    def language(self) -> Sample:
        """Return the sample without the terms whose change is only one of spelling."""
        return self.sample.without(self._respelt)

    @cached_property
    def found(self) -> dict[str, Trend]:
        return {name: t for name, t in self._every_trend.items() if name not in self._respelt}

    def bursts(self) -> dict[str, int]:
        """Return the period of each word that stands far out in only one, where no others do."""
        if self.background.broad or np.isinf(self.background.bar):
            return {}
        words = self.sample.by_period.columns(slice(self.sample.words))
        return {
            name: window.start
            for name, window in zip(self.sample.names, locate(words, MIN_RATIO), strict=False)
            if window.score > _BURST_MARGIN * self.background.bar
            and window.end - window.start == 1
            and name not in self._every_trend
        }

    @cached_property
    def _respelt(self) -> set[str]:
        forms = {name for r in self.respellings if r.is_all for name in (r.earlier, r.later)}
        return forms | {name for name in self.sample.names if forms.intersection(name.split(" "))}

    @cached_property
    def _every_trend(self) -> dict[str, Trend]:
        return dated_trends(self.sample, self.background, MIN_RATIO, self.strictness, self.random)


def dated_trends(
    sample: Sample,
    background: Background,
    ratio: float,
    strictness: float,
    random: np.random.Generator,
) -> dict[str, Trend]:
    """Find the terms whose rate was `ratio` times higher for some periods, and date them."""
    result = scan(sample.by_block, background, ratio, strictness, random)
    windows = locate(sample.by_period.columns(result.found), ratio)
    return {
        sample.names[column]: Trend(window, float(result.q_values[column]), result.certain[column])
        for column, window in zip(result.found.tolist(), windows, strict=True)
        if window.score > 0 and _parts_enough_units(window, sample)
    }


def _parts_enough_units(window: Window, sample: Sample) -> bool:
    inside = sample.units[window.start : window.end].sum()
    return bool(min(inside, sample.units.sum() - inside) >= FEWEST_UNITS)
