"""This module compares plans for labels: how many new ones, and how often to refit on them."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.results.recency import as_one_period
from analysis.results.scores import Scores, prediction_scores
from analysis.results.study import Results, level_of
from analysis.statistics.comparisons import Comparison, corrected
from corpora.splits.schedule import EVERY_LABEL, NOT_RETRAINED, retrained_until
from study.view import STALENESS, LabellingPart, Run

TOLERANCE = 0.01  # of the score with every label, within which the cheapest plan is chosen


class LabelPlan(NamedTuple):
    per_period: int  # new labels, or EVERY_LABEL
    every: int  # periods between refits

    @property
    def batch(self) -> int:
        """Count the labels that each refit adds."""
        return self.per_period * self.every


NO_LABELS = LabelPlan(0, 0)
BySeed = dict[int | None, dict[LabellingPart, Run]]


class LabelPlans:
    """This holds one classifier under every plan. `chosen` follows from validation text alone."""

    def __init__(self, study: Results, model: str, runs: BySeed) -> None:
        self.model, self._study, self._runs = model, study, runs
        schedule, metric = study.folder.definition.staleness_schedule, study.main_score
        self._first = study.corpus["settings"][STALENESS]["train_timesteps"]
        self.counts, self.intervals = schedule.label_counts, schedule.intervals
        self.plans = [LabelPlan(n, k) for n in (*self.counts, EVERY_LABEL) for k in self.intervals]
        self.full = LabelPlan(EVERY_LABEL, self.intervals[0])
        valid, test = self._followed("valid"), self._followed("test")
        self.chosen = self._choose(valid, test.documents["timestep"].to_numpy())

        # As with policies, a gap jumps at each refit, which is no noise of the periods.
        found = as_one_period(test).measure(metric)
        measured = {plan: found[str(plan)] for plan in (NO_LABELS, *self.plans)}
        self.levels = {plan: level_of(one, metric) for plan, one in measured.items()}

        def gap(plan: LabelPlan, other: LabelPlan) -> Comparison:
            return Comparison.between(metric, (model, model), measured[plan], measured[other])

        self.shortfalls = {plan: gap(plan, self.full) for plan in measured}
        # The plan was fixed before the test, so its comparison needs no correction.
        [self.gain] = corrected([gap(self.chosen, NO_LABELS)])

    @property
    def margin(self) -> float:
        """Give the most points by which the chosen plan may lie below labelling everything."""
        _, low, _ = self.shortfalls[self.chosen].percents
        return max(math.ceil(-10 * low) / 10, 0.1)

    def _followed(self, split: str) -> Scores:
        """Give each plan's score on every text of a split, from the fit that was then in use."""
        name, multi_label = self._study.main_score.name, self._study.corpus["multi_label"]
        values: dict[LabelPlan, list[np.ndarray]] = {}
        for runs in self._runs.values():
            start = runs[LabellingPart(split, 0)].table("predictions")
            kept = prediction_scores(start, multi_label)[name]
            values.setdefault(NO_LABELS, []).append(kept)
            for count in (*self.counts, EVERY_LABEL):
                refits = self._refits(runs[LabellingPart(split, count)])
                for every in self.intervals:
                    lasts = retrained_until(start["timestep"].to_numpy(), self._first, every)
                    scores = kept.copy()
                    if (later := lasts != NOT_RETRAINED).any():
                        places = pd.MultiIndex.from_arrays([lasts[later], start["document"][later]])
                        scores[later] = refits[places]
                    values.setdefault(LabelPlan(count, every), []).append(scores)
        seeds = tuple(seed for seed in self._runs if seed is not None)
        return Scores(
            start[["timestep", "cluster"]].assign(documents=1, test=True),
            {str(plan): seeds for plan in values},
            {str(plan): {name: np.array(rows)} for plan, rows in values.items()},
        )

    def _refits(self, run: Run) -> pd.Series:
        """Give the score of each fit on each text. In a single period nothing is refitted."""
        if not run.has("predictions"):
            return pd.Series()
        table = run.table("predictions")
        scores = prediction_scores(table, self._study.corpus["multi_label"])
        index = pd.MultiIndex.from_frame(table[["labelled_until", "document"]])
        return pd.Series(scores[self._study.main_score.name], index)

    def _choose(self, valid: Scores, tested: np.ndarray) -> LabelPlan:
        """Take the fewest labels, and then the fewest refits, that are near to having every label.

        If no plan is that near, take the best. One whose refits all miss the test is left out.
        """
        timesteps, name = valid.documents["timestep"].to_numpy(), self._study.main_score.name
        judged = timesteps >= min(timesteps.min() + 1, timesteps.max())
        score = {plan: valid.values[str(plan)][name][:, judged].mean() for plan in self.plans}
        candidates = [plan for plan in self.plans if plan.per_period != EVERY_LABEL]
        candidates = [
            plan
            for plan in candidates
            if (retrained_until(tested, self._first, plan.every) != NOT_RETRAINED).any()
        ] or candidates
        if near := [plan for plan in candidates if score[plan] >= score[self.full] - TOLERANCE]:
            return min(near, key=lambda plan: (plan.per_period, -plan.every))
        return max(candidates, key=score.__getitem__)


def label_plans(study: Results, model: str) -> LabelPlans | None:
    """Measure a classifier's plans on the seeds that have followed all of them."""
    runs: BySeed = {}
    for run in study.folder.results("labelling", STALENESS, model):
        runs.setdefault(run.id.seed, {})[LabellingPart.parse(run.id.part)] = run
    counts = (0, *study.folder.definition.staleness_schedule.label_counts, EVERY_LABEL)
    whole = {seed: found for seed, found in runs.items() if len(found) == 2 * len(counts)}
    return LabelPlans(study, model, whole) if whole else None
