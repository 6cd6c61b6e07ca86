"""Change points are found by binary segmentation, with a permutation test before each cut."""

from dataclasses import replace
from typing import Any

import numpy as np

from analysis.drift.counts import Counts, Floats, beats, bin_edges, deviance, per, windows
from analysis.drift.terms import Terms
from corpora.dataset import Integers

MAX_CHANGE_POINTS = 8
_WORDS, _NAMED_WORDS, _NAMED_SCORE = 2_000, 6, 10
# A word counts for what it scores above the noise, and several times for what chance seldom
# reaches. So a small change in many words shows, and so does a large change in one.
_NOISE, _SELDOM, _SELDOM_WEIGHT = 3, 16, 5
# Each cut brings two more tests, so later ones must also lie this far above the shuffles' mean.
_LATER_DEVIATIONS = 5


def find_change_points(terms: Terms, random: np.random.Generator) -> list[dict[str, Any]]:
    """Describe each change point, in order of time. The strongest cuts are made first."""
    counts, tested = terms.counts(terms.texts.everything)
    names = [terms.names[word] for word in tested[tested < terms.words][:_WORDS].tolist()]
    counts = replace(counts, matrix=counts.matrix[:, : len(names)])
    cuts: list[int] = []
    segments = {(0, counts.length): _propose(counts, 0, counts.length)}
    while segments and len(cuts) < MAX_CHANGE_POINTS:
        start, end = max(segments, key=segments.__getitem__)
        score, cut = segments.pop((start, end))
        deviations = _LATER_DEVIATIONS if cuts else 0
        if score > 0 and _beats_shuffles(counts.between(start, end), deviations, random):
            cuts.append(cut)
            segments |= {part: _propose(counts, *part) for part in ((start, cut), (cut, end))}
    # An early cut was placed with other changes on either side, so each is placed again.
    edges = [0, *sorted(cuts), counts.length]
    for index in range(1, len(edges) - 1):
        edges[index] = _best_cut(counts, edges[index - 1], edges[index + 1])[1]
    return [
        {"period": terms.texts.labels[cut]}
        | _contrast(counts.between(start, end), cut - start, names)
        for start, cut, end in zip(edges, edges[1:], edges[2:], strict=False)
    ]


def _word_scores(
    totals: tuple[Floats, Floats], dispersion: Floats, starts: Integers, ends: Integers
) -> Floats:
    """Score the difference between each window and the other periods [windows, words]."""
    counts, sizes = (np.insert(values.cumsum(axis=0), 0, 0, axis=0) for values in totals)
    shares = per(sizes[ends] - sizes[starts], sizes[-1])
    return deviance(counts[ends] - counts[starts], counts[-1], shares[:, None]) / dispersion


def _evidence(scores: Floats) -> Floats:
    """Add up the words' scores in each window."""
    many, few = (np.maximum(scores - floor, 0).sum(axis=-1) for floor in (_NOISE, _SELDOM))
    return many + _SELDOM_WEIGHT * few


def _best_window(totals: tuple[Floats, Floats], dispersion: Floats) -> tuple[float, int, int]:
    """Find the window that differs most. Single cuts would overlook a brief episode."""
    starts, ends = windows(len(totals[1]))
    # A last part scores as the first part that it leaves.
    starts, ends = starts[ends < len(totals[1])], ends[ends < len(totals[1])]
    evidence = _evidence(_word_scores(totals, dispersion, starts, ends))
    best = evidence.argmax()
    return float(evidence[best]), int(starts[best]), int(ends[best])


def _best_cut(counts: Counts, start: int, end: int) -> tuple[float, int]:
    """Return the evidence for the best cut, and the first period after it."""
    if end - start < 2:
        return -1, start
    segment, cuts = counts.between(start, end), np.arange(1, end - start)
    evidence = _evidence(_word_scores(segment.totals(), segment.dispersion, 0 * cuts, cuts))
    return float(evidence.max()), start + int(cuts[evidence.argmax()])


def _propose(counts: Counts, start: int, end: int) -> tuple[float, int]:
    """Return the evidence for a segment's best window, and the clearer of that window's edges."""
    if end - start < 2:
        return 0, start
    binned, edges = counts.between(start, end).binned(), start + bin_edges(end - start)
    score, first, last = _best_window(binned.totals(), binned.dispersion)
    sides = _best_cut(counts, start, int(edges[last])), _best_cut(counts, int(edges[first]), end)
    return score, max(sides)[1]


def _beats_shuffles(segment: Counts, deviations: float, random: np.random.Generator) -> bool:
    """Say whether the true dates give a better window than every shuffle does."""
    binned, shuffled = segment.binned(), []
    score = _best_window(binned.totals(), binned.dispersion)[0]
    for totals in binned.shuffles(random):
        shuffled.append(_best_window(totals, binned.dispersion)[0])
        if not beats(score, shuffled[-1]):
            return False
    return bool(score > np.mean(shuffled) + deviations * np.std(shuffled))


def _contrast(segment: Counts, cut: int, names: list[str]) -> dict[str, Any]:
    """Name the words that differ most across a cut."""
    counts, sizes = totals = segment.totals()
    [scores] = _word_scores(totals, segment.dispersion, np.array([0]), np.array([cut]))
    before, after = (
        per(counts[side].sum(axis=0) + 0.5, sizes[side].sum())
        for side in (slice(cut), slice(cut, None))
    )
    # Weighing by the size of the change puts telling words before merely common ones.
    merit = (scores > _NAMED_SCORE) * scores * np.log(after / before)
    more, less = (
        [names[word] for word in np.argsort(-signed)[:_NAMED_WORDS].tolist() if signed[word] > 0]
        for signed in (merit, -merit)
    )
    return {"score": round(float(_evidence(scores)), 1), "more": more, "less": less}
