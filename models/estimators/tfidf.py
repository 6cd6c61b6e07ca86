"""This is the bag-of-words classifier: TF-IDF, then a linear model of each label."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch

from models.estimators.classifier import ClassifierSpec, Saved
from models.estimators.linear import Linear, linear_state, write_linear
from models.estimators.spec import Searched
from models.recipe import COUNT, POSITIVE, SWITCH, Recipe

# Scripts that are written without spaces give one word for each character.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+|[^\w\s]"


class Tfidf(ClassifierSpec):
    name, title = "tfidf", "TF-IDF"
    is_random, needs_shuffling = False, True
    rules: ClassVar = {"learning_rate": POSITIVE, "epochs": COUNT, "bigrams": SWITCH}

    def recipe(self) -> dict[str, Any]:
        return {"learning_rate": 0.05, "epochs": 5, "bigrams": False}

    def space(self) -> Mapping[str, Searched]:
        return {"learning_rate": {"low": 0.005, "high": 0.5, "log": True}}

    def build(self, recipe: Recipe, multi_label: bool, seed: int, device: str) -> Any:
        # These take a second to import, which a study without labels should not wait for.
        from sklearn.linear_model import SGDClassifier
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.pipeline import make_pipeline

        vectoriser = _vectoriser(_options(recipe))
        # Reading the texts in one order keeps the time linear. A solver that jumps among them
        # takes three times as long for each, once they outgrow the processor's cache.
        machine = SGDClassifier(
            "modified_huber",
            alpha=1e-6,
            learning_rate="constant",
            eta0=recipe["learning_rate"],
            max_iter=recipe["epochs"],
            tol=None,
            shuffle=False,
        )
        return make_pipeline(vectoriser, OneVsRestClassifier(machine) if multi_label else machine)

    def state(self, estimator: Any) -> dict[str, Any]:
        vectoriser, machine = estimator
        options = vectoriser.get_params()
        return {
            # They are kept, so that it reads as it did whatever a later release's rules are.
            "options": {key: options[key] for key in _options(self.recipe())},
            "terms": vectoriser.get_feature_names_out().tolist(),
            "idf": torch.tensor(vectoriser.idf_),
            **linear_state(machine, len(vectoriser.idf_)),
        }

    def restored(self, recipe: Recipe, saved: Saved, device: str) -> Any:
        state = saved["estimator"]
        vectoriser = _vectoriser(state["options"], state["terms"])
        vectoriser.idf_ = state["idf"].numpy()
        return Linear(saved, vectoriser.transform)

    def holds_text(self, recipe: Recipe, state: Mapping[str, Any], texts: list[str]) -> bool:
        return recipe["bigrams"]  # every pair of words in a row is enough to piece texts together

    def export(self, recipe: Recipe, saved: Saved, folder: Path) -> str:
        state = saved["estimator"]
        write_linear(saved, {"vectorizer": state["options"]}, folder)
        (folder / "vocabulary.json").write_text(json.dumps(state["terms"], indent=0) + "\n")
        return "tfidf"


def _options(recipe: Recipe) -> dict[str, Any]:
    lengths = (1, 2 if recipe["bigrams"] else 1)
    return {"token_pattern": _WORD, "ngram_range": lengths, "sublinear_tf": True}


def _vectoriser(options: Mapping[str, Any], terms: list[str] | None = None) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    lengths = tuple(options["ngram_range"])  # which JSON makes a list
    return TfidfVectorizer(**{**options, "ngram_range": lengths}, vocabulary=terms)
