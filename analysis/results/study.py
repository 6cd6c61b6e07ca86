"""This module measures one study: every model's metrics, and the comparisons between models."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from analysis.results.networks import networks, timeless_counterparts
from analysis.results.objections import checked
from analysis.results.published import PUBLISHED
from analysis.results.scores import Scores, load_scores, model_names
from analysis.results.text_bytes import scored_bytes
from analysis.statistics.comparisons import (
    BARE_DATE,
    BASELINE,
    USING_THE_DATE,
    Comparison,
    Pair,
    compare,
)
from analysis.statistics.inference import ALPHA, level
from analysis.statistics.luck import Luck, luck_of_searches
from analysis.statistics.sampling import Measurement
from study.metrics import METRICS, MICRO, SLOPE, Metric, main_score
from study.view import NGRAM, RECURSIVE, SETTINGS, STALENESS, TFIDF, FolderError, ModelName, Study

RESULT_COLUMNS = ["corpus", "setting", "model", "metric", "mean", "ci_low", "ci_high", "seeds"]
COMPARISON_COLUMNS = [
    *["corpus", "setting", "metric", "model", "baseline"],
    *["difference", "ci_low", "ci_high", "p", "p_holm"],
]
_MARKS = {"shuffle_dates": "dates shuffled", "rewind": "rewound"}
_PREVIEWS = ("smoke", "quick")
_FLOOR_TITLES = {"majority": "Majority class", "timestep": "Timestep alone"}


@dataclass(frozen=True)
class Level:
    """A level is a model's mean over its seeds, with a 95% interval."""

    mean: float
    low: float
    high: float
    seeds: int


def level_of(measurement: Measurement, metric: Metric) -> Level:
    """Estimate a model's level, with an interval that respects the metric's scale."""
    estimate, seeds = level(measurement), len(measurement.seeds)
    mean, margin = estimate.value, estimate.margin
    if metric.scale.relative:
        return Level(mean, mean * math.exp(-margin / mean), mean * math.exp(margin / mean), seeds)
    least, most = (0, 1) if metric.scale.fraction else (-math.inf, math.inf)
    return Level(mean, max(mean - margin, least), min(mean + margin, most), seeds)


