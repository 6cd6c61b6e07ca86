"""The background is how all words vary from block to block. Each word is judged against it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from analysis.drift.counts import Contrast, Counts, Floats, random_orders, window_covers
from analysis.drift.sample import FEWEST_BLOCKS

WORD_LEVEL = 0.02  # the chance that some word passes where nothing changes
COMMON_WORDS = 2_000
_SHUFFLES = 999
# Each pattern of drift has two levels: one for the shuffles, and one for its t test.
_STEADY_LEVELS, _WINDOW_LEVELS = (0.005, 0.002), (0.002, 0.0001)
_NEIGHBOUR_LEVEL = 0.03
_ALIKE_STRICTNESS = 5  # neighbours that are alike are worth fewer blocks than the shuffles assume
_FEWEST_PAIRS = 6  # of blocks that are far apart, which takes five blocks
_MOST_VARIANCE = 3  # that one word adds, so that a broad change needs many
_BRIEF = 2  # blocks, as a thread that crosses a boundary touches
_LOWEST_BAR, _BAR_MARGIN, _BURST_QUANTILE = 28, 2, 0.98


@dataclass(frozen=True)
class Background:
    broad: bool  # the vocabulary as a whole changes
    run: int  # the number of neighbouring blocks that must be shuffled together
    bar: float  # a score above this needs no shuffles; infinite if texts bunch unseen


def survey(words: Counts, strictness: float, random: np.random.Generator) -> Background:
    """Describe the words' counts by block. Every level is divided by `strictness`."""
    common = words.columns(slice(COMMON_WORDS))
    alike, run = _neighbours_are_alike(common, random), 1
    broad = changes_broadly(common, strictness * (_ALIKE_STRICTNESS if alike else 1), random)
    while alike and not broad:
        run *= 2
        alike = _neighbours_are_alike(common.in_runs(run), random)
    return Background(broad, run, _bar(words, broad, strictness))


def changes_broadly(words: Counts, strictness: float, random: np.random.Generator) -> bool:
    """Test whether the likeness of blocks fits a steady drift, or a window that stands apart.

    Near neighbours are left out, because threads that cross a boundary make them alike too.
    """
    length = len(words)
    near = nearness(length)
    first, second = np.triu_indices(length, near + 1)
    if len(first) < _FEWEST_PAIRS:
        return False
    residuals = _residuals(words)
    variances = np.maximum(np.mean(residuals**2, axis=0) / _MOST_VARIANCE, 1)
    likeness = _likeness(residuals / np.sqrt(variances), words.shares)
    far, lags = likeness[first, second], np.abs(np.arange(length)[:, None] - np.arange(length))
    for lag in range(1, near + 1):  # a shuffle moves neighbours apart, without their extra likeness
        likeness[lags == lag] -= likeness[lags == lag].mean() - far.mean()
    orders = random_orders(length, _SHUFFLES, random)
    shuffled = _unit_rows(likeness[orders[:, first], orders[:, second]])
    for patterns, (shuffle_level, t_level) in (
        (_steady_pattern(length), _STEADY_LEVELS),
        (_window_patterns(length), _WINDOW_LEVELS),
    ):
        expected = _unit_rows(patterns[:, first, second])
        fit = float((expected @ _unit_rows(far)).max())
        # Among few blocks, many shuffles tie with the true order. The t test decides those.
        beaten = np.mean((shuffled @ expected.T).max(axis=1) > fit + 1e-6)
        p_value = len(patterns) * _correlation_p_value(fit, len(far))
        if beaten <= shuffle_level / strictness and p_value <= t_level / strictness:
            return True
    return False


def nearness(blocks: int) -> int:
    """Return the distance up to which two of so many blocks count as near neighbours."""
    return max((blocks + 4) // 8, 1)


def _steady_pattern(length: int) -> Floats:
    """Return the likeness of blocks along a random walk [1, blocks, blocks]."""
    steps, centring = np.arange(length), np.eye(length) - 1 / length
    return (centring @ -np.abs(steps[:, None] - steps) @ centring)[None]


def _window_patterns(length: int) -> Floats:
    """Return the likeness of blocks if one window differs [windows, blocks, blocks]."""
    covers = window_covers(length)
    widths = covers.sum(axis=1)
    # A last part gives the same pattern as the first part that it leaves.
    covers = covers[(covers[:, -1] == 0) & (widths >= 2) & (widths <= length - 2)]
    covers = covers - covers.mean(axis=1, keepdims=True)
    return covers[:, :, None] * covers[:, None, :]


def _neighbours_are_alike(words: Counts, random: np.random.Generator) -> bool:
    """Test whether the words that come in bursts tend to burst in two blocks running."""
    if len(words) < FEWEST_BLOCKS:
        return False
    residuals = _residuals(words)
    variances = np.maximum(np.mean(residuals**2, axis=0), 1)
    weights = np.clip(variances - 2, 0, 2) / variances
    likeness = _likeness(residuals * np.sqrt(weights), words.shares)
    orders = np.vstack([np.arange(len(words)), random_orders(len(words), _SHUFFLES, random)])
    next_to, next_but_one = (likeness[orders[:, lag:], orders[:, :-lag]].mean(1) for lag in (1, 2))
    # A lasting change makes neighbours alike too, but the next but one nearly as much.
    excess = next_to - next_but_one / 2
    return bool(weights.any() and np.mean(excess >= excess[0]) <= _NEIGHBOUR_LEVEL)


def _bar(words: Counts, broad: bool, strictness: float) -> float:
    """Find the score that lies well beyond both chance and the other words' brief bursts."""
    covers = window_covers(len(words))
    if not len(covers) or not words.matrix.size:
        return np.inf
    contrast = Contrast.of(words, covers, 1)
    chance = special.chdtri(1, WORD_LEVEL / strictness / contrast.deviance.size)
    chance = max(float(chance), _LOWEST_BAR)
    is_brief = covers.sum(axis=1)[contrast.deviance.argmax(axis=0)] <= _BRIEF
    if broad:
        # Many bursts are real here, so only the usual ones set the bar.
        usual = np.quantile(contrast.scores.max(axis=0) * is_brief, _BURST_QUANTILE)
        return max(chance, _BAR_MARGIN * float(usual))
    bursts = contrast.deviance.max(axis=0) / words.dispersion * is_brief
    runner_up = float(np.sort(np.append(bursts, 0))[-2])  # the largest may be the word in question
    return max(chance, _BAR_MARGIN * runner_up) if runner_up < chance else np.inf


def _residuals(words: Counts) -> Floats:
    """Return each count's distance from a constant rate, in standard deviations."""
    variances = words.expected * (1 - words.shares[:, None])
    return (words.matrix - words.expected) / np.sqrt(np.maximum(variances, 1e-6))


def _likeness(residuals: Floats, shares: Floats) -> Floats:
    """Correlate every two blocks, less what comes from their being parts of one whole."""
    scaled = residuals / np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-3)
    odds = np.sqrt(shares / np.maximum(1 - shares, 1e-6))
    return scaled @ scaled.T + np.outer(odds, odds)


def _unit_rows(values: Floats) -> Floats:
    """Centre and scale the last axis, so that a dot product is a correlation."""
    centred = values - values.mean(axis=-1, keepdims=True, dtype=float)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-4)


def _correlation_p_value(correlation: float, pairs: int) -> float:
    t = correlation * np.sqrt((pairs - 2) / max(1 - correlation**2, 1e-12))
    return float(special.stdtr(pairs - 2, -t))
