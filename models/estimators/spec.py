"""A specification declares an estimator's settings, and what a study must know to run it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from corpora.dataset import Dataset
from models.recipe import Recipe, Rule

# A range such as {"low": 0.1, "high": 10, "log": True}, or a list of choices, as in `[space]`
Searched = Mapping[str, Any] | list[Any]


class EstimatorSpec:
    name: str
    title: str
    # Whether its runs get a share of the hardware of their own, apart from the small models'.
    is_large: bool = False
    # The valid values of its settings.
    rules: ClassVar[Mapping[str, Rule]] = {}

    def given(self, chosen: Recipe) -> Self:
        """Give this estimator as some of its recipe's values make it, if they change its traits."""
        return self

    def recipe(self) -> dict[str, Any]:
        """Give every setting's usual value."""
        raise NotImplementedError

    def space(self) -> Mapping[str, Searched]:
        """Give the values that a search tries. Without any, there is no search."""
        return {}

    def check(self, recipe: Recipe) -> None:
        for key, rule in self.rules.items():
            rule.check(key, recipe.get(key))

    def supplies(self, recipe: Recipe) -> dict[str, list[Path]]:
        """Fetch and check the files that workers need to build it, by a name for their content."""
        return {}

    def check_text(self, recipe: Recipe, data: Dataset) -> None:
        """Raise `InputError`, before a study begins, if it could not read all its text."""

    def memory(self, recipe: Recipe, data: Dataset) -> int:
        """Estimate the peak bytes of fitting, beyond the interpreter and its libraries."""
        raise NotImplementedError
