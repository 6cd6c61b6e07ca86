"""This module checks against the text itself which words a model says rose and fell."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from analysis.statistics.inference import ALPHA
from corpora.dataset import Dataset, count_values
from corpora.text.subwords import spell
from study.metrics import Floats, Integers
from study.view import Run

LEAST_COUNT = 10  # in the training text, of the words among which a model chooses
PER = 10_000  # words


@dataclass(frozen=True)
class WordChange:
    """This holds a word's use in each period of training, as counted and as a model expects it."""

    word: str
    timesteps: Integers
    counts: Integers
    totals: Integers  # of all words
    expected: Floats  # the model's probabilities

    @property
    def thirds(self) -> list[slice]:
        """Give the early, the middle and the late periods."""
        third = max(1, len(self.timesteps) // 3)
        return [slice(0, third), slice(third, -third), slice(-third, None)]

    def count(self, periods: slice) -> int:
        return int(self.counts[periods].sum())

    def rate(self, periods: slice) -> float:
        """Give the word's share of all words in some periods."""
        return self.count(periods) / max(int(self.totals[periods].sum()), 1)

    @property
    def expected_ratio(self) -> float:
        """Give the model's late probability over its early one."""
        early, _, late = self.thirds
        return float(self.expected[late].mean() / self.expected[early].mean())

    @property
    def p(self) -> float:
        """Test the early count against the late one, or give 1 if the model has the wrong sign.

        Words come in bunches, so the noise is taken from how much the periods within each third
        disagree, where that exceeds a Poisson count's (a quasi-likelihood F test).
        """
        early, _, late = self.thirds
        degrees = len(self.timesteps) - len(self.thirds)
        if degrees < 1 or (self.rate(late) - self.rate(early)) * (self.expected_ratio - 1) <= 0:
            return 1.0
        fitted = np.concatenate([self.rate(part) * self.totals[part] for part in self.thirds])
        dispersion = max(_deviance(self.counts, fitted) / degrees, 1)
        counts = np.array([self.count(early), self.count(late)])
        totals = np.array([self.totals[early].sum(), self.totals[late].sum()])
        change = _deviance(counts, totals * counts.sum() / totals.sum())
        return float(special.fdtrc(1, degrees, change / dispersion))


def _deviance(counts: Integers, expected: Floats) -> float:
    return float(2 * special.kl_div(counts, expected).sum())


def confirmed_changes(data: Dataset, run: Run) -> list[WordChange]:
    """List those of a generation run's words whose counts changed too, the most risen first.

    The model chose them from the whole vocabulary, so the test is corrected for all its words.
    """
    table = run.table("words").pivot(index="word", columns="timestep", values="probability")
    size = len(data.vocabulary)
    candidates = np.flatnonzero(count_values(data.train.tokens, size) >= LEAST_COUNT)
    names = np.array([spell(data, [token]) for token in candidates.tolist()])
    timesteps = np.unique(data.train.timesteps)
    counts = np.zeros((len(timesteps), size), dtype=np.int64)
    for documents in (data.train, data.valid, data.test):
        for row, timestep in enumerate(timesteps):
            counts[row] += count_values(
                documents.take(documents.timesteps == timestep).tokens, size
            )
    changes = [
        WordChange(
            word,
            timesteps,
            counts[:, candidates[names == word]].sum(axis=1),
            counts.sum(axis=1),
            expected[timesteps].to_numpy(),
        )
        for word, expected in table.iterrows()
    ]
    confirmed = [change for change in changes if change.p * len(candidates) < ALPHA]
    return sorted(confirmed, key=lambda change: -change.expected_ratio)
