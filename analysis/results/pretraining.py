"""This module finds the test periods that a model's pretraining may include, and splits by them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from analysis.results.study import Level, Results, level_of
from analysis.statistics.comparisons import Comparison, Ratio, gap_between
from analysis.statistics.luck import with_luck
from study.metrics import MICRO, mean_rate
from study.view import ModelName


def pretrained_models(study: Results) -> list[ModelName]:
    """List the trained models that start from pretrained weights."""
    return [model for model in study.trained if study.folder.models[model].pretrained]


def cutoff_of(study: Results, model: str) -> str | None:
    """Give the last day of the pretraining text of a model or of its parent, if that is known."""
    return study.folder.definition.pretraining(model).cutoff


def has_calendar(study: Results) -> bool:
    """Say whether a study's periods are dates, as a cut-off is, and not numbered steps."""
    return study.dated and all(period["start"] for period in study.corpus["timeline"])


def filled_periods(study: Results) -> list[int]:
    """List the timesteps that have text. The staleness matrix is scored on all of them."""
    return [step for step, period in enumerate(study.corpus["timeline"]) if period["documents"]]


def tested_periods(study: Results, setting: str) -> list[int]:
    """List the timesteps of the test text that has been scored in a setting."""
    documents = study.scores(setting, MICRO).documents
    return sorted(documents["timestep"][documents["test"]].unique()) if len(documents) else []


def seen_periods(study: Results, model: str, periods: Sequence[int]) -> list[int]:
    """List those periods whose text may be in the pretraining of a model or of its parent."""
    if ModelName(model).parent not in pretrained_models(study):
        return []
    if not (cutoff := cutoff_of(study, model)) or not has_calendar(study):
        return list(periods)
    starts = [period["start"] for period in study.corpus["timeline"]]
    shuffled = study.corpus["shuffle_dates"]  # then any period may hold the oldest text
    return [step for step in periods if starts[0 if shuffled else step] <= cutoff]


@dataclass(frozen=True)
class Side:
    """A side holds the results on the test periods before a cut-off, or on those after it."""

    setting: str
    cutoff: str
    name: str  # "before" or "after"
    periods: list[int]
    levels: dict[str, Level]
    gaps: dict[str, Ratio]  # to the baseline; they are not tested


def sides(study: Results) -> Iterator[tuple[Side, Side]]:
    """Split each setting's test periods at each cut-off that falls inside them."""
    by_cutoff = {cutoff_of(study, model): model for model in pretrained_models(study)}
    for setting in study.all_settings:
        tested = tested_periods(study, setting)
        for cutoff in sorted(filter(None, by_cutoff)):
            before = seen_periods(study, by_cutoff[cutoff], tested)
            if before and (after := tested[len(before) :]):
                yield (
                    _side(study, setting, cutoff, "before", before),
                    _side(study, setting, cutoff, "after", after),
                )


def _side(study: Results, setting: str, cutoff: str, name: str, periods: list[int]) -> Side:
    scores, luck = study.scores(setting, MICRO), study.luck[setting]
    measured = scores.measure(MICRO, periods)
    lucky = with_luck(measured, MICRO, luck, measured)
    # The gaps are between losses, so that they are ratios, which the two sides can be compared by.
    losses = {
        model: replace(loss, luck=luck.get(ModelName(model).parent, 0))
        for model, loss in scores.measure(replace(MICRO, summary=mean_rate), periods).items()
    }
    parents = [model for model in pretrained_models(study) if cutoff_of(study, model) == cutoff]
    baseline, gaps = study.baseline, {}
    for model in losses if baseline in losses else ():
        if model != baseline and (ModelName(model).parent in parents or baseline.parent in parents):
            gap = gap_between(losses, model, baseline)
            gaps[model] = Ratio.of(Comparison(MICRO, model, baseline, gap, 1, math.nan, 0))
    levels = {model: level_of(one, MICRO) for model, one in lucky.items()}
    return Side(setting, cutoff, name, periods, levels, gaps)
