"""An objective is the validation metric by which a search ranks its complete trials."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from corpora.errors import InputError

if TYPE_CHECKING:
    from corpora.dataset import Dataset
    from models.language_model import LanguageModel

PERPLEXITIES = ("micro_ppl", "macro_ppl", "micro_ppl_known", "macro_ppl_known")
RANKINGS = ("top1", "top3", "top5")
OBJECTIVES = (*PERPLEXITIES, *RANKINGS, "precision", "recall", "f1")
LEAST_SCORE = 1e-3  # so that a classifier that gets nothing right has a finite loss


def check_objective(name: str, setting: str, data: Dataset) -> None:
    """Refuse an objective that a setting's validation text cannot give."""
    if name in PERPLEXITIES:
        return
    if not (len(data.train.labels) and len(data.valid.labels)):
        raise InputError(
            f"search.objective {name} needs labels on training and validation documents, "
            f"and the {setting} setting has none on one of them"
        )
    if name in RANKINGS and data.multi_label:
        raise InputError(f"search.objective {name} needs one label a document: use f1")


def objective_score(name: str, model: LanguageModel, data: Dataset, seed: int) -> float:
    """Measure a trained model on validation text, as the report does on test text."""
    if name in PERPLEXITIES:
        return _perplexity(name, model, data)
    return _classification_score(name, model, data.without_test(), seed)


def as_loss(name: str, score: float) -> float:
    """Put a score on a log scale on which lower is better, as the validation loss is."""
    return math.log(score) if name in PERPLEXITIES else -math.log(max(score, LEAST_SCORE))


def _perplexity(name: str, model: LanguageModel, data: Dataset) -> float:
    from models.scoring import score

    scores, prefix = score(model, data.valid), "known_" * name.endswith("known")
    groups = data.valid.timesteps * name.startswith("macro")
    losses, tokens = (np.bincount(groups, scores[prefix + key]) for key in ("loss", "tokens"))
    return float(np.exp(losses[tokens > 0] / tokens[tokens > 0]).mean())


def _classification_score(name: str, model: LanguageModel, data: Dataset, seed: int) -> float:
    from models.tasks.classification import classify

    guesses = classify(model.features(data.train), model.features(data.valid), data, seed).predicted
    if not data.multi_label:  # the guesses are a ranking
        guesses = [ranking[: int(name[-1]) if name in RANKINGS else 1] for ranking in guesses]
    labels = np.split(data.valid.labels, data.valid.label_offsets[1:-1])
    counts = [
        (np.isin(guessed, wanted).sum(), len(guessed), len(wanted))
        for guessed, wanted in zip(guesses, labels, strict=True)
        if len(wanted)
    ]
    right, given, wanted = np.transpose(counts)
    out_of = {"precision": given, "f1": (given + wanted) / 2}.get(name, wanted)
    return float(np.mean(right / out_of))
