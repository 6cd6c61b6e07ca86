"""A run is named by what determines it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from study.folder.files import FolderError

STAGES = ("search", "finals", "recursive", "classification", "generation", "probes")
SETTINGS = ("prediction", "modeling", "static")
FLOORS = ("majority", "timestep")
CORPUS = "corpus"  # stands where a model would, in a probe of the text itself
RECURSIVE = "recursive"  # the update method of the -F models
UNDECIDED = -1  # stands for the winner of a search that is still going

_PATTERN = re.compile(r"([a-z]+)/([a-z]+)/([^/]+)/(?:all|(?:trial(\d+))?-?(?:seed(\d+))?)")


class ModelName(str):
    """This names a trained model (`lstm`) or an updated one (`lstm-f`, `lstm+cache`).

    It is a string because files and tables hold it as one. Only this class knows its spelling.
    """

    @property
    def parent(self) -> "ModelName":
        """Name the trained model behind an updated one. A trained model is its own parent."""
        return ModelName(self.partition("+")[0] if "+" in self else self.removesuffix("-f"))

    @property
    def update(self) -> str | None:
        """Name the update method (`recursive`, `cache` or `dynamic`), if there is one."""
        if "+" in self:
            return self.partition("+")[2]
        return RECURSIVE if self.endswith("-f") else None

    def updated_by(self, method: str) -> "ModelName":
        """Name the model that an update method makes of this one."""
        return ModelName(f"{self}-f" if method == RECURSIVE else f"{self}+{method}")


def parent_model(model: str) -> str:
    """The trained model behind `lstm-f` or `lstm+cache`; any other model is its own."""
    return model.partition("+")[0] if "+" in model else model.removesuffix("-f")


def variant_kind(model: str) -> str | None:
    """The `cache` of `lstm+cache`."""
    return model.partition("+")[2] if "+" in model else None


def base_model(study: Mapping[str, Any], model: str) -> str:
    """The built-in model or `package:Class` that one of a study's models is made from."""
    parent = parent_model(model)
    return study["models"][parent].get("base", parent)


def variants_of(study: Mapping[str, Any], model: str) -> list[str]:
    return [f"{model}+{kind}" for kind in study["models"][model].get("variants", [])]


def followers(study: Mapping[str, Any], setting: str, model: str) -> list[str]:
    """What the recursive stage makes of a trained model: its -F and test-time variants."""
    followed = study["models"][model]["adapts"] and setting == "prediction"
    return [f"{model}-f"] * followed + (variants_of(study, model) if setting != "modeling" else [])


class RunId(NamedTuple):
    """Reads `finals/prediction/drlm/trial3-seed0`; that is also its folder under `runs/`.

    Not every file system allows a colon, so `package:Class` is written `package@Class` there.
    """

    stage: str
    setting: str
    model: str
    trial: int | None = None
    seed: int | None = None

    def __str__(self) -> str:
        parts = []
        if self.trial is not None:
            parts.append("winner" if self.trial == UNDECIDED else f"trial{self.trial}")
        if self.seed is not None:
            parts.append(f"seed{self.seed}")
        model = self.model.replace(":", "@")
        return f"{self.stage}/{self.setting}/{model}/{'-'.join(parts) or 'all'}"

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _PATTERN.fullmatch(text)
        if not match or match[1] not in STAGES:
            raise FolderError(
                f"{text!r} is not a run id such as search/prediction/lstm/trial0 "
                "or finals/prediction/lstm/trial0-seed1"
            )
        trial, seed = (None if number is None else int(number) for number in match.groups()[3:])
        return cls(match[1], match[2], match[3].replace("@", ":"), trial, seed)
