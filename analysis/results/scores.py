"""This module lines up the per-document scores of a study's runs, so that models can be paired."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis.statistics.sampling import Measurement, Sample
from corpora.description import Description
from study.metrics import (
    METRICS,
    SLOPE,
    Floats,
    Metric,
    document_scores,
    informative_scores,
    mean_rate,
)
from study.view import FLOORS, FolderError, ModelName, Run, Study

_SHARED = ["split", "document", "timestep", "cluster", "tokens", "known_tokens"]


@dataclass
class Scores:
    """This holds the held-out documents of one task and setting, and every model's values."""

    documents: pd.DataFrame = field(default_factory=pd.DataFrame)
    seeds: dict[str, tuple[int, ...]] = field(default_factory=dict)
    values: dict[str, dict[str, Floats]] = field(default_factory=dict)  # [seeds, documents]

    def measure(
        self, metric: Metric, timesteps: Sequence[int] = (), models: Sequence[str] = ()
    ) -> dict[str, Measurement]:
        """Measure models on the test text of some timesteps, if there is any. By default, all."""
        source, documents = metric.source, self.documents
        if not any(source.value in columns for columns in self.values.values()):
            return {}
        if source.per_byte and "bytes" not in documents:
            return {}
        chosen = (documents["test"] | source.with_validation) & (documents[source.weight] > 0)
        if timesteps:
            chosen &= documents["timestep"].isin(timesteps)
        rows = np.flatnonzero(chosen)
        kept = documents[["timestep", "cluster", source.weight]].take(rows)
        if kept["timestep"].nunique() < (2 if metric.scale is SLOPE else 1):
            return {}
        sample = Sample(kept["timestep"], kept["cluster"], kept[source.weight])
        measured = {
            model: sample.measure(columns[source.value][:, rows], metric.summary, self.seeds[model])
            for model, columns in self.values.items()
            if not models or model in models
        }
        if not source.per_byte:
            return measured
        # Bytes cannot be the weights: a document of one word has a loss for its end, but no bytes.
        length = sample.measure([documents["bytes"].take(rows)], mean_rate, ())
        return {model: one.over(length) for model, one in measured.items() if length.values.all()}

    def guessed(self, metric: Metric, rows: ArrayLike, multi_label: bool) -> Floats:
        """Score some documents as if each were given the commonest label of its timestep."""
        documents = self.documents[np.asarray(rows)]
        by_timestep = documents.explode("labels").groupby("timestep")["labels"]
        commonest = by_timestep.agg(lambda labels: labels.mode()[0])
        guesses = [[label] for label in documents["timestep"].map(commonest)]
        return document_scores(documents["labels"].tolist(), guesses, multi_label)[metric.name]

    def add(
        self,
        runs: list[Run],
        table: str,
        corpus: Description,
        name: str = "",
        stored_as: str = "",
        within: str = "split",
    ) -> None:
        """Take in one model's runs, by default under its own name and from the usual table.

        Macro-F1 is that of the documents that agree in the column `within`.
        """
        values: list[dict[str, Floats]] = []
        for run in runs:
            frame = run.table(stored_as or table)
            frame = frame.sort_values(["split", "document"], ignore_index=True)
            if not self.values and not values:
                shared = frame[[column for column in _SHARED if column in frame]]
                self.documents = shared.assign(documents=1, test=frame["split"] == "test")
                if table == "predictions":
                    self.documents["labels"] = frame["labels"]
            elif not np.array_equal(frame["document"], self.documents["document"]):
                raise FolderError(
                    f"{run.path} was scored on other documents than the rest of its study: "
                    "remove it and run the study's command again"
                )
            values.append(_values(frame, table, corpus, within))
        model = name or runs[0].id.model
        self.seeds[model] = tuple(run.id.seed for run in runs if run.id.seed is not None)
        self.values[model] = {key: np.array([row[key] for row in values]) for key in values[0]}


def prediction_scores(frame: pd.DataFrame, multi_label: bool) -> dict[str, Floats]:
    """Score each row of a table of predictions."""
    return document_scores(frame["labels"].tolist(), frame["predicted"].tolist(), multi_label)


def _values(frame: pd.DataFrame, table: str, corpus: Description, within: str) -> dict[str, Floats]:
    """Take from one run's table the columns that some metric sums."""
    if table == "predictions":
        shown = informative_scores(len(corpus["labels"]), corpus["multi_label"])
        values: dict[str, Floats] = {name: np.zeros(len(frame)) for name in shown}
        for rows in frame.groupby(within).indices.values():
            scores = prediction_scores(frame.take(rows), corpus["multi_label"])
            for name in shown:
                values[name][rows] = scores[name]
        return values
    wanted = {metric.source.value for metric in METRICS.values()}
    return {column: frame[column].to_numpy(np.float64) for column in wanted & set(frame)}


def model_names(folder: Study) -> list[ModelName]:
    """List the networks, the updated ones, the estimators, and the guesses that read no text."""
    definition = folder.definition
    updated = [
        follower
        for setting in folder.config.settings
        for name in definition.of_kind("network")
        for follower in definition.followers(setting, name)
    ]
    estimators = [*definition.of_kind("classifier"), *definition.of_kind("counts")]
    floors = FLOORS if folder.corpus["labels"] else ()
    return list(map(ModelName, [*definition.of_kind("network"), *updated, *estimators, *floors]))


def load_scores(folder: Study, setting: str, table: str) -> Scores:
    """Read one table, of scores or of predictions, from every model's runs in a setting."""
    scores = Scores()
    for model in model_names(folder):
        stages = ("recursive" if model.update else "finals", "classification")
        runs = [run for stage in stages for run in folder.results(stage, setting, model)]
        if runs := [run for run in runs if run.has(table)]:
            scores.add(runs, table, folder.corpus)
    return scores
