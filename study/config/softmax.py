"""These functions say which models may be given the adaptive softmax to save time."""

from collections.abc import Iterable

from models.toolbox.composition import CONDITIONINGS
from study.config.names import BASE, EVERY_MODEL
from study.config.schema import Config
from study.records import ModelName


def given_head(name: str, config: Config) -> dict[str, str]:
    """Give what the study's `softmax` adds to a model's recipe."""
    free = not _has_own_head(name, config) and not _is_chosen(config, (EVERY_MODEL, name))
    return {"head": config.softmax} if free and config.softmax != "tied" else {}


def has_free_heads(config: Config) -> bool:
    """Say whether all models can be given one output layer without becoming other models."""
    return not _is_chosen(config, {*config.recipe, *config.space}) and not with_own_heads(config)


def with_own_heads(config: Config) -> list[str]:
    """List the published systems and the user's own models, which their output layer defines."""
    parents = (ModelName(name).parent for name in config.models)
    return [name for name in parents if _has_own_head(name, config)]


def _has_own_head(name: str, config: Config) -> bool:
    plain = [spec.name for spec in CONDITIONINGS.values()]
    return config.recipe.get(name, {}).get(BASE, name) not in plain


def _is_chosen(config: Config, owners: Iterable[str]) -> bool:
    tables = (kind.get(owner, {}) for owner in owners for kind in (config.recipe, config.space))
    return any({"head", "output_ratio"} & table.keys() for table in tables)
