"""An objective is the validation metric by which a search ranks its complete trials."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from corpora.errors import InputError
from study.metrics import METRICS, Direction, document_scores

if TYPE_CHECKING:
    from corpora.dataset import Dataset, Documents
    from models.language_model import LanguageModel
    from models.scoring import Scorer

PERPLEXITIES = tuple(name for name, m in METRICS.items() if m.scale.relative and m.source.tested)
SCORES = tuple(name for name, metric in METRICS.items() if metric.family == "classification")
OBJECTIVES = (*PERPLEXITIES, *SCORES)
LEAST_SCORE = 1e-3  # so that a classifier that gets nothing right has a finite loss


def can_classify(data: Dataset) -> bool:
    """Say whether a classifier can be fitted on training text and scored on validation text."""
    return bool(len(data.train.labels) and len(data.valid.labels))


def check_objective(name: str, setting: str, data: Dataset) -> None:
    """Refuse an objective that a setting's validation text cannot give."""
    if name in PERPLEXITIES:
        return
    if not can_classify(data):
        raise InputError(
            f"search.objective {name} needs labels on training and validation documents, "
            f"and the {setting} setting has none on one of them"
        )
    if name.startswith("top") and data.multi_label:
        raise InputError(f"search.objective {name} needs one label a document: use f1")


def validation_perplexity(name: str, model: Scorer, data: Dataset) -> float:
    """Measure a trained model on validation text, as the report does on test text."""
    from models.scoring import score

    return METRICS[name].of(score(model, data.valid), data.valid.timesteps)


def as_loss(name: str, score: float) -> float:
    """Put a score on a log scale on which lower is better, as the validation loss is."""
    if METRICS[name].direction is Direction.LOWER:
        return math.log(score)
    return -math.log(max(score, LEAST_SCORE))


def validation_scores(model: LanguageModel, data: Dataset, seed: int) -> dict[str, float]:
    """Fit a classifier on a trained model's features, and score it on validation text."""
    from models.tasks.classification import classify

    train, valid = model.mean_vectors(data.train), model.mean_vectors(data.valid)
    guesses = classify(train, valid, data, seed).predicted
    labelled = np.flatnonzero(np.diff(data.valid.label_offsets))
    predicted = [guesses[row] for row in labelled]
    return classifier_scores(data.valid.take(labelled), predicted, data.multi_label)


def classifier_scores(
    documents: Documents, predicted: list[list[int]], multi_label: bool
) -> dict[str, float]:
    """Score the predictions for some labelled documents by every metric of classification."""
    labels = np.split(documents.labels, documents.label_offsets[1:-1])
    columns = document_scores(labels, predicted, multi_label)
    return {name: METRICS[name].of(columns, documents.timesteps) for name in columns}
