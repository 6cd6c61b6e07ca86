"""The per-document scores of a study's runs, lined up so that models can be paired."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from analysis.statistics.metrics import Metric, document_scores
from analysis.statistics.sampling import Floats, Measurement, Sample
from study.folder import FLOORS, FolderError, Run, StudyFolder, followers, parent_model

_SHARED = ["split", "document", "timestep", "cluster", "tokens", "known_tokens"]


@dataclass
class Scores:
    """One task in one setting: held-out documents, and every model's values on them."""

    documents: pd.DataFrame = field(default_factory=pd.DataFrame)
    seeds: dict[str, tuple[int, ...]] = field(default_factory=dict)
    values: dict[str, dict[str, Floats]] = field(default_factory=dict)  # [seeds, documents]

    def holds(self, metric: Metric) -> bool:
        return any(metric.value in columns for columns in self.values.values())

    def measure(self, metric: Metric, timestep: int | None = None) -> dict[str, Measurement]:
        """Every model's metric on test text, or on one timestep; empty if there is no such text."""
        if not self.holds(metric):
            return {}
        documents = self.documents
        chosen = (documents["test"] | metric.with_validation) & (documents[metric.weight] > 0)
        if timestep is not None:
            chosen &= documents["timestep"] == timestep
        rows = np.flatnonzero(chosen)
        kept = documents[["timestep", "cluster", metric.weight]].take(rows)
        if kept["timestep"].nunique() < (2 if metric.family == "trend" else 1):
            return {}
        sample = Sample(kept["timestep"], kept["cluster"], kept[metric.weight])
        return {
            model: sample.measure(columns[metric.value][:, rows], metric.summary, self.seeds[model])
            for model, columns in self.values.items()
        }

    def add(self, runs: list[Run], table: str, corpus: dict) -> None:
        """Take in one model's runs."""
        values: list[dict[str, Floats]] = []
        for run in runs:
            frame = run.table(table).sort_values(["split", "document"], ignore_index=True)
            if not self.values and not values:
                shared = frame[[column for column in _SHARED if column in frame]]
                self.documents = shared.assign(documents=1, test=frame["split"] == "test")
            elif not np.array_equal(frame["document"], self.documents["document"]):
                raise FolderError(
                    f"{run.path} was scored on other documents than the rest of its study: "
                    "remove it and run the study's command again"
                )
            values.append(_values(frame, corpus))
        model = runs[0].id.model
        self.seeds[model] = tuple(run.id.seed for run in runs if run.id.seed is not None)
        self.values[model] = {key: np.array([row[key] for row in values]) for key in values[0]}


def _values(frame: pd.DataFrame, corpus: dict) -> dict[str, Floats]:
    if "loss" in frame:
        return {key: frame[key].to_numpy(np.float64) for key in ("loss", "known_loss")}
    labels, predicted = frame["labels"].tolist(), frame["predicted"].tolist()
    return document_scores(labels, predicted, len(corpus["labels"]), corpus["multi_label"])


def model_names(folder: StudyFolder) -> list[str]:
    """The study's models, then their recursive variants, then the floors."""
    trained = list(folder.config["models"])
    recursive = [
        follower
        for setting in folder.config["settings"]
        for name in trained
        for follower in followers(folder.definition, setting, name)
    ]
    return trained + recursive + (list(FLOORS) if folder.corpus["labels"] else [])


def load_scores(folder: StudyFolder, setting: str, classification: bool) -> Scores:
    scores = Scores()
    for model in model_names(folder):
        stage = "finals" if parent_model(model) == model else "recursive"
        if runs := folder.results("classification" if classification else stage, setting, model):
            scores.add(runs, "predictions" if classification else "scores", folder.corpus)
    return scores
