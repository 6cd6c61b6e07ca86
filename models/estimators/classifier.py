"""A classifier learns labels from texts as they were written. It is told no date.

Inside it is anything with scikit-learn's `fit` and `predict`. With one label a text, those take
and give the labels' names. With several, they take and give a matrix of 0 and 1, [texts, labels].
"""

import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from corpora.dataset import Dataset, Documents, Integers
from corpora.errors import InputError
from models.estimators.spec import EstimatorSpec
from models.recipe import Recipe

RANKED = 5  # guesses for each text, if it has one label

Inputs = list[str] | np.ndarray  # texts, or their vectors [texts, width]
# A fitted classifier as tensors and plain values: its `labels`, whether it is `multi_label`, and
# what its specification keeps of the `estimator`
Saved = Mapping[str, Any]


class ClassifierSpec(EstimatorSpec):
    # Whether `embed` turns each text into a vector once, which every fit then reads in its place.
    embeds: bool = False
    # Whether another seed gives other predictions, or None if that has to be tried.
    is_random: bool | None = None
    # Whether it must get the texts in a random order. That order is the same on every seed.
    needs_shuffling: bool = False
    multi_label_hint: str = ""  # follows an error on texts that have several labels each

    def build(self, recipe: Recipe, multi_label: bool, seed: int, device: str) -> Any:
        """Make something that has `fit` and `predict`."""
        raise NotImplementedError

    def embed(self, recipe: Recipe, texts: list[str], device: str) -> np.ndarray:
        """Give each text's vector [texts, width]. No searched setting may change it."""
        raise NotImplementedError

    def state(self, estimator: Any) -> dict[str, Any]:
        """Give all that a fitted estimator has learnt, as tensors and plain values."""
        raise NotImplementedError

    def restored(self, recipe: Recipe, saved: Saved, device: str) -> Any:
        """Make something that predicts as the estimator of a saved classifier did."""
        raise NotImplementedError

    def holds_text(self, recipe: Recipe, state: Mapping[str, Any], texts: list[str]) -> bool:
        """Say whether the texts that it was fitted on could be read back from a `state`."""
        return False

    def export(self, recipe: Recipe, saved: Saved, folder: Path) -> str:
        """Write a saved classifier for other libraries, and name its form for the model card."""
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
        self._spec, self.multi_label = spec, data.multi_label
        self.labels: Integers = np.unique(documents.labels)
        self.names = [data.label_names[label] for label in self.labels]
        self.estimator: Any = None  # unless there is more than one label to choose from
        if len(self.labels) < 2:
            return
        if spec.needs_shuffling:
            order = np.random.default_rng(0).permutation(len(documents))
            inputs, documents = [inputs[row] for row in order], documents.take(order)
        columns = np.searchsorted(self.labels, documents.labels)
        targets = np.array(self.names)[columns]
        if self.multi_label:
            targets = np.zeros((len(documents), len(self.labels)), dtype=np.int8)
            rows = np.repeat(np.arange(len(documents)), np.diff(documents.label_offsets))
            targets[rows, columns] = 1
        for seed_globally in (random.seed, np.random.seed, torch.manual_seed):
            seed_globally(seed)
        with self._blamed("could not be made"):
            self.estimator = spec.build(recipe, self.multi_label, seed, device)
        with self._blamed("failed in fit", spec.multi_label_hint if self.multi_label else ""):
            self.estimator.fit(inputs, targets)

    def state_dict(self) -> Saved:
        """Give the fitted classifier as tensors and plain values."""
        # With one label a text, an estimator puts the labels' names in order itself.
        labels = self.names if self.multi_label else sorted(self.names)
        with self._blamed("could not be saved"):
            state = None if self.estimator is None else self._spec.state(self.estimator)
        return {"labels": labels, "multi_label": self.multi_label, "estimator": state}

    @classmethod
    def from_state_dict(
        cls, spec: ClassifierSpec, recipe: Recipe, saved: Saved, device: str
    ) -> Self:
        """Restore a fitted classifier. It numbers its labels from 0, in the order of `names`."""
        classifier = cls.__new__(cls)
        classifier._spec, classifier.multi_label = spec, saved["multi_label"]
        classifier.names, classifier.labels = saved["labels"], np.arange(len(saved["labels"]))
        with classifier._blamed("could not be opened"):
            classifier.estimator = saved["estimator"] and spec.restored(recipe, saved, device)
        return classifier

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
        shape = (len(inputs), len(self.labels)) if self.multi_label else (len(inputs),)
        if answer.shape != shape:
            wanted = "a row of 0 and 1, with a column for each label," if shape[1:] else "one label"
            raise self._nonsense(
                f"must predict {wanted} for each text. For {len(inputs):,} texts it gave "
                + (f"an array of shape {answer.shape}" if answer.ndim else f"{answer.item()!r:.60}")
            )
        chosen = self._sets(answer, scores) if self.multi_label else self._rankings(answer, scores)
        return [self.labels[row].tolist() for row in chosen]

    def _scores(self, inputs: Inputs) -> np.ndarray | None:
        """Give how much each label suits each text [texts, labels], if the classifier can say."""
        classes = [str(name) for name in getattr(self.estimator, "classes_", ())]
        if not self.multi_label and sorted(classes) != sorted(self.names):
            return None
        for method in ("decision_function", "predict_proba"):
            if hasattr(self.estimator, method):
                scores = np.asarray(getattr(self.estimator, method)(inputs))
                if scores.shape != (len(inputs), len(self.labels)):
                    return None
                if self.multi_label:
                    return scores
                return scores[:, [classes.index(name) for name in self.names]]
        return None

    def _rankings(self, answer: np.ndarray, scores: np.ndarray | None) -> Sequence[Integers]:
        """Put what `predict` chose first, whatever the scores say."""
        column_of = {name: column for column, name in enumerate(self.names)}
        firsts = np.array([column_of.get(str(name), -1) for name in answer.tolist()])
        if (firsts < 0).any():
            raise self._nonsense(
                f"predicted {answer.tolist()[firsts.argmin()]!r:.60}, which is none of the labels "
                f"that it was fitted on, such as {self.names[0]!r:.60}"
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
