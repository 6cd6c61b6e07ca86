"""This module ranks the words and phrases that changed, and describes each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from analysis.drift.counts import Floats, per
from analysis.drift.scan import KINDS
from analysis.drift.seasons import Season
from analysis.drift.terms import Terms
from analysis.drift.trends import Trend, Trends
from corpora.dataset import Flags, Integers

LISTED = 50
_FILLER_WORDS = 20  # the commonest words, such as "the" and "of"
_LARGEST_RATIO = 20  # beyond this, a larger change does not rank higher
_MOST_OF_A_WORD = 2 / 3  # of its uses, which a phrase must hold to stand for it
_EXAMPLES = 2

Record = dict[str, Any]


@dataclass(frozen=True)
class Words:
    """These are the changing terms of some texts."""

    terms: Terms
    chosen: Flags  # [texts]
    trends: Trends

    @cached_property
    def sizes(self) -> Floats:
        return self.terms.texts.words_by_period(self.chosen)

    @cached_property
    def ranked(self) -> list[str]:
        """List the terms, the most telling first, without those that another stands for."""
        order = sorted(self.trends.found, key=self._merit, reverse=True)
        covered = {kind: np.zeros(len(self.terms.left_out), dtype=bool) for kind in KINDS}
        kept: dict[str, None] = {}
        for name in (self._phrases_by_word.get(name, name) for name in order):
            if name in kept or self._repeats_a_word(name):
                continue
            places, taken = self._places(name), covered[self.trends.found[name].window.kind]
            tokens = places[:, None] + np.arange(name.count(" ") + 1)
            if taken[tokens].any(axis=1).mean() < _MOST_OF_A_WORD:
                kept[name] = None
                taken[tokens] = True
        return list(kept)

    def by_kind(self, most: int) -> dict[str, list[Record]]:
        """Describe the most telling terms of each kind, with examples."""
        return {
            kind: [self.record(name, _EXAMPLES) for name in self.of_kind(kind)[:most]]
            for kind in KINDS
        }

    def of_kind(self, kind: str) -> list[str]:
        return [name for name in self.ranked if self.trends.found[name].window.kind == kind]

    def record(self, name: str, examples: int = 0) -> Record:
        trend, texts = self.trends.found[name], self.terms.texts
        described = self._described(name, self._inside(trend), trend.q_value, examples)
        return {"word": name} | trend.window.dates(texts.labels) | described

    def seasonal(self, seasons: dict[str, Season]) -> list[Record]:
        """Describe seasonal terms. A phrase is left out if one of its words is seasonal."""
        return [
            {"word": name, "from": season.first, "until": season.last}
            | self._described(name, season.periods, season.q_value, _EXAMPLES)
            for name, season in seasons.items()
            if " " not in name or not seasons.keys() & set(name.split(" "))
        ]

    def _described(self, name: str, inside: Flags, q_value: float, examples: int) -> Record:
        texts, places = self.terms.texts, self._places(name)
        counts = texts.uses_by_period(places)
        rates = [
            1e6 * per(counts[side].sum(), self.sizes[side].sum()) for side in (inside, ~inside)
        ]
        quoted = evenly_spread(places[inside[texts.periods[texts.text_of[places]]]], examples)
        return {
            "peak": texts.labels[int((per(counts.astype(float), self.sizes) * inside).argmax())],
            "count": len(places),
            "per_million_inside": round(float(rates[0]), 1),
            "per_million_outside": round(float(rates[1]), 1),
            "counts": counts.tolist(),
            "q": round(q_value, 6),
            "examples": [texts.quote(token, name) for token in quoted],
        }

    def _inside(self, trend: Trend) -> Flags:
        periods = np.arange(len(self.sizes))
        return (periods >= trend.window.start) & (periods < trend.window.end)

    def _places(self, name: str) -> Integers:
        places = self.terms.places(name)
        return places[self.chosen[self.terms.texts.text_of[places]]]

    @cached_property
    def _series(self) -> dict[str, Floats]:
        sample = self.trends.sample
        return dict(zip(sample.names, sample.by_period.matrix.T, strict=True))

    def _merit(self, name: str) -> float:
        # Weighing by the size of the change puts telling words before merely common ones.
        window = self.trends.found[name].window
        inside, outside = window.rates(self._series[name], self.sizes)
        return float(window.score * np.log(inside / max(outside, inside / _LARGEST_RATIO)))

    @cached_property
    def _phrases_by_word(self) -> dict[str, str]:
        """Name the phrase that stands for a word, as "kofi annan" does for "kofi"."""
        found, fillers, phrases = self.trends.found, self.terms.names[:_FILLER_WORDS], {}
        for name in sorted(found, key=lambda name: self._series[name].sum()):
            words = name.split(" ")
            if len(words) == 1 or set(words) & (set(fillers) - found.keys()):
                continue
            for word in found.keys() & set(words):
                window = found[word].window
                uses = [self._series[n][window.start : window.end].sum() for n in (name, word)]
                if window.kind == found[name].window.kind and uses[0] >= _MOST_OF_A_WORD * uses[1]:
                    phrases[word] = name
        return phrases

    def _repeats_a_word(self, name: str) -> bool:
        """Say whether a phrase adds nothing to a word that was found, as "in iraq" to "iraq"."""
        words = name.split(" ")
        stands_for = [
            self._phrases_by_word.get(word) for word in words if word in self.trends.found
        ]
        return len(words) > 1 and bool(stands_for) and name not in stands_for


def evenly_spread(places: Integers, count: int) -> Iterable[int]:
    """Choose up to so many of a term's uses, from the early ones to the late."""
    indices = np.unique(len(places) * (2 * np.arange(count) + 1) // (2 * count or 1))
    return places[indices].tolist() if len(places) else []
