"""A classifier learns labels from texts as they were written. It is told no date.

Inside it is anything with scikit-learn's `fit` and `predict`. With one label a text, those take
and give the labels' names. With several, they take and give a matrix of 0 and 1, [texts, labels].
"""

import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from scipy import sparse

from corpora.dataset import Dataset, Documents, Integers
from corpora.errors import InputError
from models.estimators.spec import EstimatorSpec
from models.recipe import Recipe

RANKED = 5  # guesses for each text, if it has one label

Inputs = list[str] | np.ndarray  # texts, or their vectors [texts, width]


class ClassifierSpec(EstimatorSpec):
    # Whether `embed` turns each text into a vector once, which every fit then reads in its place.
    embeds: bool = False
    # Whether another seed gives other predictions, or None if that has to be tried.
    is_random: bool | None = None
    multi_label_hint: str = ""  # follows an error on texts that have several labels each

    def build(self, recipe: Recipe, multi_label: bool, seed: int, device: str) -> Any:
        """Make something that has `fit` and `predict`."""
        raise NotImplementedError

    def embed(self, recipe: Recipe, texts: list[str], device: str) -> np.ndarray:
        """Give each text's vector [texts, width]. No searched setting may change it."""
        raise NotImplementedError

    def memory(self, recipe: Recipe, data: Dataset) -> int:
        return 100 * len(data.train.tokens) + 16 * len(data.train) * len(data.label_names)


class TextClassifier:
    """This is a fitted classifier. It predicts only the labels that it has been shown."""

    def __init__(
        self,
        spec: ClassifierSpec,
        recipe: Recipe,
        data: Dataset,
        inputs: Inputs,
        documents: Documents,
        seed: int,
        device: str = "cpu",
    ) -> None:
        """Fit on `inputs`, which are those of `documents`. `data` gives the labels' names."""
        self._spec, self._multi_label = spec, data.multi_label
        self.labels: Integers = np.unique(documents.labels)
        self._names = [data.label_names[label] for label in self.labels]
        self.estimator: Any = None  # unless there is more than one label to choose from
        if len(self.labels) < 2:
            return
        columns = np.searchsorted(self.labels, documents.labels)
        targets = np.array(self._names)[columns]
        if self._multi_label:
            targets = np.zeros((len(documents), len(self.labels)), dtype=np.int8)
            targets[
                np.repeat(np.arange(len(documents)), np.diff(documents.label_offsets)), columns
            ] = 1
        for seed_globally in (random.seed, np.random.seed, torch.manual_seed):
            seed_globally(seed)
        with self._blamed("could not be made"):
            self.estimator = spec.build(recipe, self._multi_label, seed, device)
        with self._blamed("failed in fit", spec.multi_label_hint if self._multi_label else ""):
            self.estimator.fit(inputs, targets)

    @contextmanager
    def _blamed(self, what: str, hint: str = "") -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore"):  # a study fits it dozens of times
                yield
        except (InputError, MemoryError, torch.OutOfMemoryError):
            raise
        except (Exception, SystemExit) as error:  # the user's code may raise anything
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:400].rstrip(".:")
            message = f"The classifier {self._spec.name} {what}: {cause}. {hint}"
            raise InputError(message.strip()) from error

    def _nonsense(self, what: str) -> InputError:
        return InputError(f"The classifier {self._spec.name} {what}.")

    def predict(self, inputs: Inputs) -> list[list[int]]:
        """Give each text's best `RANKED` labels in order or, if texts have several, their set."""
        if self.estimator is None or not len(inputs):
            return [self.labels.tolist()] * len(inputs)
        with self._blamed("failed in predict"):
            answer = self.estimator.predict(inputs)
            answer = np.asarray(answer.toarray() if sparse.issparse(answer) else answer)
            scores = self._scores(inputs)
        shape = (len(inputs), len(self.labels)) if self._multi_label else (len(inputs),)
        if answer.shape != shape:
            wanted = "a row of 0 and 1, with a column for each label," if shape[1:] else "one label"
            raise self._nonsense(
                f"must predict {wanted} for each text. For {len(inputs):,} texts it gave "
                + (f"an array of shape {answer.shape}" if answer.ndim else f"{answer.item()!r:.60}")
            )
        chosen = self._sets(answer, scores) if self._multi_label else self._rankings(answer, scores)
        return [self.labels[row].tolist() for row in chosen]

    def _scores(self, inputs: Inputs) -> np.ndarray | None:
        """Give how much each label suits each text [texts, labels], if the classifier can say."""
        classes = [str(name) for name in getattr(self.estimator, "classes_", ())]
        if not self._multi_label and sorted(classes) != sorted(self._names):
            return None
        for method in ("decision_function", "predict_proba"):
            if hasattr(self.estimator, method):
                scores = np.asarray(getattr(self.estimator, method)(inputs))
                if scores.shape != (len(inputs), len(self.labels)):
                    return None
                if self._multi_label:
                    return scores
                return scores[:, [classes.index(name) for name in self._names]]
        return None

    def _rankings(self, answer: np.ndarray, scores: np.ndarray | None) -> Sequence[Integers]:
        """Put what `predict` chose first, whatever the scores say."""
        column_of = {name: column for column, name in enumerate(self._names)}
        firsts = np.array([column_of.get(str(name), -1) for name in answer.tolist()])
        if (firsts < 0).any():
            raise self._nonsense(
                f"predicted {answer.tolist()[firsts.argmin()]!r:.60}, which is none of the labels "
                f"that it was fitted on, such as {self._names[0]!r:.60}"
            )
        if scores is None:
            return list(firsts[:, None])
        scores = scores.astype(np.float64)
        scores[np.arange(len(firsts)), firsts] = np.inf
        return list(np.argsort(-scores, axis=1, kind="stable")[:, :RANKED])

    def _sets(self, answer: np.ndarray, scores: np.ndarray | None) -> Sequence[np.ndarray]:
        """Every text has a label, so one that is given none gets its likeliest."""
        if not (valid := (answer == 0) | (answer == 1)).all():
            raise self._nonsense(
                f"must predict 0 or 1 for each label, not {answer[~valid].tolist()[0]!r:.60}"
            )
        chosen = answer == 1
        if scores is not None:
            bare = np.flatnonzero(~chosen.any(axis=1))
            chosen[bare, scores[bare].argmax(axis=1)] = True
        return list(chosen)