class Results:
    """This holds one study's levels and comparisons.

    Among the studies of a report, `label` names it and `suffix` ends the names of its own files.
    """

    def __init__(self, folder: Study, baseline: str, label: str | None = None) -> None:
        self.folder, self.baseline, self.suffix = folder, ModelName(baseline), ""
        self.corpus, self.config = folder.corpus, folder.config
        self.label: str = label or self.corpus["name"]
        if "subwords" in self.corpus:  # in the label, so that the long tables say it too
            self.label += " (subwords)"
        marks = [mark for key, mark in _MARKS.items() if self.corpus.get(key)]
        self.heading = self.label + (f" ({', '.join(marks)})" if marks else "")
        self.models = model_names(folder)
        definition = folder.definition
        self.trained = list(map(ModelName, definition.of_kind("network")))
        self.counting = list(map(ModelName, definition.of_kind("counts")))
        # Those that have labels to learn from in some setting: the user's first, the floor last.
        searched = {search.model for search in folder.searches}
        classifiers = (name for name in definition.of_kind("classifier") if name in searched)
        self.classifiers = sorted(map(ModelName, classifiers), key=lambda name: name == TFIDF)
        if not self.trained and baseline == BASELINE:
            self.baseline = self.counting[0]
        self.updated = [model for model in self.models if model.update]
        self.all_settings = [setting for setting in SETTINGS if setting in self.config.settings]
        # These set models against each other. Staleness has sections of its own.
        self.settings = [setting for setting in self.all_settings if setting != STALENESS]
        self.dated = "static" not in self.settings  # running text has no dates
        self.networks = {setting: networks(folder, setting) for setting in self.all_settings}
        self.counterparts = {s: timeless_counterparts(found) for s, found in self.networks.items()}
        self._luck = {setting: self._luck_in(setting) for setting in self.all_settings}
        # Only networks are cut down at the quick budget.
        self.is_preview = self.config.budget in (_PREVIEWS if self.trained else ("smoke",))
        self._scores = {
            (setting, table): load_scores(folder, setting, table)
            for setting in self.all_settings
            for table in ("scores", "predictions")
        }
        self.levels: dict[tuple[str, str], dict[str, Level]] = {}  # by setting, metric; model
        self.comparisons: dict[tuple[str, str], list[Comparison]] = {}  # by setting, family
        self.uncounted: list[str] = []  # why a setting's bytes are unknown
        for setting in self.all_settings:
            self._count_bytes(setting)
            self._analyse(setting)

    def _luck_in(self, setting: str) -> dict[str, Luck]:
        folder = self.folder
        searched = [
            model for (s, model), one in folder.searches.items() if s == setting and one.space
        ]
        return luck_of_searches(
            {model: [run.record for run in folder.trials(setting, model)] for model in searched}
        )

    @property
    def luck(self) -> dict[str, dict[str, float]]:
        """Give the luck of each language model's search in nats, by setting and model."""
        return {
            setting: {m: luck.nats for m, luck in by_model.items() if m not in self.classifiers}
            for setting, by_model in self._luck.items()
        }

    def noise(self, of_gaps: bool = False) -> list[str]:
        """Name what the intervals of levels cover, or those of comparisons."""
        sources = ["seeds", "documents"]
        if of_gaps and len(self.tested_periods(self.main_setting)) > 1:
            sources.append("periods")
        if any(any(luck.values()) for luck in self.luck.values()):
            sources.append("the search")
        return sources

    def classifiers_in(self, setting: str) -> list[ModelName]:
        """List the classifiers that read texts, if a setting's labels can be classified."""
        return [model for model in self.classifiers if (setting, model) in self.folder.searches]

    def tested_periods(self, setting: str) -> list[int]:
        """List the timesteps of the test text that has been scored in a setting."""
        documents = self.scores(setting, MICRO).documents
        return sorted(documents["timestep"][documents["test"]].unique()) if len(documents) else []

    def has_unknown_words(self, setting: str) -> bool:
        """Say whether any word of a setting's text is outside its vocabulary."""
        return any(self.corpus["settings"][setting]["unknown_rate"])

    def has_open_vocabulary(self, setting: str) -> bool:
        """Say whether a setting spells its words in pieces, so that none is unknown."""
        return "subwords" in self.corpus or setting == STALENESS

    def _count_bytes(self, setting: str) -> None:
        documents = self.scores(setting, MICRO).documents
        if self.has_open_vocabulary(setting) and len(documents):
            try:
                counts = scored_bytes(self.folder.dataset(setting))
            except FolderError as error:
                self.uncounted.append(str(error))
            else:
                documents["bytes"] = documents["document"].map(counts)

    def _analyse(self, setting: str) -> None:
        families: dict[str, dict[Metric, dict[str, Measurement]]] = {}  # by family, metric, model
        for name, metric in METRICS.items():
            unpublished = metric.source.with_validation and self.corpus["builtin"] not in PUBLISHED
            wanted = setting in metric.settings and not unpublished
            if not wanted or not (measured := self.measure(setting, metric)):
                continue
            if metric.scale is not SLOPE:  # a slope mixes a model's ageing with the text's change
                self.levels[setting, name] = {m: level_of(measured[m], metric) for m in measured}
            if metric.source.tested:
                families.setdefault(metric.family, {})[metric] = measured
        for family, table in families.items():
            main = self.main_score if self.main_score in table else next(iter(table))
            if found := compare(table, self.baseline, self._headlines(setting), main):
                self.comparisons[setting, family] = [checked(self, setting, c) for c in found]

    def _headlines(self, setting: str) -> list[list[Pair]]:
        """List, for each question that the report answers, the pairs of models that it rests on."""
        recurrent = [model for model in self.trained if model not in self.networks[setting]]
        dated = [m for m in recurrent if self.folder.definition.base_model(m) in USING_THE_DATE]
        return [
            [(model, self.baseline) for model in self.trained],
            [(model, model.parent) for model in self.updated],
            list(self.counterparts[setting].items()),
            [(model, BARE_DATE) for model in dated],
            [(model, TFIDF) for model in self.classifiers],
        ]

    def beats(
        self, setting: str, metric: Metric, winner: str, loser: str, timesteps: Sequence[int] = ()
    ) -> bool:
        """Test whether one model is better than another, without any correction."""
        if not (measured := self.measure(setting, metric, timesteps, (winner, loser))):
            return False
        found = Comparison.between(metric, (winner, loser), measured[winner], measured[loser])
        return found.gain > 0 and found.gap.p < ALPHA

    def beats_counting(self, setting: str, model: str) -> bool:
        """Say whether a model's test perplexity is below that of word frequencies alone."""
        unigram = self.corpus["settings"][setting]["unigram_perplexity"]
        return self.levels[setting, MICRO.name][model].mean < unigram

    def weaker_than_floor(self, setting: str, metric: Metric, models: Iterable[str]) -> list[str]:
        """List those models whose mean is no better than that of Kneser-Ney, or of TF-IDF."""
        levels = self.levels.get((setting, metric.name), {})
        floor = levels.get(TFIDF if metric.source.table == "predictions" else NGRAM)
        return [
            model
            for model in models
            if floor
            and model not in (NGRAM, TFIDF)
            and (levels[model].mean - floor.mean) * metric.direction.value <= 0
        ]

    def measure(
        self,
        setting: str,
        metric: Metric,
        timesteps: Sequence[int] = (),
        models: Sequence[str] = (),
    ) -> dict[str, Measurement]:
        """Measure models on test text, with their searches' luck. By default, all on all of it."""
        measured = self.scores(setting, metric).measure(metric, timesteps, models)
        return {model: self._lucky(setting, metric, model, one) for model, one in measured.items()}

    def _lucky(self, setting: str, metric: Metric, model: str, one: Measurement) -> Measurement:
        """Add the luck of the search that a model descends from. Skip-gram vectors have none."""
        parent = ModelName(model).parent
        if parent not in self._luck[setting]:
            return one
        if metric.source.table == "predictions" and self.folder.models[parent].skip_gram:
            return one
        return self._luck[setting][parent].added_to(one, metric)

    def scores(self, setting: str, metric: Metric) -> Scores:
        """Give the per-document scores from which a metric is measured."""
        return self._scores.get((setting, metric.source.table), Scores())

    def compared(self, setting: str, metric: Metric) -> dict[Pair, Comparison]:
        """Look up one metric's comparisons by (model, baseline)."""
        comparisons = self.comparisons.get((setting, metric.family), [])
        return {c.pair: c for c in comparisons if c.metric is metric}

    def against_baseline(self, setting: str, metric: Metric) -> list[Comparison]:
        """List the trained models' comparisons with the baseline, the most favourable first."""
        compared = self.compared(setting, metric)
        found = filter(None, (compared.get((model, self.baseline)) for model in self.trained))
        return sorted(found, key=lambda comparison: -comparison.gain)

    def probes(self, model: str, table: str) -> list[pd.DataFrame]:
        """Read one table from each of a model's probe runs that has it."""
        runs = (run for s in self.settings for run in self.folder.results("probes", s, model))
        return [run.table(table) for run in runs if run.has(table)]

    @property
    def main_setting(self) -> str:
        """Name the setting that the summary speaks of: the first that has a perplexity."""
        settings = self.settings or self.all_settings
        return next((s for s in settings if (s, MICRO.name) in self.levels), settings[0])

    @property
    def main_score(self) -> Metric:
        """Give the metric by which classifiers are ranked."""
        return METRICS[main_score(self.corpus["multi_label"])]

    def title(self, model: str) -> str:
        """Give a model's name as a reader sees it, such as DRLM-F."""
        name = ModelName(model)
        if name.parent not in self.folder.models:
            return _FLOOR_TITLES.get(model, model.upper())
        ending = {None: "", RECURSIVE: "-F"}.get(name.update, f" + {name.update}")
        return self.folder.models[name.parent].title + ending

    def period(self, timestep: int) -> str:
        """Name a timestep by its dates, such as 2013Q2."""
        return self.corpus["timeline"][timestep]["label"]

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Make the long tables of `results.csv` and `comparisons.csv`."""
        results = [
            (self.label, setting, model, metric, value.mean, value.low, value.high, value.seeds)
            for (setting, metric), levels in self.levels.items()
            for model, value in levels.items()
        ]
        comparisons = [
            (self.label, s, c.metric.name, *c.pair, *c.differences, c.gap.p, c.p_holm)
            for (s, _), table in self.comparisons.items()
            for c in table
        ]
        return (
            pd.DataFrame(results, columns=RESULT_COLUMNS),
            pd.DataFrame(comparisons, columns=COMPARISON_COLUMNS),
        )
