"""This module finds a classifier by its name."""

from corpora.errors import InputError
from models.estimators.classifier import ClassifierSpec
from models.estimators.encoder import Encoder
from models.estimators.own import OwnClassifier
from models.estimators.tfidf import Tfidf
from models.recipe import Recipe

CLASSIFIERS: dict[str, ClassifierSpec] = {"tfidf": Tfidf(), "encoder": Encoder()}


def find_classifier(name: str, recipe: Recipe | None = None) -> ClassifierSpec:
    """Find a built-in classifier or a user's `package:factory`, as `recipe` makes it."""
    if ":" in name:
        return OwnClassifier(name)
    if name not in CLASSIFIERS:
        raise InputError(
            f"There is no classifier {name!r}. Choose from: {', '.join(CLASSIFIERS)}; "
            "or name your own as package:factory."
        )
    return CLASSIFIERS[name].given(recipe or {})
