"""This predicts documents' labels from frozen features, with L2 chosen on validation documents.

Every classifier is also told the date, and all in the same way. Otherwise a model that knows the
date would win wherever labels come and go, however poor its word vectors were.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from corpora.dataset import Dataset, Documents, Integers
from corpora.errors import InputError
from models.estimators.classifier import RANKED
from models.tasks.logistic import LogisticRegression

MOST_DATE_STEPS = 32
L2_PATH = (1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)
PATH_TOLERANCE = 3e-4  # enough to compare values of L2; only the chosen one is solved exactly

Features = Tensor | np.ndarray  # [documents, width]


@dataclass(frozen=True)
class Predictions:
    """This holds label indices for each validation document, and then each test document.

    With single labels, the best `RANKED`, best first. With several, the predicted set.
    """

    predicted: list[list[int]]
    details: dict[str, Any]


def labelled_training_rows(data: Dataset) -> Integers:
    rows = np.flatnonzero(np.diff(data.train.label_offsets))
    if not len(rows):
        raise InputError("No training document has a label, so there is nothing to classify.")
    return rows


def classify(
    train_features: Features,
    held_out_features: Features,
    data: Dataset,
    seed: int,
    valid_features: Features | None = None,
) -> Predictions:
    """Fit a linear classifier on the labelled training documents and label the held-out ones.

    A -F variant passes its parent's `train_features` and `valid_features`, and so gets its
    parent's classifier.
    """
    if valid_features is None:
        valid_features = held_out_features[: len(data.valid)]
    classifier = Classifier(train_features, valid_features, data, seed)
    timesteps = np.concatenate([data.valid.timesteps, data.test.timesteps])
    return Predictions(classifier.predict(held_out_features, timesteps), classifier.details)


def date_steps(timesteps: Integers) -> list[int]:
    """Choose the timesteps at which a date feature turns from 0 to 1.

    Under the L2 penalty such steps let a label's share follow the training periods smoothly, and
    the future keeps the last period's.
    """
    later = np.unique(timesteps)[1:]
    count = min(len(later), MOST_DATE_STEPS)
    return sorted(later[np.linspace(len(later) - 1, 0, count).round().astype(int)].tolist())


class Classifier:
    """This is logistic regression from features to the labels that training documents have.

    `seed` draws the training documents that stand in if no validation document has such a label.
    """

    def __init__(
        self,
        train_features: Features,
        valid_features: Features,
        data: Dataset,
        seed: int,
        adds_dates: bool = True,
    ) -> None:
        rows, self.labels = labelled_training_rows(data), np.unique(data.train.labels)
        labelled = data.train.take(rows)
        self._steps = date_steps(labelled.timesteps) if adds_dates else []
        train_inputs = self._inputs(train_features[rows], labelled.timesteps)
        train = train_inputs, _targets(labelled, self.labels)
        valid = (
            self._inputs(valid_features, data.valid.timesteps),
            _targets(data.valid, self.labels),
        )
        usable = valid[1].sum(1) > 0
        if usable.any():
            checked = valid[0][usable], valid[1][usable]
            chosen, losses = _follow_path(train, checked, data.multi_label)
            self._fitted = chosen.fit(chosen.l2)
        else:
            order = np.random.default_rng(seed).permutation(len(rows))
            aside, kept = order[: 1 + len(order) // 10], order[len(order) // 10 :]
            fitted, checked = ((train[0][part], train[1][part]) for part in (kept, aside))
            chosen, losses = _follow_path(fitted, checked, data.multi_label)
            self._fitted = LogisticRegression(*train, data.multi_label).fit(chosen.l2)
        self.details = {
            "l2": chosen.l2,
            "l2_chosen_on": "validation" if usable.any() else "training",
            "date_steps": self._steps,
            "converged": self._fitted.converged,
            "valid_loss": losses[chosen.l2],
            "tried": [{"l2": l2, "valid_loss": loss} for l2, loss in losses.items()],
        }

    def _inputs(self, features: Features, timesteps: Integers) -> Tensor:
        dates = np.asarray(timesteps)[:, None] >= np.array(self._steps)  # [documents, steps]
        return torch.cat([_tensor(features), _tensor(dates)], dim=1)

    def state_dict(self) -> dict[str, Any]:
        """Give the fitted classifier as tensors and plain values."""
        fitted = self._fitted.state_dict()
        return {"labels": self.labels.tolist(), "date_steps": self._steps, "fitted": fitted}

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> Self:
        """Restore a fitted classifier, without its `details`."""
        classifier = cls.__new__(cls)
        classifier.labels, classifier._steps = np.array(state["labels"]), state["date_steps"]
        classifier._fitted = LogisticRegression.from_state_dict(state["fitted"])
        return classifier

    def predict(self, features: Features, timesteps: Integers) -> list[list[int]]:
        """Give each document's labels, as `Predictions` holds them."""
        choose = _label_sets if self._fitted.multi_label else _rankings
        blocks = self._fitted.logits(self._inputs(features, timesteps))
        return [self.labels[row].tolist() for logits in blocks for row in choose(logits)]

    def probabilities(self, features: Features, timesteps: Integers) -> Tensor:
        """Give each document's probability of each of `labels`."""
        logits = torch.cat(list(self._fitted.logits(self._inputs(features, timesteps))))
        return logits.sigmoid() if self._fitted.multi_label else logits.softmax(1)


def _follow_path(
    train: tuple[Tensor, csr_array], valid: tuple[Tensor, csr_array], multi_label: bool
) -> tuple[LogisticRegression, dict[float, float]]:
    """Weaken L2, each fit starting from the last, until the validation loss stops falling."""
    best = LogisticRegression(*train, multi_label)
    losses: dict[float, float] = {}
    for l2 in L2_PATH:
        candidate = best.fit(l2, PATH_TOLERANCE)
        losses[l2] = candidate.loss(*valid)
        if losses[l2] >= losses.get(best.l2, np.inf):
            break
        best = candidate
    return best, losses


def _tensor(features: Features) -> Tensor:
    return torch.as_tensor(features).detach().to("cpu", torch.float32)


def _targets(documents: Documents, known: Integers) -> csr_array:
    rows = np.repeat(np.arange(len(documents)), np.diff(documents.label_offsets))
    seen = np.isin(documents.labels, known)
    places = rows[seen], np.searchsorted(known, documents.labels[seen])
    return csr_array((seen[seen], places), shape=(len(documents), len(known)))


def _rankings(logits: Tensor) -> list[np.ndarray]:
    return list(logits.topk(min(RANKED, logits.shape[1])).indices.numpy())


def _label_sets(logits: Tensor) -> list[np.ndarray]:
    """Choose the labels above probability 0.5, or else the likeliest one."""
    chosen = (logits > 0).scatter_(1, logits.argmax(1, keepdim=True), True)
    return list(chosen.numpy())
