"""A scan finds the terms that are unusually common in some window of time, and dates them.

A term can pass in two ways. It can beat the shuffles of whole blocks, which holds however the
texts bunch, but cannot show a brief change. Or it can clear the background's bar.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from analysis.drift.background import WORD_LEVEL, Background
from analysis.drift.counts import (
    Contrast,
    Counts,
    Floats,
    deviance,
    is_higher,
    per,
    random_orders,
    window_covers,
    windows,
)
from corpora.dataset import Flags, Integers

FALSE_DISCOVERY_RATE = 0.05
KINDS = ("rising", "falling", "peaking")
_SHUFFLES, _RATE_SHUFFLES = 999, 39  # for a p-value, and for false discovery rates alone
_LOWEST_SCORE = 20
_LOWEST_FIRST_SCORE = 26  # where nothing else changes; chance gives some word 20 or so
_NARROWEST = 3  # blocks, inside a shuffled window and outside it
_SCORE_PER_NAT = 8
_CELLS = 500_000  # that are computed at one time
# A peak has one edge more to fit than a rise or a fall, so it must score clearly higher.
_PEAK_MARGIN, _PEAK_FACTOR = 10, 1.1


@dataclass(frozen=True)
class Window:
    start: int
    end: int  # the first period after it
    kind: str
    score: float  # 0 if the rate inside is not high enough

    def rates(self, series: Floats, sizes: Floats) -> tuple[float, float]:
        """Return the rate inside the window and outside it."""
        inside, size = series[self.start : self.end].sum(), sizes[self.start : self.end].sum()
        return float(per(inside, size)), float(per(series.sum() - inside, sizes.sum() - size))

    def dates(self, labels: list[str]) -> dict[str, str]:
        return {"from": labels[self.start], "until": labels[self.end - 1]}


@dataclass(frozen=True)
class Scan:
    q_values: Floats  # [terms]
    certain: Flags  # [terms], those that pass even when a single false one counts as a failure
    cleared_bar: Flags  # [terms]

    @property
    def found(self) -> Integers:
        return np.flatnonzero(self.q_values <= FALSE_DISCOVERY_RATE)


def scan(
    blocks: Counts,
    background: Background,
    ratio: float,
    strictness: float,
    random: np.random.Generator,
    covers: Floats | None = None,
) -> Scan:
    """Test each term, in the usual windows or in those that `covers` marks [windows, blocks].

    A window counts if the rate in it is `ratio` times higher. Levels are divided by `strictness`.
    """
    level, runs = WORD_LEVEL / strictness, blocks.in_runs(background.run)
    q_values, certain = np.ones(len(blocks.dispersion)), np.zeros(len(blocks.dispersion), bool)
    # No order of the blocks can give a term more than its whole deviance.
    varied = np.flatnonzero(blocks.deviances.sum(axis=0) > _LOWEST_SCORE * blocks.dispersion)
    cleared_bar = certain.copy()
    if not len(varied):
        return Scan(q_values, certain, cleared_bar)
    scores = _replicated_scores(
        blocks.columns(varied),
        window_covers(len(blocks)) if covers is None else covers,
        ratio,
        background.broad,
    )
    over = cleared_bar[varied] = scores > background.bar
    # Once something is known to change, it remains only to limit the share of false findings.
    changes = background.broad or bool(over.any())
    q_values[varied], p_values = _shuffle_test(
        runs.columns(varied),
        window_covers(len(runs)) if covers is None else covers,
        ratio,
        None if changes else level,
        random,
    )
    # At the bar the p-value is the level, and beyond it falls as a chi-squared tail does.
    p_values[over] = level * np.exp((background.bar - scores[over]) / 2)
    certain[varied] = p_values <= level
    q_values[varied] = np.minimum(q_values[varied], np.where(certain[varied], p_values, 1))
    return Scan(q_values, certain, cleared_bar)


def _replicated_scores(blocks: Counts, covers: Floats, ratio: float, broad: bool) -> Floats:
    """Score each term's best window. Unless the change is broad, its densest block is left out."""
    contrast, terms = Contrast.of(blocks, covers, ratio), np.arange(len(blocks.dispersion))
    best = contrast.scores.argmax(axis=0)
    scores, inside = contrast.scores[best, terms], covers[best].T  # [blocks, terms]
    if broad or len(blocks) == 2:
        return scores if broad else scores / 2
    kept = np.ones_like(inside)
    kept[np.where(inside, blocks.deviances, -np.inf).argmax(axis=0), terms] = 0
    count, total = (np.sum(blocks.matrix * mask, axis=0) for mask in (kept * inside, kept))
    share = blocks.shares @ (kept * inside) / np.maximum(blocks.shares @ kept, 1e-6)
    rest = deviance(count, total, share) * is_higher(count, total, share, ratio)
    return np.minimum(scores, rest / contrast.dispersion[best, terms])


