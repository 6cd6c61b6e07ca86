"""This module withholds a significant verdict if something other than skill can explain it.

Each objection gives its reason as a clause, or nothing if it has none. A verdict must pass all
their tests, so these need no correction for being many.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from analysis.results.networks import seen_periods
from analysis.statistics.comparisons import Comparison
from study.metrics import KNOWN, MICRO, Metric
from study.view import FLOORS, ModelName

if TYPE_CHECKING:
    from analysis.results.study import Results


def checked(study: Results, setting: str, comparison: Comparison) -> Comparison:
    """Withhold a verdict if something other than skill could explain who won."""
    if not comparison.significant:
        return comparison
    winner, loser = comparison.pair if comparison.gain > 0 else comparison.pair[::-1]
    if winner in FLOORS:
        return comparison
    checks = (_diverged, _below_floor, _on_dates, _pretrained, _on_unknown_words)
    for check in checks:
        if reason := check(study, setting, comparison.metric, winner, loser):
            return comparison.withhold(reason)
    return comparison


def _diverged(study: Results, setting: str, metric: Metric, winner: str, loser: str) -> str:
    """Object if the winner's mean leaves out seeds that diverged, and the loser's does not."""

    def lost_seeds(model: str) -> bool:
        return any(
            run.record["state"] == "diverged"
            for run in study.folder.current_runs
            if run.id.setting == setting
            and run.id.stage in ("finals", "recursive")
            and run.id.model in (model, ModelName(model).parent)
        )

    if lost_seeds(winner) and not lost_seeds(loser):
        return f"{study.title(winner)} diverged on another seed"
    return ""


def _below_floor(study: Results, setting: str, metric: Metric, winner: str, loser: str) -> str:
    """Object if the winner has not learnt more than a method that reads no context."""
    if metric.source.table == "predictions":
        floors = [floor for floor in FLOORS if floor in study.scores(setting, metric).values]
        if loser in FLOORS or all(study.beats(setting, metric, winner, f) for f in floors):
            return ""
        return f"{study.title(winner)} was not shown to beat a guess that ignores the text"
    if study.beats_counting(setting, winner):
        return ""
    return f"{study.title(winner)} predicts no better than word frequencies alone"


def _on_dates(study: Results, setting: str, metric: Metric, winner: str, loser: str) -> str:
    """Object if the winner may owe its win to being told the date in another way."""
    if metric.source.table != "predictions" or loser in FLOORS:
        return ""
    if winner in study.classifiers:  # it was told no date, and so owes nothing to one
        return ""
    if loser in study.classifiers:
        if not study.beats(setting, metric, "timestep", "majority"):
            return ""
        return f"only {study.title(winner)} was told the date, which alone says much of the labels"
    runs = [
        run for m in (winner, loser) for run in study.folder.results("classification", setting, m)
    ]
    if all("date_steps" in run.record["classifier"] for run in runs):
        return ""
    return (
        "the two were not given the same date features (to fit them again, remove the study's "
        "folder runs/classification and resume it)"
    )


def _pretrained(study: Results, setting: str, metric: Metric, winner: str, loser: str) -> str:
    """Object if the winner wins only on text that it alone may have seen in pretraining."""
    tested = study.tested_periods(setting)
    if not (seen := seen_periods(study.folder, winner, tested)):
        return ""
    entries = (study.folder.models.get(ModelName(model).parent) for model in (winner, loser))
    ours, theirs = (entry and entry.pretrained and entry.pretrained.source for entry in entries)
    if ours == theirs:
        return ""
    unseen = tested[len(seen) :]
    if unseen and study.beats(setting, metric, winner, loser, unseen):
        return ""
    return f"{study.title(winner)} wins only on text that it may have seen in pretraining"


def _on_unknown_words(study: Results, setting: str, metric: Metric, winner: str, loser: str) -> str:
    """Object if the winner may only expect more unknown words, as later text always has."""
    if metric.source != MICRO.source or not study.has_unknown_words(setting):
        return ""
    if study.beats(setting, replace(metric, source=KNOWN.source), winner, loser):
        return ""
    return "the gap is not shown on known words alone"
