"""A word's movement is how far its uses after some date lie from its uses before."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from analysis.drift.background import nearness
from analysis.drift.counts import Floats, random_orders, step_covers
from analysis.drift.scan import false_discovery_rates
from corpora.dataset import Flags, Integers

LEVEL = 0.02  # the false discovery rate
_NEAREST = 0.03  # of a side's uses are a use's neighbours there
_SMALLEST_SIDE = 0.15  # of the uses
_SHUFFLES, _RESAMPLES, _PARTS = 499, 200, 10
_NARROWEST = 3  # blocks on each side of a shuffled cut


@dataclass(frozen=True)
class Movement:
    """Every array has one entry for each use of the word."""

    vectors: Floats  # of length 1
    periods: Integers
    blocks: Integers

    @cached_property
    def cut(self) -> int:
        """Return the first period after the cut that parts the uses best."""
        return int(self._best_cuts(np.ones((1, len(self.periods))))[0])

    @cached_property
    def is_later(self) -> Flags:
        return self.periods >= self.cut

    @cached_property
    def score(self) -> float:
        return self._score(np.ones(len(self.periods), dtype=bool))

    def novelty(self) -> Floats:
        """Say how much nearer each use is to its neighbours on its own side than on the other."""
        return self._novelty(np.ones(len(self.periods), dtype=bool))

    def score_interval(self) -> tuple[float, float]:
        """Return a 95% interval by the jackknife, which leaves out whole blocks."""
        ranks = np.unique(self.blocks, return_inverse=True)[1]
        if min(len(np.unique(ranks[side])) for side in (self.is_later, ~self.is_later)) < 2:
            ranks = np.arange(len(ranks))  # a side would vanish with its only block
        parts = ranks % _PARTS
        scores = [self._score(parts != part) for part in np.unique(parts)]
        error = np.std(scores) * np.sqrt(len(scores) - 1) * special.stdtrit(len(scores) - 1, 0.975)
        return max(self.score - float(error), 0), self.score + float(error)

    def cut_interval(self, random: np.random.Generator) -> tuple[int, int]:
        """Return a 95% interval by the bootstrap, with any periods before it that have no use."""
        cuts = self._best_cuts(random.exponential(size=(_RESAMPLES, len(self.periods))))
        earliest, latest = np.quantile(cuts, [0.025, 0.975], method="nearest").tolist()
        last_before = self.periods[self.periods < min(earliest, self.cut)].max()
        return int(last_before) + 1, max(latest, self.cut)

    def likeness_of_blocks(self, length: int) -> Floats:
        """Say how far every two blocks' uses depart from the mean in the same direction."""
        members = (np.arange(length)[:, None] == self.blocks).astype(np.float32)
        roots = np.sqrt(members.sum(axis=1))
        members /= np.maximum(roots, 1)[:, None]
        # Centring makes any two uses a little unlike, which would tell large blocks from small.
        unlike = np.trace(self._centred) / (len(self.blocks) * max(len(self.blocks) - 1, 1))
        return members @ self._centred @ members.T + unlike * np.outer(roots, roots)

    @cached_property
    def _cosines(self) -> Floats:
        return self.vectors @ self.vectors.T

    @cached_property
    def _centred(self) -> Floats:
        means = self._cosines.mean(axis=0)
        return self._cosines - means - means[:, None] + means.mean()

    def _best_cuts(self, weights: Floats) -> Integers:
        """Find where the two sides' means differ most, under some weights [samples, uses]."""
        cuts = np.unique(self.periods)[1:]
        later = self.periods >= cuts[:, None]  # [cuts, uses]
        sides = np.minimum(later.mean(axis=1), 1 - later.mean(axis=1))
        allowed = sides >= min(_SMALLEST_SIDE, sides.max())
        cuts, later = cuts[allowed], later[allowed].astype(np.float32)
        weights = weights.astype(np.float32)
        shares = weights @ later.T / weights.sum(axis=1, keepdims=True)  # [samples, cuts]
        contrasts = ((later - shares[..., None]) * weights[:, None]).reshape(-1, len(self.periods))
        others = self._centred - np.diag(self._centred.diagonal())  # no use is compared with itself
        between = np.vecdot(contrasts @ others, contrasts).reshape(shares.shape)
        return cuts[(between / (shares * (1 - shares))).argmax(axis=1)]

    def _score(self, kept: Flags) -> float:
        """Multiply the mean distance between the sides by the mean novelty of the more novel side.

        The distance alone is large for any word with many senses, even if none is new. A sense
        that is gained or lost shows on one side only.
        """
        later, cosines = self.is_later[kept], self._cosines[np.ix_(kept, kept)]
        if later.all() or not later.any():
            return 0.0
        novelty = self._novelty(kept)
        distance = 1 - cosines[np.ix_(later, ~later)].mean()
        return float(distance * max(novelty[later].mean(), novelty[~later].mean(), 0))

    def _novelty(self, kept: Flags) -> Floats:
        later, blocks = self.is_later[kept], self.blocks[kept]
        cosines, closeness = self._cosines[np.ix_(kept, kept)], []
        for side in (~later, later):
            # Uses of one block may share a thread or a story, so they are no neighbours.
            units = blocks if np.ptp(blocks[side]) else np.arange(len(blocks))
            related = units[:, None] == units[side]
            ranked = -np.sort(-np.where(related, -1, cosines[:, side]), axis=1)
            others = side.sum() - related.sum(axis=1)
            counts = np.maximum(np.rint(_NEAREST * others).astype(int), 1)
            means = ranked.cumsum(axis=1)[np.arange(len(blocks)), counts - 1] / counts
            closeness.append(np.where(others > 0, means, 1))
        return np.where(later, 1, -1) * (closeness[1] - closeness[0])


def shuffle_test(likeness: Floats, random: np.random.Generator) -> Floats:
    """Return each word's q-value, from how well its blocks part at some cut, against shuffles.

    `likeness` is [words, blocks, blocks]. Near neighbours are left out, because threads that cross
    a boundary make them alike.
    """
    length = likeness.shape[1]
    first, second = np.triu_indices(length, nearness(length) + 1)
    far = likeness[:, first, second]
    far = far - far.mean(axis=1, keepdims=True)
    far /= np.maximum(np.linalg.norm(far, axis=1, keepdims=True), 1e-9)
    steps = step_covers(length)[_NARROWEST - 1 : length - _NARROWEST]
    steps -= steps.mean(axis=1, keepdims=True)
    fits = []
    for order in [np.arange(length), *random_orders(length, _SHUFFLES, random)]:
        patterns = steps[:, order[first]] * steps[:, order[second]]
        patterns -= patterns.mean(axis=1, keepdims=True)
        patterns /= np.maximum(np.linalg.norm(patterns, axis=1, keepdims=True), 1e-9)
        fits.append((far @ patterns.T).max(axis=1))
    return false_discovery_rates(fits[0] - 1e-6, np.array(fits[1:]))  # ties count against
