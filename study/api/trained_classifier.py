"""This module puts a study's classifier to use on new text. `study.api` hands these out.

A study keeps only what its tested classifiers predicted, so one of those is fitted again here.
"""

import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from corpora.dataset import Documents, Written
from corpora.errors import InputError
from corpora.splits.staleness import all_text
from models.estimators.classifier import ClassifierSpec, Inputs, Saved, TextClassifier
from models.estimators.own import PickledClassifier
from models.estimators.registry import find_classifier
from models.pretrained.encoding import TextEncoder
from study.api.model_file import refusal_of_text, write_model
from study.api.origin import warn_of_changed_code
from study.api.scoring_model import many
from study.plan.study import Study
from study.runs.payloads import load_tensors, load_vectors
from study.store.ids import EXPORT, VECTORS
from study.store.runs import Run

Content = Mapping[str, Any]  # of a saved classifier


class TrainedClassifier:
    """This is a classifier from `Study.model`. It reads texts as they are written, and no dates."""

    def __init__(
        self, fitted: TextClassifier, about: Content, content: Callable[[], Content], device: str
    ) -> None:
        """`content` is called only on saving, since a user's classifier may not allow that."""
        self._fitted, self._about, self._content, self._device = fitted, about, content, device

    @classmethod
    def _of_final(cls, study: Study, final: Run, device: torch.device) -> Self:
        fitted = _fitted_again(study, final, device)
        content = partial(classifier_content, study, final, fitted)
        return cls(fitted, _about(study, final), content, str(device))

    @classmethod
    def _from_plain(cls, content: Content, device: torch.device, allow_pickle: bool) -> Self:
        spec, recipe = saved_spec(content), content["recipe"]
        if isinstance(spec, PickledClassifier) and not allow_pickle:
            raise InputError(
                f"The classifier {spec.name!r} is saved as a pickle, which can run any code as it "
                "is opened. If you trust whoever made it, pass allow_pickle=True."
            )
        fitted = TextClassifier.from_state_dict(spec, recipe, content["fitted"], str(device))
        return cls(fitted, content, lambda: content, str(device))

    @property
    def labels(self) -> list[str]:
        """List the labels that it can predict, which are those that it has been shown."""
        return sorted(self._fitted.names)

    @property
    def learnt_until(self) -> str:
        """Name the last period that the classifier has learnt from."""
        return self._about["learnt_until"]

    def predict(self, texts: str | Iterable[str]) -> list[str] | list[list[str]]:
        """Give each text's label or, if the corpus's texts have several, a list of its labels."""
        inputs: Inputs = (listed := many(texts))
        if not all(isinstance(text, str) for text in listed):
            raise InputError("The texts must be a list of strings.")
        if self._encoder:
            inputs = self._encoder.embed(listed)
        fitted = self._fitted
        name_of = dict(zip(fitted.labels.tolist(), fitted.names, strict=True))
        rows = [[name_of[label] for label in row] for row in fitted.predict(inputs)]
        return rows if fitted.multi_label else [best for best, *_ in rows]

    @cached_property
    def _encoder(self) -> TextEncoder | None:
        """Load, once, the frozen encoder whose vectors the classifier reads, if it has one."""
        embeds = saved_spec(self._about).embeds
        return TextEncoder(self._about["recipe"], self._device) if embeds else None

    def save(self, path: str | os.PathLike[str], *, with_text: bool = False) -> None:
        """Write the classifier to one file that `load_model` opens without the study.

        One from which its training text could be read back is saved only `with_text`.
        """
        write_model(Path(path).expanduser(), permitted(self._content(), with_text))


def saved_spec(about: Content) -> ClassifierSpec:
    """Find a saved classifier's specification, without importing any code of the user's."""
    base = about["base"]
    return PickledClassifier(base) if ":" in base else find_classifier(base, about["recipe"])


def permitted(content: Content, with_text: bool) -> Content:
    """Refuse to save a classifier that holds text, unless the user has asked for that."""
    if content["holds_text"] and not with_text:
        raise refusal_of_text(f"Its training text could be read back from {content['name']}")
    return content


def classifier_content(study: Study, run: Run, fitted: TextClassifier | None = None) -> Content:
    """Give what is saved of the classifier of a final or an export. No pickle is opened for it."""
    if run.id.stage == EXPORT:
        state: Saved = load_tensors(run.read("weights.pt"))
    else:
        state = (fitted or _fitted_again(study, run, torch.device("cpu"))).state_dict()
    about, (written, train) = _about(study, run), _training_text(study, run)
    texts, estimator = written.texts_of(train), state["estimator"]
    holds_text = bool(estimator) and saved_spec(about).holds_text(about["recipe"], estimator, texts)
    return {"kind": "classifier", **about, "holds_text": holds_text, "fitted": state}


def _about(study: Study, run: Run) -> Content:
    last = int(_training_text(study, run)[1].timesteps.max())
    return {
        "name": run.id.model,
        "base": str(study.definition.base_model(run.id.model)),
        "recipe": run.record["recipe"],
        "learnt_until": study.corpus["timeline"][last]["label"],
    }


def _training_text(study: Study, run: Run) -> tuple[Written, Documents]:
    data = study.dataset(run.id.setting)
    assert data.written is not None
    documents = all_text(data) if run.id.stage == EXPORT else data.train
    return data.written, data.written.one_each(documents)


def _fitted_again(study: Study, final: Run, device: torch.device) -> TextClassifier:
    """Fit a final's classifier on the same inputs, with the same recipe and seed."""
    model, recipe, seed = final.id.model, final.record["recipe"], final.record["random_seed"]
    spec = find_classifier(base := study.definition.base_model(model), recipe)
    warn_of_changed_code(model, base, study.models[model].code)
    written, train = _training_text(study, final)
    inputs: Inputs = written.texts(numbers := written.numbers_of(train))
    for run in study.runs:
        if (run.id.stage, run.id.model) == ("embedding", model):
            inputs = load_vectors(run.read(VECTORS), numbers)
    data = study.dataset(final.id.setting)
    with _own_random_numbers(seed):
        return TextClassifier(spec, recipe, data, inputs, train, seed, str(device))


@contextmanager
def _own_random_numbers(seed: int) -> Iterator[None]:
    """Seed torch as a run does, and leave the caller's global generators as they were."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
