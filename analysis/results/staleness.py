"""This module measures how much worse a model is for the age of its training text.

Every gap is between two cut-offs on the same held-out documents, so it is not the text's own
difficulty. docs/staleness.md gives the method.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from analysis.results.scores import Scores
from analysis.statistics.inference import Estimate, level, paired_gap
from analysis.statistics.sampling import Measurement, Sample
from study.metrics import Metric, mean_rate
from study.view import STALENESS, Cutoff, Run, Study

Stale = Mapping[int, Sequence[int]]  # for each period, the cut-offs that are scored on it


class Matrix:
    """This holds one model's values on every held-out document, at each finished cut-off."""

    def __init__(self, folder: Study, model: str, metric: Metric, shuffled: bool = False) -> None:
        self.metric, self._scores = metric, Scores()
        self._multi_label = folder.corpus["multi_label"]
        by_cutoff: dict[int, dict[int | None, Run]] = defaultdict(dict)
        for run in folder.results("cutoffs", STALENESS, model):
            cutoff = Cutoff.parse(run.id.part)
            if cutoff.shuffled == shuffled and run.has(metric.source.table):
                by_cutoff[cutoff.timestep][run.id.seed] = run
        # Gaps are paired by seed, so a seed counts only if it has every cut-off.
        shared = [s for s in range(folder.config.seeds) if all(s in r for r in by_cutoff.values())]
        self.seeds, self.cutoffs = tuple(shared), sorted(by_cutoff) if shared else []
        self._runs = {t: [by_cutoff[t][seed] for seed in shared] for t in self.cutoffs}
        for timestep, runs in self._runs.items():
            self._scores.add(runs, metric.source.table, folder.corpus, str(timestep))
        self.control = None if shuffled else Matrix(folder, model, metric, shuffled=True)

    @cached_property
    def periods(self) -> list[int]:
        """List the timesteps that have held-out text."""
        return sorted(set(self._scores.documents.get("timestep", ())))

    @cached_property
    def ages(self) -> dict[int, Stale]:
        """For each age, pair the cut-offs that lie so far apart. The later is also the period."""
        pairs: dict[int, dict[int, list[int]]] = defaultdict(dict)
        for period, stale in self.all_ages.items():
            for cutoff in stale:
                pairs[period - cutoff][period] = [cutoff]
        return {age: pairs[age] for age in sorted(pairs)}

    @property
    def all_ages(self) -> Stale:
        """Pair each cut-off's own period with all the earlier cut-offs."""
        return {t: self.cutoffs[:n] for n, t in enumerate(self.cutoffs) if n and t in self.periods}

    def freshest(self, period: int) -> int:
        """Give the latest cut-off that is not after a period, or else the first."""
        return self.cutoffs[max(bisect_right(self.cutoffs, period) - 1, 0)]

    def _values(self, cutoff: int) -> np.ndarray:
        return self._scores.values[str(cutoff)][self.metric.source.value]

    def rate(self, cutoff: int, period: int) -> float:
        """Give the mean loss a word, or the mean score, of one cut-off on one period."""
        rows = (self._scores.documents["timestep"] == period).to_numpy()
        weight = self._scores.documents[self.metric.source.weight][rows].sum()
        return float(self._values(cutoff)[:, rows].sum(1).mean() / weight)

    def _gap(self, stale: Stale) -> Measurement:
        documents = self._scores.documents
        kept = documents[documents["timestep"].isin(stale)]
        gaps = np.zeros((len(self.seeds), len(documents)))
        for period, cutoffs in stale.items():
            rows = (documents["timestep"] == period).to_numpy()
            fresh = self._values(self.freshest(period))[:, rows]
            # Subtracting first gives equal scores no gap. One from rounding could be significant.
            gaps[:, rows] = np.mean([self._values(old)[:, rows] - fresh for old in cutoffs], axis=0)
        sample = Sample(kept["timestep"], kept["cluster"], kept[self.metric.source.weight])
        return sample.measure(gaps[:, kept.index], mean_rate, self.seeds)

    def excess(self, stale: Stale) -> Estimate:
        """Estimate the stale models' rate less the freshest model's.

        All seeds of a cut-off train on nearly the same documents, so they cannot show the luck
        of that sample. The control's seeds each draw their own, and their spread stands for it.
        """
        gap, control = self._gap(stale), self.control
        if control and control.cutoffs == self.cutoffs and len(control.seeds) > 1:
            gap = replace(gap, luck=float(control._gap(stale).values.std(ddof=1)))
        return paired_gap(gap)

    @cached_property
    def has_learnt(self) -> bool:
        """Say whether fresh classifiers beat a guess that ignores the text.

        One that does not has no skill to lose, so it cannot tell whether a real one goes stale.
        """
        if self.metric.source.table != "predictions":
            return True
        documents = self._scores.documents
        fresh = np.zeros((len(self.seeds), len(documents)))
        for cutoff in self.cutoffs:
            rows = (documents["timestep"] == cutoff).to_numpy()
            fresh[:, rows] = self._values(cutoff)[:, rows]
        rows = documents["timestep"].isin(self.cutoffs).to_numpy()
        leads = fresh[:, rows] - self._scores.guessed(self.metric, rows, self._multi_label)
        sample = Sample(
            documents["timestep"][rows], documents["cluster"][rows], np.ones(rows.sum())
        )
        lead = level(sample.measure(leads, mean_rate, self.seeds))
        return lead.value > lead.margin

    def word_gaps(self) -> pd.DataFrame:
        """Give each word's `count` and the `gap` in its summed loss, from fresh to the oldest."""
        tables = [
            run.table("words").assign(sign=1 if cutoff == self.cutoffs[0] else -1)
            for cutoff, runs in self._runs.items()
            for run in runs
        ]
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
