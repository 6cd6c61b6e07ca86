"""A scan finds the window of periods in which each term is most unusually common."""

from dataclasses import dataclass

import numpy as np

from analysis.drift.counts import Counts, Floats, beats, deviance, per, windows
from corpora.dataset import Integers

FALSE_DISCOVERY_RATE = 0.05
KINDS = ("rising", "falling", "peaking")
# A peak has one edge more to fit than a rise or a fall, so it must score clearly higher.
_PEAK_MARGIN, _PEAK_FACTOR = 10, 1.1
_MIN_Z = 3  # a window that stands out less scores 0


@dataclass(frozen=True)
class Window:
    start: int
    end: int  # the first period after it
    kind: str

    def rates(self, series: Floats, sizes: Floats) -> tuple[float, float]:
        """Return the rate inside the window and outside it."""
        inside, size = series[self.start : self.end].sum(), sizes[self.start : self.end].sum()
        return float(per(inside, size)), float(per(series.sum() - inside, sizes.sum() - size))

    def dates(self, labels: list[str]) -> dict[str, str]:
        return {"from": labels[self.start], "until": labels[self.end - 1]}


@dataclass(frozen=True)
class Scan:
    observed: Floats  # [terms], the best window's score
    shuffled: Floats  # [shuffles, terms]

    def discoveries(self) -> tuple[Integers, Floats]:
        """Return the terms that pass the false discovery rate, best first, and all q-values."""
        q_values, order = self.false_discovery_rates(), np.argsort(-self.observed, kind="stable")
        return order[((q_values <= FALSE_DISCOVERY_RATE) & (self.observed > 0))[order]], q_values

    def false_discovery_rates(self) -> Floats:
        """Estimate each term's q-value from how many shuffled terms score as high."""
        order = np.argsort(self.observed)
        ascending, null = self.observed[order], np.sort(self.shuffled, axis=None)
        by_chance = (len(null) - np.searchsorted(null, ascending) + 1) / len(self.shuffled)
        found = len(ascending) - np.searchsorted(ascending, ascending)
        rates = np.empty(len(order))
        rates[order] = np.minimum.accumulate(np.minimum(by_chance / found, 1))
        return rates


def any_change(*scans: Scan) -> bool:
    """Test the highest score of all terms, so that text without drift seldom shows any term."""
    observed = max(found.observed.max(initial=0) for found in scans)
    return beats(observed, max(found.shuffled.max(initial=0) for found in scans))


def scan(counts: Counts, ratio: float, random: np.random.Generator) -> Scan:
    """Score the true and shuffled dates. A window counts if its rate is `ratio` times higher."""
    binned = counts.binned()
    starts, ends = windows(binned.length)
    bins = np.arange(binned.length)
    covers = ((starts[:, None] <= bins) & (bins < ends[:, None])).astype(np.float32)
    total = counts.matrix.sum(axis=0)
    spread = np.sqrt(np.maximum(total, 1) * counts.dispersion)

    def best(totals: tuple[Floats, Floats]) -> Floats:
        by_bin, sizes = totals
        share = (covers @ sizes / max(sizes.sum(), 1)).astype(total.dtype)
        scale = np.sqrt(np.maximum(share * (1 - share), 1e-7))
        # One matrix product gives every z-score, and only the high ones need a slow logarithm.
        z = (covers - share[:, None]) / scale[:, None] @ (by_bin / spread)  # [windows, terms]
        high = np.flatnonzero(z > _MIN_Z)
        window, term = np.divmod(high, max(len(total), 1))
        inside = z.ravel()[high] * scale[window] * spread[term] + share[window] * total[term]
        scores = np.zeros_like(total)
        np.maximum.at(scores, term, _score(inside.round(), total[term], share[window], ratio))
        return scores / counts.dispersion

    return Scan(best(binned.totals()), np.array(list(map(best, binned.shuffles(random)))))


def locate(series: Floats, sizes: Floats, dispersion: float) -> Window:
    """Date one term's window exactly, from its counts [periods] and the sizes [periods]."""
    length = len(series)
    running, shares = np.append(0, series.cumsum()), np.append(0, sizes.cumsum()) / sizes.sum()

    def best(starts: Integers | int, ends: Integers | int) -> tuple[float, int, int]:
        first, last = np.broadcast_arrays(starts, ends)
        inside, share = running[last] - running[first], shares[last] - shares[first]
        scores = _score(inside, running[-1], share, 1) / dispersion
        index = int(scores.argmax())
        return float(scores[index]), int(first[index]), int(last[index])

    inner = np.arange(1, length)
    rise, fall = best(inner, length), best(0, inner)
    step, kind = (rise, "rising") if rise[0] >= fall[0] else (fall, "falling")
    peak = best(*windows(length))
    for _ in range(2):
        peak = best(np.arange(peak[2]), peak[2])
        peak = best(peak[1], np.arange(peak[1] + 1, length + 1))
    if peak[0] > max(step[0] + _PEAK_MARGIN, step[0] * _PEAK_FACTOR):
        step, kind = peak, "peaking"
    return Window(step[1], step[2], kind)


def _score(inside: Floats, total: Floats, share: Floats, ratio: float) -> Floats:
    """Return the deviance where the rate inside a window is high enough, and else 0."""
    high = (inside * (1 - share) > ratio * share * (total - inside)) & (share < 1 - 1e-6)
    return deviance(inside, total, share) * high
