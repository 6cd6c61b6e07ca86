"""A study's results: every model's metrics with intervals, and the comparisons between models."""

import math
from dataclasses import dataclass

import pandas as pd

from analysis.results.published import PUBLISHED
from analysis.results.scores import Scores, load_scores, model_names
from analysis.statistics.inference import level
from analysis.statistics.metrics import METRICS, Metric
from analysis.statistics.sampling import Measurement
from analysis.statistics.verdicts import Comparison, compare
from study.folder import SETTINGS, FolderError, StudyFolder, parent_model, variant_kind

BASELINE = "lstm"
RESULT_COLUMNS = ["corpus", "setting", "model", "metric", "mean", "ci_low", "ci_high", "seeds"]
COMPARISON_COLUMNS = [
    *["corpus", "setting", "metric", "model", "baseline"],
    *["difference", "ci_low", "ci_high", "p", "p_holm"],
]
_MARKS = {"shuffle_dates": "dates shuffled", "rewind": "rewound"}
_FLOOR_TITLES = {"majority": "Majority class", "timestep": "Timestep alone"}


@dataclass(frozen=True)
class Level:
    mean: float
    low: float
    high: float
    seeds: int


def level_of(measurement: Measurement, metric: Metric) -> Level:
    """A score's interval stays within 0 and 1; a perplexity's is formed on the log scale."""
    estimate, seeds = level(measurement), len(measurement.seeds)
    mean, margin = estimate.value, estimate.margin
    if metric.is_score:
        return Level(mean, max(mean - margin, 0), min(mean + margin, 1), seeds)
    return Level(mean, mean * math.exp(-margin / mean), mean * math.exp(margin / mean), seeds)


class Results:
    """One study, analysed. `label` names it among the studies of a report."""

    def __init__(self, folder: StudyFolder, baseline: str, label: str | None = None) -> None:
        self.folder, self.baseline = folder, baseline
        self.corpus, self.config = folder.corpus, folder.config
        self.label: str = label or self.corpus["name"]
        if "subwords" in self.corpus:  # in the label, so that the long tables say it too
            self.label += " (subwords)"
        marks = [mark for key, mark in _MARKS.items() if self.corpus.get(key)]
        self.heading = self.label + (f" ({', '.join(marks)})" if marks else "")
        self.models = model_names(folder)
        self.settings = [setting for setting in SETTINGS if setting in self.config["settings"]]
        self.running = "static" in self.settings  # text without dates
        self._scores = {
            (setting, classification): load_scores(folder, setting, classification)
            for setting in self.settings
            for classification in (False, True)
        }
        self.levels: dict[tuple[str, str], dict[str, Level]] = {}  # by setting, metric; model
        self.comparisons: dict[tuple[str, str], list[Comparison]] = {}  # by setting, family
        for setting in self.settings:
            for family in self._families(setting):
                self._analyse(setting, family)

    def _families(self, setting: str) -> list[str]:
        families = ["perplexity", "known", "classification"]
        if setting == "prediction":
            families += ["trend", *(["published"] if self.corpus["builtin"] in PUBLISHED else [])]
        return families

    def _analyse(self, setting: str, family: str) -> None:
        table = {
            name: measured
            for name, metric in METRICS.items()
            if metric.family == family
            and not (self.running and name.startswith("macro"))  # there is one timestep
            and (measured := self.scores(setting, metric).measure(metric))
        }
        if family != "trend":
            for name, measured in table.items():
                self.levels[setting, name] = {
                    model: level_of(measurement, METRICS[name])
                    for model, measurement in measured.items()
                }
        if family != "published" and (comparisons := compare(table, self.baseline)):
            self.comparisons[setting, family] = comparisons

    def scores(self, setting: str, metric: Metric) -> Scores:
        return self._scores.get((setting, metric.is_score), Scores())

    def compared(self, setting: str, metric: Metric) -> dict[tuple[str, str], Comparison]:
        """One metric's comparisons by (model, baseline)."""
        comparisons = self.comparisons.get((setting, metric.family), [])
        return {(c.model, c.baseline): c for c in comparisons if c.metric is metric}

    @property
    def main_score(self) -> Metric:
        return METRICS["f1" if self.corpus["multi_label"] else "top1"]

    def title(self, model: str) -> str:
        parent = parent_model(model)
        if parent not in self.folder.models:
            return _FLOOR_TITLES.get(model, model.upper())
        ending = f" + {kind}" if (kind := variant_kind(model)) else "-F" * (model != parent)
        return self.folder.models[parent]["title"] + ending

    def period(self, timestep: int) -> str:
        return self.corpus["timeline"][timestep]["label"]

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        results = [
            (self.label, setting, model, metric, value.mean, value.low, value.high, value.seeds)
            for (setting, metric), levels in self.levels.items()
            for model, value in levels.items()
        ]
        comparisons = [
            (
                *(self.label, setting, c.metric.name, c.model, c.baseline, c.gap.value),
                *(*c.ends, c.gap.p, c.p_holm),
            )
            for (setting, _), table in self.comparisons.items()
            for c in table
        ]
        return (
            pd.DataFrame(results, columns=RESULT_COLUMNS),
            pd.DataFrame(comparisons, columns=COMPARISON_COLUMNS),
        )


def find_baseline(name: str, folders: list[StudyFolder]) -> str:
    """The model that `name` spells, in any letter case. A study may lack the default one."""
    choices = list(dict.fromkeys(model for folder in folders for model in model_names(folder)))
    for model in [*choices, BASELINE]:
        if model.casefold() == name.strip().casefold():
            return model
    raise FolderError(f"the baseline {name!r} is not among the models: {', '.join(choices)}")
