"""A user's own classifier is named `package:factory`, after the function that makes it.

The factory's keyword arguments are its recipe, and its attribute `space` says which to search.
"""

import inspect
import pickle
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from corpora.errors import InputError
from models.estimators.classifier import ClassifierSpec, Saved
from models.estimators.linear import write_config
from models.estimators.spec import Searched
from models.recipe import Recipe

# A pickle is searched for so many of the texts that it was fitted on. They are the longest, since
# a vocabulary may well hold the whole of a short one.
_SOUGHT_TEXTS, _FEWEST_WORDS = 32, 4


class PickledClassifier(ClassifierSpec):
    """This saves and opens a user's classifier, of whose parts we know nothing, as a pickle."""

    def __init__(self, name: str) -> None:
        self.name = self.title = name

    def state(self, estimator: Any) -> dict[str, Any]:
        return {"pickle": torch.tensor(np.frombuffer(pickle.dumps(estimator), np.uint8))}

    def restored(self, recipe: Recipe, saved: Saved, device: str) -> Any:
        return pickle.loads(saved["estimator"]["pickle"].numpy().tobytes())

    def holds_text(self, recipe: Recipe, state: Mapping[str, Any], texts: list[str]) -> bool:
        pickled = state["pickle"].numpy().tobytes()
        longest = sorted(texts, key=len)[-_SOUGHT_TEXTS:]
        sought = [text for text in longest if len(text.split()) >= _FEWEST_WORDS]
        # NumPy keeps an array of strings in UTF-32.
        return any(
            form.encode(encoding) in pickled
            for text in sought
            for form in {text, text.lower()}
            for encoding in ("utf-8", "utf-32-le")
        )

    def export(self, recipe: Recipe, saved: Saved, folder: Path) -> str:
        (folder / "classifier.pkl").write_bytes(saved["estimator"]["pickle"].numpy().tobytes())
        write_config(saved, {}, folder)
        return "pickle"


class OwnClassifier(PickledClassifier):
    multi_label_hint = (
        "These texts have several labels each, so it is fitted on a matrix of 0 and 1. If it "
        "takes one label a text, put its last step inside scikit-learn's OneVsRestClassifier."
    )

    def __init__(self, name: str) -> None:
        super().__init__(name)
        try:
            self._factory = pkgutil.resolve_name(name)
        except (Exception, SystemExit) as error:  # the user's code may raise anything
            raise InputError(
                f"{name} could not be loaded: {type(error).__name__}: {error}"
            ) from None
        if not callable(self._factory):
            raise InputError(f"{name} must be a function that returns a new, unfitted classifier.")

    def recipe(self) -> dict[str, Any]:
        defaults = {
            name: parameter.default
            for name, parameter in inspect.signature(self._factory).parameters.items()
        }
        return {
            key: value for key, value in defaults.items() if type(value) in (bool, int, float, str)
        }

    def space(self) -> Mapping[str, Searched]:
        space = getattr(self._factory, "space", {})
        if not isinstance(space, Mapping):
            raise InputError(f"{self.name}.space must be a dict, by the names of its arguments.")
        if unknown := [key for key in space if key not in self.recipe()]:
            raise InputError(
                f"{self.name}.space has the key {unknown[0]!r}, so the function needs an argument "
                "of that name, whose default is a number, a string, True or False."
            )
        return space

    def build(self, recipe: Recipe, multi_label: bool, seed: int, device: str) -> Any:
        made = self._factory(**recipe)
        if not all(callable(getattr(made, method, None)) for method in ("fit", "predict")):
            raise InputError(
                f"{self.name} must return something with the methods fit and predict, such as a "
                f"scikit-learn pipeline, and returned {made!r:.60}."
            )
        return made