def _shuffle_test(
    blocks: Counts, covers: Floats, ratio: float, level: float | None, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return each term's q-value, and its p-value against the best term of each shuffle.

    With a `level`, nothing is found unless the best term passes at that level.
    """
    widths, nothing = covers.sum(axis=1), np.ones(len(blocks.dispersion))
    covers = covers[(widths >= _NARROWEST) & (widths <= len(blocks) - _NARROWEST)]
    if not len(covers):
        return nothing, nothing.copy()
    caps = _caps(covers)
    standardised = blocks.matrix / np.sqrt(blocks.matrix.sum(axis=0) * blocks.dispersion)

    def scores(orders: Integers) -> Floats:  # [orders, terms]
        moved = covers[:, orders].swapaxes(0, 1).reshape(-1, len(blocks))
        # One product gives every z-score, and a score is at most twice the square of that.
        share = np.clip(moved @ blocks.shares, 1e-6, 1 - 1e-6)[:, None]
        z = ((moved - share) / np.sqrt(share * (1 - share))) @ standardised
        high = z.max(axis=0) > np.sqrt(_LOWEST_SCORE / 2)
        contrast = Contrast.of(blocks.columns(high), moved, ratio)
        steady = contrast.deviance / contrast.inner_dispersion
        steady = steady.reshape(len(orders), len(caps), high.sum())
        best = np.zeros((len(orders), len(high)), np.float32)
        best[:, high] = np.minimum(steady, caps[:, None]).max(axis=1)
        return best

    [observed] = scores(np.arange(len(blocks))[None])
    observed = np.where(observed > _LOWEST_SCORE, observed * (1 - 1e-4), 0)  # ties count against
    if not observed.any() or (level and observed.max() < _LOWEST_FIRST_SCORE):
        return nothing, nothing.copy()
    orders = random_orders(len(blocks), _SHUFFLES if level else _RATE_SHUFFLES, random)
    step, parts, beaten = max(_CELLS // (len(covers) * len(observed)), 1), [], 1
    for start in range(0, len(orders), step):
        parts.append(scores(orders[start : start + step]))
        beaten += int(np.sum(parts[-1].max(axis=1) >= observed.max()))
        if level and beaten > level * (len(orders) + 1):
            return nothing, nothing.copy()
    shuffled = np.vstack(parts)
    best = np.sort(shuffled.max(axis=1))
    p_values = (len(best) - np.searchsorted(best, observed) + 1) / (len(best) + 1)
    return false_discovery_rates(observed, shuffled), p_values


def _caps(covers: Floats) -> Floats:
    """Limit each window's score by how seldom a shuffle gathers the same blocks into a window.

    Otherwise three large threads on one topic would outscore, in one shuffle of a hundred, a word
    that is new in all of six blocks.
    """
    _, kinds, alike = np.unique(
        2 * covers.sum(axis=1) + (covers[:, 0] != covers[:, -1]),
        return_inverse=True,
        return_counts=True,
    )
    choices = special.comb(covers.shape[1], covers.sum(axis=1).astype(float))
    return (_SCORE_PER_NAT * np.log(choices / alike[kinds])).astype(np.float32)


def false_discovery_rates(observed: Floats, shuffled: Floats) -> Floats:
    """Estimate each term's q-value from how many terms score as high in the shuffles."""
    order = np.argsort(observed)
    ascending, null = observed[order], np.sort(shuffled, axis=None)
    by_chance = (len(null) - np.searchsorted(null, ascending) + 1) / len(shuffled)
    found = len(ascending) - np.searchsorted(ascending, ascending)
    rates = np.empty(len(order))
    rates[order] = np.minimum.accumulate(np.minimum(by_chance / found, 1))
    return rates


def locate(periods: Counts, ratio: float) -> list[Window]:
    """Date each term's window exactly. The rate in it must be `ratio` times higher."""
    step = max(_CELLS // len(windows(len(periods))[0]), 1)
    starts = range(0, len(periods.dispersion), step)
    return [w for s in starts for w in _locate(periods.columns(slice(s, s + step)), ratio)]


def _locate(periods: Counts, ratio: float) -> list[Window]:
    length, terms = len(periods), np.arange(len(periods.dispersion))
    running = np.insert(periods.matrix.cumsum(axis=0, dtype=float), 0, 0, axis=0)
    shares = np.append(0, periods.sizes.cumsum()) / max(periods.sizes.sum(), 1)

    def best(starts: Integers | int, ends: Integers | int) -> Floats:
        """Choose among windows [windows, 1 or terms]. Return scores, starts and ends [3, terms]."""
        first, last, _ = np.broadcast_arrays(starts, ends, terms)
        inside, share = running[last, terms] - running[first, terms], shares[last] - shares[first]
        high = is_higher(inside, running[-1], share, ratio) & (first < last)
        scores = deviance(inside, running[-1], share) * high / periods.dispersion
        return np.array([scores, first, last])[:, scores.argmax(axis=0), terms]

    edges = np.arange(length + 1)[:, None]
    rise, fall = best(edges[1:-1], length), best(0, edges[1:-1])
    step, kinds = np.where(rise[0] >= fall[0], rise, fall), np.where(rise[0] >= fall[0], 0, 1)
    peak = best(*(edge[:, None] for edge in windows(length)))
    for _ in range(2):
        peak = best(edges[:-1], peak[2].astype(int))
        peak = best(peak[1].astype(int), edges[1:])
    peaks = peak[0] > np.maximum(step[0] + _PEAK_MARGIN, step[0] * _PEAK_FACTOR)
    chosen = zip(*np.where(peaks, peak, step), np.where(peaks, 2, kinds), strict=True)
    return [Window(int(a), int(b), KINDS[kind], float(score)) for score, a, b, kind in chosen]
