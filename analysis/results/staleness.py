"""This module measures how much worse a model is for the age of its training text.

Every gap is between two cut-offs on the same held-out documents, so it is not the text's own
difficulty. docs/staleness.md gives the method.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

import numpy as np
import pandas as pd

from analysis.results.recency import period_noise
from analysis.results.scores import Scores
from analysis.statistics.inference import ALPHA, Estimate, level, paired_gap
from analysis.statistics.sampling import Measurement, Sample
from corpora.splits.schedule import fresh_cutoffs
from corpora.splits.staleness import CUTOFF_SHARE
from study.metrics import Floats, Metric, Summary, mean_rate, trend
from study.view import STALENESS, Run, Study, part_timestep

Stale = Mapping[int, Sequence[int]]  # for each period, the cut-offs that are scored on it


class Matrix:
    """This holds one model's values on every held-out document, at each finished cut-off."""

    def __init__(self, folder: Study, model: str, metric: Metric) -> None:
        self.metric, self._scores = metric, Scores()
        self._multi_label = folder.corpus["multi_label"]
        self._trained = folder.corpus["settings"][STALENESS]["train_timesteps"]
        by_cutoff: dict[int, dict[int | None, Run]] = defaultdict(dict)
        for run in folder.results("cutoffs", STALENESS, model):
            if run.has(metric.source.table):
                by_cutoff[part_timestep(run.id.part)][run.id.seed] = run
        # Gaps are paired by seed, so a seed counts only if it has every cut-off.
        shared = [s for s in range(folder.config.seeds) if all(s in r for r in by_cutoff.values())]
        self.seeds, self.cutoffs = tuple(shared), sorted(by_cutoff) if shared else []
        self._runs = {t: [by_cutoff[t][seed] for seed in shared] for t in self.cutoffs}
        for timestep, runs in self._runs.items():
            self._scores.add(runs, metric.source.table, folder.corpus, str(timestep))

    @cached_property
    def periods(self) -> list[int]:
        """List the timesteps that have held-out text to score."""
        if not self.cutoffs:
            return []
        documents = self._scores.documents
        return sorted(set(documents["timestep"][documents[self.metric.source.weight] > 0]))

    def fresh(self, period: int) -> int:
        """Give the cut-off that the others are held against in a period."""
        return int(fresh_cutoffs(np.array([period]), self.cutoffs)[0])

    @cached_property
    def all_ages(self) -> Stale:
        """Pair each period with all the cut-offs that are older than its fresh one."""
        older = {t: [old for old in self.cutoffs if old < self.fresh(t)] for t in self.periods}
        return {period: cutoffs for period, cutoffs in older.items() if cutoffs}

    @cached_property
    def ages(self) -> dict[int, Stale]:
        """Sort those pairs by how many periods older than the fresh one the cut-off is."""
        pairs: dict[int, dict[int, list[int]]] = defaultdict(dict)
        for period, stale in self.all_ages.items():
            for cutoff in stale:
                pairs[self.fresh(period) - cutoff][period] = [cutoff]
        return {age: pairs[age] for age in sorted(pairs)}

    def _values(self, cutoff: int) -> np.ndarray:
        return self._scores.values[str(cutoff)][self.metric.source.value]

    def rate(self, cutoff: int, period: int) -> float:
        """Give the mean loss a word, or the mean score, of one cut-off on one period."""
        rows = (self._scores.documents["timestep"] == period).to_numpy()
        weight = self._scores.documents[self.metric.source.weight][rows].sum()
        return float(self._values(cutoff)[:, rows].sum(1).mean() / weight)

    def _measured(self, values: Floats, periods: Sequence[int], summary: Summary) -> Measurement:
        documents = self._scores.documents
        kept = documents[documents["timestep"].isin(periods)]
        sample = Sample(kept["timestep"], kept["cluster"], kept[self.metric.source.weight])
        return sample.measure(values[:, kept.index], summary, self.seeds)

    def _gap(self, stale: Stale) -> Measurement:
        documents = self._scores.documents
        gaps = np.zeros((len(self.seeds), len(documents)))
        for period, cutoffs in stale.items():
            rows = (documents["timestep"] == period).to_numpy()
            fresh = self._values(self.fresh(period))[:, rows]
            # Subtracting first gives equal scores no gap. One from rounding could be significant.
            gaps[:, rows] = np.mean([self._values(old)[:, rows] - fresh for old in cutoffs], axis=0)
        return self._measured(gaps, list(stale), mean_rate)

    @cached_property
    def _period_noise(self) -> float:
        return period_noise(self._gap(self.all_ages))

    @cached_property
    def _early_rates(self) -> dict[int, float]:
        """Give each cut-off's rate on the earliest text, which none has learnt from."""
        if not (early := self._early_periods()):
            return dict.fromkeys(self.cutoffs, 0.0)
        measured = {t: self._measured(self._values(t), early, mean_rate) for t in self.cutoffs}
        return {cutoff: float(one.values.mean()) for cutoff, one in measured.items()}

    def _with_luck(self, stale: Stale, of_periods: float) -> Measurement:
        """Measure a gap, with the luck of the text that each cut-off got.

        Age cannot make a model worse on the earliest text. So if the older models lag there too,
        that shows how large their luck is.
        """
        early = self._early_rates
        lags = [
            early[old] - early[self.fresh(period)]
            for period, cutoffs in stale.items()
            for old in cutoffs
            if old < self.fresh(period)
        ]
        lag = max(-self.metric.direction.value * fmean(lags), 0) if lags else 0
        return replace(self._gap(stale), luck=math.hypot(lag, of_periods))

    @cached_property
    def overall(self) -> Estimate:
        """Estimate the stale models' rate less the fresh one's, over all ages."""
        return paired_gap(self._with_luck(self.all_ages, self._period_noise))

    def excess(self, stale: Stale) -> Estimate:
        """Estimate the same for some cells.

        They are too few to show the noise of their periods, so that is taken from all ages.
        """
        return level(self._with_luck(stale, self._period_noise * math.sqrt(1 + 1 / len(stale))))

    @cached_property
    def control(self) -> Estimate | None:
        """Estimate how fast the oldest model falls behind the middle one as the text gets later.

        One of them may simply be the better model, by the luck of its text. It is then better on
        early text too, and this slope is zero. Only periods that neither has learnt from count,
        and not the very next one if others are left, since threads can last into it.
        """
        oldest, middle = self.cutoffs[0], self.cutoffs[len(self.cutoffs) // 2]
        later = [period for period in self.periods if period > middle]
        early = self._early_periods()
        if not later or not early:
            return None
        periods = early + (later[1:] if len(later) > 2 else later)
        gaps = self._values(oldest) - self._values(middle)
        return paired_gap(self._measured(gaps, periods, trend))

    def _early_periods(self) -> list[int]:
        """List the periods before the text of any cut-off, or at least the first period."""
        documents = self._scores.documents
        past = documents[documents["timestep"] < self._trained]
        sizes = past.groupby("timestep")[self.metric.source.weight].sum()
        sizes = sizes[sizes > 0]
        unused = sizes.cumsum() <= (1 - CUTOFF_SHARE) * sizes.sum()
        return sizes.index[: max(unused.sum(), 1)].tolist()

    def _is_worse(self, found: Estimate, alpha: float) -> bool:
        return bool(found.p < alpha and found.value * self.metric.direction.value < 0)

    @property
    def has_excess(self) -> bool:
        """Say whether older models were shown to be worse than fresh ones, for whatever reason."""
        return self._is_worse(self.overall, ALPHA)

    @property
    def is_stale(self) -> bool:
        """Say whether age was shown to be the reason. The control's test has one side only."""
        passes = self.control is not None and self._is_worse(self.control, 2 * ALPHA)
        return self.has_learnt and self.has_excess and passes

    @cached_property
    def has_learnt(self) -> bool:
        """Say whether fresh classifiers beat a guess that ignores the text.

        One that does not has no skill to lose, so it cannot tell whether a real one goes stale.
        """
        if self.metric.source.table != "predictions":
            return True
        documents = self._scores.documents
        fresh = np.zeros((len(self.seeds), len(documents)))
        periods = [period for period in self.periods if period > self.cutoffs[0]]
        for period in periods:
            rows = (documents["timestep"] == period).to_numpy()
            fresh[:, rows] = self._values(self.fresh(period))[:, rows]
        everywhere = np.ones(len(documents), dtype=bool)
        leads = fresh - self._scores.guessed(self.metric, everywhere, self._multi_label)
        lead = level(self._measured(leads, periods, mean_rate))
        return bool(lead.value > lead.margin)

    def word_gaps(self) -> pd.DataFrame | None:
        """Give each word's `count` and the `gap` in its summed loss, from fresh to the oldest."""
        signs = {self.fresh(period): -1 for period in self.all_ages} | {self.cutoffs[0]: 1}
        runs = [(run, sign) for cutoff, sign in signs.items() for run in self._runs[cutoff]]
        if not all(run.has("later_words") for run, _ in runs):
            return None
        tables = [run.table("later_words").assign(sign=sign) for run, sign in runs]
        words = pd.concat(tables)
        signed = words.assign(gap=words["sign"] * words["loss"], count=words["count"] / 2)
        sums = signed.groupby("word")[["count", "gap"]].sum() / len(self.seeds)
        return sums.sort_values("gap", ascending=False, kind="stable")


def matrices(folder: Study, metric: Metric) -> dict[str, Matrix]:
    """Give the matrix of each model that has finished all its cut-offs on some seed."""
    found = {model: Matrix(folder, model, metric) for model in folder.config.models}
    planned = folder.definition.staleness_schedule.cutoffs
    # A cut-off whose text has no labels has no classifier.
    whole = (lambda m: m.cutoffs == planned) if metric.source.table == "scores" else bool
    return {model: matrix for model, matrix in found.items() if whole(matrix) and matrix.ages}
