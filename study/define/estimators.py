"""This module defines a study's estimators: the n-gram model and the classifiers.

They take no part of the network's size, nor of `[recipe.all]` and `[space.all]`.
"""

from collections.abc import Mapping

import numpy as np
from pydantic import TypeAdapter, ValidationError

from corpora.dataset import Dataset, Documents
from corpora.errors import InputError
from models.estimators.classifier import ClassifierSpec, TextClassifier
from models.estimators.spec import EstimatorSpec, Searched
from study.define.configuration import unknown_key
from study.define.models import CUTOFF, chosen_values, find_estimator
from study.define.searches import Given, bounds_like, value_like
from study.metrics import main_score
from study.search.objectives import SCORES
from study.search.space import extreme_recipes
from study.store.definition import Config, GivenBounds, ModelEntry, Recipe, Search

TRIED_TEXTS, COMPARED_TEXTS = 2_000, 500


def estimator_search(name: str, entry: ModelEntry, config: Config, data: Dataset) -> Search:
    """Define an estimator's search. A value that the user fixes is searched only with a range."""
    base, fixed = entry.base or name, chosen_values(config.recipe, name)
    if entry.pretrained:
        fixed.pop(CUTOFF, None)
        if revision := entry.pretrained.revision:  # a new setting shares the others' vectors
            fixed["revision"] = revision
    spec = find_estimator(base, entry.kind, fixed)
    recipe = spec.recipe()
    ranges = {key: given for key, given in _declared(name, spec).items() if key not in fixed}
    for key, bounds in config.space.get(name, {}).items():
        ranges[key] = Given(f"space.{name}.{key}", bounds)
    for table, keys in (("recipe", fixed), ("space", ranges)):
        if unknown := [key for key in keys if key not in recipe]:
            raise InputError(unknown_key(f"{table}.{name}", unknown[0], sorted(recipe)))
    for key, value in fixed.items():
        recipe[key] = value_like(recipe[key], f"recipe.{name}.{key}", value)
    space = {key: bounds_like(recipe[key], given) for key, given in ranges.items()}
    recipe |= {key: bounds.nearest(recipe[key]) for key, bounds in space.items()}
    search = Search(recipe=recipe, space=space, objective=_objective(entry, config, data))
    for extreme in extreme_recipes(search):
        spec.check(extreme)
    return search


def _declared(name: str, spec: EstimatorSpec) -> dict[str, Given]:
    def checked(key: str, searched: Searched) -> Given:
        place = f"{name}.space[{key!r}]"
        try:
            return Given(place, TypeAdapter(GivenBounds).validate_python(searched))
        except ValidationError:
            raise InputError(
                f'{place} must be a list of choices, or a range such as {{"low": 0.1, "high": 10, '
                '"log": True}'
            ) from None

    return {key: checked(key, searched) for key, searched in spec.space().items()}


def _objective(entry: ModelEntry, config: Config, data: Dataset) -> str:
    """Take the study's objective if it suits the estimator, and else the usual one of its kind."""
    objective = config.search.objective
    if (objective in SCORES) == entry.is_classifier:
        return objective
    if not entry.is_classifier:
        return "micro_ppl"
    return main_score(data.multi_label)


def tried(
    name: str, entry: ModelEntry, recipe: Recipe, datasets: Mapping[str, Dataset]
) -> ModelEntry:
    """Try a classifier of the user's, and record whether it needs several seeds.

    So one that raises, or returns nonsense, is refused before the study begins.
    """
    spec = find_estimator(entry.base or name, entry.kind, recipe)
    assert isinstance(spec, ClassifierSpec)
    if spec.is_random is not None:
        return entry
    data = next(data for data in datasets.values() if len(data.train.labels))
    assert data.written is not None
    train = data.written.one_each(data.train)
    order = np.random.default_rng(0).permutation(len(train))
    sample = train.take(order[:TRIED_TEXTS])
    try:
        first = _predictions(spec, recipe, data, sample, seed=0)
    except InputError:
        if len(sample) == len(train):
            raise
        # It may need more text than the sample has, as one that keeps the best 5,000 words does.
        first = _predictions(spec, recipe, data, sample := train, seed=0)
    return entry.replace(is_random=first != _predictions(spec, recipe, data, sample, seed=1))


def _predictions(
    spec: ClassifierSpec, recipe: Recipe, data: Dataset, train: Documents, seed: int
) -> list[list[int]]:
    written = data.written
    assert written is not None
    classifier = TextClassifier(spec, recipe, data, written.texts_of(train), train, seed)
    valid = data.without_test().valid.labelled()
    numbers = written.numbers_of(valid if len(valid) else train)
    return classifier.predict(written.texts(numbers[:COMPARED_TEXTS]))
