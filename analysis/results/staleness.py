"""This module measures how much worse a model is for the age of its training text.

Every gap is between two cut-offs on the same held-out documents, so it is not the text's own
difficulty. docs/staleness.md gives the method.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.results.recency import period_noise
from analysis.results.scores import Scores
from analysis.results.study import Results
from analysis.statistics.inference import ALPHA, Estimate, level, paired_gap
from analysis.statistics.sampling import Measurement, Sample
from corpora.splits.schedule import fresh_cutoffs
from corpora.splits.staleness import CUTOFF_SHARE
from study.metrics import Floats, Integers, Metric, Summary, mean_rate, trend
from study.view import STALENESS, Run, Study, part_timestep

Stale = Mapping[int, Sequence[int]]  # for each period, the cut-offs that are scored on it


class RecallGap(NamedTuple):
    """This says how much less of one label the older cut-offs recall than the fresh ones."""

    texts: int
    fresh: float
    gap: Estimate


class Matrix:
    """This holds one model's values on every held-out document, at each finished cut-off."""

    def __init__(self, folder: Study, model: str, metric: Metric) -> None:
        self.metric = metric
        self._multi_label = folder.corpus["multi_label"]
        self._trained = folder.corpus["settings"][STALENESS]["train_timesteps"]
        self._runs, self._scores = _cutoff_runs(folder, model, metric.source.table)
        self.cutoffs = list(self._runs)
        self.seeds = next(iter(self._scores.seeds.values()), ())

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

    @cached_property
    def _rows(self) -> dict[int, Integers]:
        """Give the places of each period's documents."""
        return self._scores.documents.groupby("timestep").indices

    def rate(self, cutoff: int, period: int) -> float:
        """Give the mean loss a word, or the mean score, of one cut-off on one period."""
        rows = self._rows[period]
        weight = self._scores.documents[self.metric.source.weight].to_numpy()[rows].sum()
        return float(self._values(cutoff)[:, rows].sum(1).mean() / weight)

    def _fresh_values(self, periods: Iterable[int]) -> Floats:
        """Give the fresh cut-off's values in some periods, and zero elsewhere."""
        fresh = np.zeros_like(self._values(self.cutoffs[0]))
        for period in periods:
            rows = self._rows[period]
            fresh[:, rows] = self._values(self.fresh(period))[:, rows]
        return fresh

    def fresh_level(self, after: int) -> float:
        """Give the fresh models' metric on all the periods after one."""
        periods = [period for period in self.periods if period > after]
        fresh = self._fresh_values(periods)
        return float(self._measured(fresh, periods, self.metric.summary).values.mean())

    def _in_percent(self, gaps: Floats) -> Floats:
        return 100 * (np.expm1(gaps) if self.metric.scale.relative else gaps)

    def percents(self, found: Estimate) -> tuple[float, float, float]:
        """Give an excess and its interval, in percent of perplexity or in points of a score."""
        value, low, high = self._in_percent(
            found.value + np.array([0, -found.margin, found.margin])
        )
        return float(value), float(low), float(high)

    def excesses(self, timesteps: int) -> Floats:
        """Give every cut-off's excess in those units [cut-offs, timesteps], NaN without text."""
        gaps = np.full((len(self.cutoffs), timesteps), np.nan)
        for period in self.periods:
            rates = np.array([self.rate(cutoff, period) for cutoff in self.cutoffs])
            gaps[:, period] = rates - self.rate(self.fresh(period), period)
        return self._in_percent(gaps)

    def _measured(self, values: Floats, periods: Sequence[int], summary: Summary) -> Measurement:
        documents = self._scores.documents
        kept = documents[documents["timestep"].isin(periods)]
        sample = Sample(kept["timestep"], kept["cluster"], kept[self.metric.source.weight])
        return sample.measure(values[:, kept.index], summary, self.seeds)

    def _gap(self, stale: Stale) -> Measurement:
        gaps = np.zeros_like(self._values(self.cutoffs[0]))
        for period, cutoffs in stale.items():
            rows = self._rows[period]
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

    def _lasting_luck(self, stale: Stale) -> float:
        """Give the share of the cut-offs' luck that stays in a gap.

        A cut-off is the fresh one in one period and an older one in others, so some of it cancels.
        """
        weights: dict[int, float] = defaultdict(float)
        for period, cutoffs in stale.items():
            weights[self.fresh(period)] -= 1
            for cutoff in cutoffs:
                weights[cutoff] += 1 / len(cutoffs)
        return sum(map(abs, weights.values())) / (2 * len(stale))

    def excess(self, stale: Stale) -> Estimate:
        """Estimate the same for some cells.

        They are too few to show the noise of their periods, so that is taken from all ages.
        """
        spread = math.sqrt(self._lasting_luck(stale) ** 2 + 1 / len(stale))
        return level(self._with_luck(stale, self._period_noise * spread))

    @cached_property
    def by_age(self) -> dict[int, Estimate]:
        return {age: self.excess(stale) for age, stale in self.ages.items()}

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
        periods = [period for period in self.periods if period > self.cutoffs[0]]
        fresh = self._fresh_values(periods)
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
        sums = signed.groupby("word")[["count", "gap"]].sum() / len(self._runs[self.cutoffs[0]])
        return sums.sort_values("gap", ascending=False, kind="stable")

    def recall_gaps(self) -> dict[int, RecallGap]:
        """Estimate a classifier's change in recall over all ages, for each label."""
        documents = self._scores.documents
        owners = np.repeat(np.arange(len(documents)), documents["labels"].map(len))
        labels = np.concatenate(documents["labels"].tolist())  # [pairs of a text and its label]
        pairs = documents[["timestep", "cluster", "documents"]].take(owners).reset_index(drop=True)
        hits = {
            cutoff: np.array([self._recalled(run, owners, labels) for run in runs])
            for cutoff, runs in self._runs.items()
        }
        fresh, gaps = np.zeros((2, *hits[self.cutoffs[0]].shape))
        for period, cutoffs in self.all_ages.items():
            rows = (pairs["timestep"] == period).to_numpy()
            fresh[:, rows] = hits[self.fresh(period)][:, rows]
            gaps[:, rows] = np.mean(
                [hits[old][:, rows] - fresh[:, rows] for old in cutoffs], axis=0
            )
        compared, found = pairs["timestep"].isin(self.all_ages).to_numpy(), {}
        lasting = self._lasting_luck(self.all_ages)
        for label in np.unique(labels[compared]).tolist():
            kept = pairs[compared & (labels == label)]
            sample = Sample(kept["timestep"], kept["cluster"], kept["documents"])
            gap = sample.measure(gaps[:, kept.index], mean_rate, self.seeds)
            estimate = paired_gap(replace(gap, luck=lasting * period_noise(gap)))
            found[label] = RecallGap(len(kept), float(fresh[:, kept.index].mean()), estimate)
        return found

    def _recalled(self, run: Run, owners: Integers, labels: Integers) -> Floats:
        """Say of each pair of a text and its label whether a run predicted it."""
        predicted = run.table("predictions").sort_values("document")["predicted"].tolist()
        if not self._multi_label:
            predicted = [ranking[:1] for ranking in predicted]
        guessers = np.repeat(np.arange(len(predicted)), list(map(len, predicted)))
        texts = len(predicted)
        guessed = np.concatenate(predicted).astype(np.int64) * texts + guessers
        return np.isin(labels.astype(np.int64) * texts + owners, guessed).astype(np.float64)


