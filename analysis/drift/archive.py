"""This module finds changes in how the texts were collected, which can pass for drift."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from analysis.drift.background import Background
from analysis.drift.boilerplate import blurred_tokens, stretch_keys, stretches
from analysis.drift.counts import Counts, Floats, per
from analysis.drift.scan import Window, locate
from analysis.drift.terms import commonest
from analysis.drift.texts import Texts
from analysis.drift.trends import MIN_RATIO, dated_trends
from corpora.dataset import Flags, Integers

_MIN_RATIO, _MIN_MARK_RATIO = 1.15, 2.5
_MIN_VOLUME_RATIO, _MIN_VOLUME_DEVIANCE = 1.5, 30
_MARKS, _NAMED_MARKS, _MIN_MARK_SHARE = 30, 4, 0.002
_LINES, _NAMED_LINES, _LONGEST_LINE = 200, 12, 30
_STRICTNESS = 2
_NEEDLESS_SPACE = re.compile(r" (?=[,.:;!?%)\]@])|(?<=[(\[$@]) ")

Measure = dict[str, Any]  # its `values` by period, and its main `change` or None


@dataclass(frozen=True)
class Archive:
    """Each measure is tested as a word is, against the same background."""

    texts: Texts
    boilerplate: Flags  # [tokens]
    background: Background
    random: np.random.Generator

    def measures(self) -> dict[str, Measure]:
        """Measure the volume, length, punctuation, boilerplate and duplicates of each period."""
        texts, ones = self.texts, np.ones(len(self.texts.rows))
        copies = texts.written["copies"].to_numpy()
        fractions = {
            "length": (texts.lengths, ones),
            "punctuation": (texts.count(texts.is_mark), texts.rows.lengths),
            "boilerplate": (texts.count(self.boilerplate) > 0, ones),
            "duplicates": (copies, copies + 1),
        }
        measures = {"volume": self._volume()}
        for name, (values, sizes) in fractions.items():
            column = sparse.csr_array(values[:, None].astype(float))
            [measures[name]] = self._measure(column, sizes, _MIN_RATIO)
        return measures

    def marks(self) -> dict[str, Measure]:
        """Measure the commonest punctuation marks that changed, as shares of the tokens."""
        texts, tokens = self.texts, np.flatnonzero(self.texts.is_mark)
        marks, ranks = commonest(texts.rows.values[tokens], _MARKS)
        matrix = self._by_text(tokens, ranks, len(marks))
        measures = self._measure(matrix, texts.rows.lengths, _MIN_MARK_RATIO)
        changed = [
            (texts.names[mark], measure)
            for mark, measure in zip(marks.tolist(), measures, strict=True)
            if measure["change"] and measure["change"]["inside"] >= _MIN_MARK_SHARE
        ]
        return dict(changed[:_NAMED_MARKS])

    def stock_lines(self) -> list[dict[str, Any]]:
        """List the commonest boilerplate, that which came or went first, with its uses per text."""
        texts, (starts, ends) = self.texts, stretches(self.texts, self.boilerplate)
        lines, ranks = commonest(stretch_keys(blurred_tokens(texts), starts, ends), _LINES)
        matrix = self._by_text(starts, ranks, len(lines))
        records = []
        for rank, measure in enumerate(self._measure(matrix, np.ones(len(texts.rows)), MIN_RATIO)):
            uses = np.flatnonzero(ranks == rank)
            start, end = int(starts[uses[0]]), int(ends[uses[0]])
            first, last = texts.rows.offsets[texts.text_of[start] :][:2]
            place = "opening" if start == first else "ending" if end == last else "middle"
            record = {
                "text": self._spell(starts[uses], end - start),
                "place": place,
                "count": len(uses),
            }
            records.append(record | measure)
        return sorted(records, key=lambda record: not record["change"])[:_NAMED_LINES]

    def _spell(self, starts: Integers, length: int) -> str:
        """Write a stock line, with N for each number that varies among its uses."""
        places = starts[:, None] + np.arange(min(length, _LONGEST_LINE))
        uses = self.texts.rows.values[places]  # [uses, tokens]
        varies = np.ptp(uses, axis=0).astype(bool) & ~self.texts.is_word[places[0]]
        varies &= ~self.texts.is_mark[places[0]]
        words = np.where(varies, "N", [self.texts.names[word] for word in uses[0]])
        return _NEEDLESS_SPACE.sub("", " ".join(words)) + " …" * (length > _LONGEST_LINE)

    def _by_text(self, tokens: Integers, ranks: Integers, columns: int) -> sparse.csr_array:
        cells = self.texts.text_of[tokens[ranks >= 0]], ranks[ranks >= 0]
        return sparse.csr_array((np.ones(len(cells[0])), cells), (len(self.texts.rows), columns))

    def _measure(self, matrix: sparse.csr_array, sizes: Any, ratio: float) -> list[Measure]:
        names = list(map(str, range(matrix.shape[1])))
        sample, _ = self.texts.sample(matrix, sizes, names).measured()
        trends = dated_trends(sample, self.background, ratio, _STRICTNESS, self.random)
        totals = sample.by_period.sizes
        return [
            {
                "values": per(series, totals).round(5).tolist(),
                "change": self._change(trends[name].window, series, totals)
                if name in trends
                else None,
            }
            for name, series in zip(names, sample.by_period.matrix.T, strict=True)
        ]

    def _volume(self) -> Measure:
        """Judge the number of texts by a threshold, since it is no rate that a test could use."""
        volume = np.bincount(self.texts.periods).astype(float)
        ones = np.ones(len(volume))
        [window] = locate(Counts(volume[:, None], ones, ones[:1]), _MIN_VOLUME_RATIO)
        change = self._change(window, volume, ones) if window.score > _MIN_VOLUME_DEVIANCE else None
        return {"values": volume.astype(int).tolist(), "change": change}

    def _change(self, window: Window, series: Floats, sizes: Floats) -> dict[str, Any]:
        inside, outside = (round(rate, 5) for rate in window.rates(series, sizes))
        dates = window.dates(self.texts.labels)
        return {"kind": window.kind, **dates, "inside": inside, "outside": outside}
