"""This module finds the test periods that a model's pretraining may include, and splits by them."""

from collections.abc import Iterator
from dataclasses import dataclass

from analysis.results.networks import seen_periods
from analysis.results.study import Level, Results, level_of
from analysis.statistics.comparisons import Comparison
from study.metrics import MICRO
from study.view import ModelName


def pretrained_models(study: Results) -> list[ModelName]:
    """List the networks and the classifiers that start from pretrained weights."""
    return [m for m in (*study.trained, *study.classifiers) if study.folder.models[m].pretrained]


def pretrained_networks(study: Results) -> list[ModelName]:
    """List those of them that have a perplexity."""
    return [model for model in pretrained_models(study) if model in study.trained]


def cutoff_of(study: Results, model: str) -> str | None:
    """Give the last day of the pretraining text of a model or of its parent, if that is known."""
    return study.folder.definition.pretraining(model).cutoff


def filled_periods(study: Results) -> list[int]:
    """List the timesteps that have text. The staleness matrix is scored on all of them."""
    return [step for step, period in enumerate(study.corpus["timeline"]) if period["documents"]]


@dataclass(frozen=True)
class Side:
    """A side holds the results on the test periods before a cut-off, or on those after it."""

    setting: str
    cutoff: str
    name: str  # "before" or "after"
    periods: list[int]
    levels: dict[str, Level]
    gaps: dict[str, Comparison]  # to the baseline; they are not tested


def sides(study: Results) -> Iterator[tuple[Side, Side]]:
    """Split each setting's test periods at each cut-off that falls inside them."""
    by_cutoff = {cutoff_of(study, model): model for model in pretrained_networks(study)}
    for setting in study.all_settings:
        tested = study.tested_periods(setting)
        for cutoff in sorted(filter(None, by_cutoff)):
            before = seen_periods(study.folder, by_cutoff[cutoff], tested)
            if before and (after := tested[len(before) :]):
                yield (
                    _side(study, setting, cutoff, "before", before),
                    _side(study, setting, cutoff, "after", after),
                )


def _side(study: Results, setting: str, cutoff: str, name: str, periods: list[int]) -> Side:
    measured, baseline = study.measure(setting, MICRO, periods), study.baseline
    parents = [model for model in pretrained_networks(study) if cutoff_of(study, model) == cutoff]
    gaps = {}
    if baseline in measured:
        gaps = {
            model: Comparison.between(MICRO, (model, baseline), one, measured[baseline])
            for model, one in measured.items()
            if model != baseline
            and (ModelName(model).parent in parents or baseline.parent in parents)
        }
    levels = {model: level_of(one, MICRO) for model, one in measured.items()}
    return Side(setting, cutoff, name, periods, levels, gaps)