@lru_cache(maxsize=32)
def _cutoff_runs(folder: Study, model: str, table: str) -> tuple[dict[int, list[Run]], Scores]:
    """Read a model's runs at each cut-off. Gaps are paired by seed, so a seed needs them all."""
    by_cutoff: dict[int, dict[int | None, Run]] = defaultdict(dict)
    for run in folder.results("cutoffs", STALENESS, model):
        if run.has(table):
            by_cutoff[part_timestep(run.id.part)][run.id.seed] = run
    seeds = [s for s in folder.definition.seeds(model) if all(s in r for r in by_cutoff.values())]
    runs = {t: [by_cutoff[t][seed] for seed in seeds] for t in sorted(by_cutoff) if seeds}
    scores = Scores()
    for timestep, found in runs.items():
        scores.add(found, table, folder.corpus, str(timestep), within="timestep")
    return runs, scores


@lru_cache(maxsize=32)
def matrices(study: Results, metric: Metric) -> dict[str, Matrix]:
    """Give the matrix of each model that has all its cut-offs on some seed, the main one first."""
    folder, found = study.folder, {}
    networks = sorted(study.trained, key=lambda model: model != study.baseline)
    is_perplexity = metric.source.table == "scores"
    models = [*networks, *study.counting] if is_perplexity else [*study.classifiers, *networks]
    for model in models:
        matrix = Matrix(folder, model, metric)
        # A cut-off whose text has no labels has no classifier.
        done = {run.id.part for run in folder.results("cutoffs", STALENESS, model)}
        is_whole = len(matrix.cutoffs if is_perplexity else done) == len(
            folder.definition.cutoffs(model)
        )
        if is_whole and matrix.ages:
            found[str(model)] = matrix
    return found
