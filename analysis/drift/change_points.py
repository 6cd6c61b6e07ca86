"""Change points are found by binary segmentation, with a test before each cut."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from analysis.drift.background import COMMON_WORDS
from analysis.drift.counts import Contrast, Floats, per, step_covers
from analysis.drift.sample import FEWEST_UNITS, Sample
from analysis.drift.trends import Trends
from analysis.drift.words import Words

MAX_CHANGE_POINTS = 8
_KEPT_WORDS, _NAMED_WORDS, _NAMED_SCORE = 50, 6, 10
# A word counts for what it scores above the noise, and several times for what chance seldom
# reaches. So a small change in many words shows, and so does a large change in one.
_NOISE, _SELDOM, _SELDOM_WEIGHT = 3, 16, 5
_LATER_STRICTNESS = 4  # each cut brings two more tests


@dataclass(frozen=True)
class Change:
    """A change is a cut between two other edges, with the words that differ across it."""

    start: int
    cut: int
    end: int
    score: float
    more: list[str]  # the most telling first
    less: list[str]

    def record(self, labels: list[str]) -> dict[str, Any]:
        more, less = self.more[:_NAMED_WORDS], self.less[:_NAMED_WORDS]
        return {"period": labels[self.cut], "score": self.score, "more": more, "less": less}


def find_changes(words: Words, random: np.random.Generator) -> list[Change]:
    """Describe each change point, in order of time."""
    trends = words.trends
    edges = [0, *_find_cuts(trends, random), trends.sample.length]
    # Without a broad change, a word that merely scores high at a cut is likely to be a thread's.
    among = None if trends.background.broad else set(words.ranked)
    triples = zip(edges, edges[1:], edges[2:], strict=False)
    return [_describe(trends, start, cut, end, among) for start, cut, end in triples]


def largest_difference(trends: Trends) -> Change:
    """Describe the best cut, without any test."""
    length = trends.sample.length
    return _describe(trends, 0, _best_cut(trends.language, 0, length)[1], length, None)


def _find_cuts(whole: Trends, random: np.random.Generator) -> list[int]:
    """Return the first period after each change, in order of time."""
    language, length = whole.language, whole.sample.length
    broad: list[int] = []
    narrow: list[int] = []
    waiting = {(0, length): 0.0}  # segments, by the evidence for their best cut
    while waiting and len(broad + narrow) < MAX_CHANGE_POINTS:
        start, end = max(waiting, key=waiting.__getitem__)
        del waiting[start, end]
        segment = whole
        if broad:
            segment = Trends(language.between(start, end), _LATER_STRICTNESS, random)
        if not segment.background.broad:
            narrow += [start + edge for edge in _edges_of_words(segment)]
            continue
        evidence, cut = _best_cut(language, start, end)
        if not evidence:
            continue
        broad.append(cut)
        parts = [part for part in ((start, cut), (cut, end)) if part[1] - part[0] > 1]
        waiting |= {part: _best_cut(language, *part)[0] for part in parts}
    # An early cut was placed with other changes on either side, so each is placed again.
    edges = [0, *sorted((broad + narrow)[:MAX_CHANGE_POINTS]), length]
    for index in range(1, len(edges) - 1):
        if edges[index] in broad:
            edges[index] = _best_cut(language, edges[index - 1], edges[index + 1])[1]
    return edges[1:-1]


def _edges_of_words(segment: Trends) -> list[int]:
    """List where the certain words' windows begin and end, the strongest word's first."""
    edges: list[int] = []
    for trend in sorted(segment.found.values(), key=lambda trend: -trend.window.score):
        inner = [e for e in (trend.window.start, trend.window.end) if 0 < e < segment.sample.length]
        # An edge beside a stronger word's is most often the same change, dated less well.
        edges += [e for e in inner if trend.certain and all(abs(e - old) > 1 for old in edges)]
    return edges


def _evidence(scores: Floats) -> Floats:
    """Add up the words' scores."""
    many, few = (np.maximum(scores - floor, 0).sum(axis=-1) for floor in (_NOISE, _SELDOM))
    return many + _SELDOM_WEIGHT * few


def _best_cut(language: Sample, start: int, end: int) -> tuple[float, int]:
    """Return the evidence for the best cut, and the first period after it."""
    words = language.by_period.between(start, end).columns(slice(min(language.words, COMMON_WORDS)))
    covers = step_covers(end - start)
    after, before = Contrast.of(words, covers, 0), Contrast.of(words, 1 - covers, 0)
    # A word that is uneven on either side counts less, so that no odd period draws the cut to it.
    unevenness = np.maximum(after.inner_dispersion, before.inner_dispersion)
    evidence = _evidence(after.deviance / unevenness)
    units = language.units[start:end].cumsum()
    evidence *= np.minimum(units, units[-1] - units)[:-1] >= FEWEST_UNITS
    return float(evidence.max()), start + 1 + int(evidence.argmax())


def _describe(
    trends: Trends, start: int, cut: int, end: int, among: Container[str] | None
) -> Change:
    language = trends.language
    segment, is_after = language.by_period.between(start, end), np.arange(start, end) >= cut
    [scores] = Contrast.of(segment, is_after[None].astype(np.float32), 0).scores
    before, after = (
        per(segment.matrix[side].sum(axis=0) + 0.5, segment.sizes[side].sum())
        for side in (~is_after, is_after)
    )
    named = np.arange(len(scores)) < language.words
    if among is not None:
        named = np.array([name in among for name in language.names])
    # Weighing by the size of the change puts telling words before merely common ones.
    merit = named * (scores > _NAMED_SCORE) * scores * np.log(after / before)
    more, less = (
        [language.names[word] for word in np.argsort(-signed)[:_KEPT_WORDS] if signed[word] > 0]
        for signed in (merit, -merit)
    )
    return Change(start, cut, end, round(float(_evidence(scores[named])), 1), more, less)
