"""This is the bag-of-words classifier: TF-IDF, then a linear support vector machine."""

from collections.abc import Mapping
from typing import Any, ClassVar

from models.estimators.classifier import ClassifierSpec
from models.estimators.spec import Searched
from models.recipe import POSITIVE, SWITCH, Recipe

# Scripts that are written without spaces give one word for each character.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+|[^\w\s]"


class Tfidf(ClassifierSpec):
    name, title = "tfidf", "TF-IDF"
    is_random = False
    rules: ClassVar = {"c": POSITIVE, "bigrams": SWITCH}

    def recipe(self) -> dict[str, Any]:
        return {"c": 0.3, "bigrams": False}

    def space(self) -> Mapping[str, Searched]:
        return {"c": {"low": 0.01, "high": 10, "log": True}}

    def build(self, recipe: Recipe, multi_label: bool, seed: int, device: str) -> Any:
        # These take a second to import, which a study without labels should not wait for.
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import LinearSVC

        lengths = (1, 2 if recipe["bigrams"] else 1)
        vectoriser = TfidfVectorizer(token_pattern=_WORD, ngram_range=lengths, sublinear_tf=True)
        machine = LinearSVC(C=recipe["c"], dual=True, tol=0.1, random_state=0)
        return make_pipeline(vectoriser, OneVsRestClassifier(machine) if multi_label else machine)
