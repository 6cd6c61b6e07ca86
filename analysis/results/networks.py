"""This module finds a study's Transformers and pretrained models, and pairs them by their time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from study.view import ModelName, Study

TRANSFORMER, PRETRAINED = "transformer", "pretrained"
_NONE = "none"
# A difference in these says nothing beyond what the pairing says.
_NAMING_KEYS = {"base", "backbone", "conditioning", "cutoff", "dates"}


@dataclass(frozen=True)
class Network:
    """A network is a model that is not recurrent, with the way in which time enters it."""

    kind: str  # TRANSFORMER or PRETRAINED
    source: str  # of a pretrained model's weights
    conditioning: str
    recipe: Mapping[str, Any]
    chosen: frozenset[str]  # the keys of its recipe that the user set

    @property
    def models_time(self) -> bool:
        return self.conditioning != _NONE

    @property
    def adaptation(self) -> str:
        return _part(self.recipe, "adaptation")

    def is_like(self, other: "Network | None") -> bool:
        """Say whether another model is built on the same kind of network and the same weights."""
        return other is not None and (self.kind, self.source) == (other.kind, other.source)

    def differences(self, other: "Network") -> list[str]:
        """List the keys, besides the conditioning, in which the user made two recipes differ."""
        keys = (self.chosen | other.chosen) & set(self.recipe) & set(other.recipe)
        return sorted(key for key in keys - _NAMING_KEYS if self.recipe[key] != other.recipe[key])


def _part(recipe: Mapping[str, Any], slot: str) -> str:
    return str(recipe.get(slot, _NONE)).strip().lower().replace("_", "-")


def networks(folder: Study, setting: str) -> dict[str, Network]:
    """Find such models by their recipes, as a name such as `drlm` may stand for a Transformer."""
    found = {}
    for model in folder.definition.of_kind("network"):
        recipe = folder.definition.search(setting, model).recipe
        if winner := folder.winner(setting, model):  # a search may choose parts
            recipe = recipe | winner.record["params"]
        pretraining = folder.models[model].pretrained
        if pretraining or _part(recipe, "backbone") == TRANSFORMER:
            kind, source = (PRETRAINED, pretraining.source) if pretraining else (TRANSFORMER, "")
            chosen = frozenset(folder.config.recipe.get(model, ()))
            found[model] = Network(kind, source, _part(recipe, "conditioning"), recipe, chosen)
    return found


def timeless_counterparts(found: Mapping[str, Network]) -> dict[str, str]:
    """Give each network that models time the most similar one that does not, if there is one."""
    counterparts = {}
    for model, network in found.items():
        gaps = {
            name: len(network.differences(other))
            for name, other in found.items()
            if network.models_time and not other.models_time and network.is_like(other)
        }
        if gaps:
            counterparts[model] = min(gaps, key=gaps.__getitem__)
    return counterparts


def has_calendar(folder: Study) -> bool:
    """Say whether a study's periods are dates, as a cut-off is, and not numbered steps."""
    dated = "static" not in folder.config.settings
    return dated and all(period["start"] for period in folder.corpus["timeline"])


def seen_periods(folder: Study, model: str, periods: Sequence[int]) -> list[int]:
    """List those periods whose text may be in the pretraining of a model or of its parent."""
    entry = folder.models.get(ModelName(model).parent)
    if not entry or not (pretraining := entry.pretrained):
        return []
    if not (cutoff := pretraining.cutoff) or not has_calendar(folder):
        return list(periods)
    starts = [period["start"] or "" for period in folder.corpus["timeline"]]
    shuffled = folder.corpus["shuffle_dates"]  # then any period may hold the oldest text
    return [step for step in periods if starts[0 if shuffled else step] <= cutoff]
