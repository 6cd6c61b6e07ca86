"""This module finds a model by its name."""

import pkgutil

from corpora.errors import InputError
from models.pretrained.spec import Pretrained
from models.recipe import Recipe
from models.spec import ModelSpec
from models.toolbox.composition import CONDITIONINGS, compose, published_system, transformer
from models.toolbox.published import SYSTEMS

PAPER_MODELS = ("lstm", "dt", "dwe", "drlm-id", "drlm")
DEFAULT_MODELS = (*PAPER_MODELS, "lstm-time")  # the last shows what the bare date gives
MODELS: dict[str, ModelSpec] = {
    **{spec.name: spec for spec in CONDITIONINGS.values()},
    **{name: published_system(name, system) for name, system in SYSTEMS.items()},
    "transformer": transformer(),
}
# These need an optional extra, and files from elsewhere.
OPTIONAL_MODELS: dict[str, ModelSpec] = {"pretrained": Pretrained()}


def find_model(name: str, recipe: Recipe | None = None) -> ModelSpec:
    """Find a built-in model or a user's `package:Class`, with the parts that `recipe` chooses."""
    if ":" in name:
        return compose(_imported(name), recipe or {})
    if name not in (known := MODELS | OPTIONAL_MODELS):
        raise InputError(
            f"There is no model {name!r}. Choose from: {', '.join(known)}, ngram; "
            "or name your own as package:Class."
        )
    return compose(known[name], recipe or {})


def _imported(name: str) -> ModelSpec:
    try:
        found = pkgutil.resolve_name(name)
        spec = found() if isinstance(found, type) and issubclass(found, ModelSpec) else None
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{name} could not be loaded: {type(error).__name__}: {error}") from None
    if spec is None:
        raise InputError(f"{name} is not a subclass of models.spec.ModelSpec.")
    spec.name = name
    return spec
