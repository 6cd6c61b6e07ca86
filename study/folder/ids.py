"""A run is named by what determines it."""

import re
from typing import NamedTuple, Self

from study.folder.files import FolderError

STAGES = ("search", "finals", "recursive", "classification", "generation")
FLOORS = ("majority", "timestep")
UNDECIDED = -1  # stands for the winner of a search that is still going

_PATTERN = re.compile(r"([a-z]+)/([a-z]+)/([^/]+)/(?:all|(?:trial(\d+))?-?(?:seed(\d+))?)")


def parent_model(model: str) -> str:
    """The model that a recursive (-F) variant starts from; any other model is its own."""
    return model.removesuffix("-f")


class RunId(NamedTuple):
    """Reads `finals/prediction/drlm/trial3-seed0`; that is also its folder under `runs/`."""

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
        return f"{self.stage}/{self.setting}/{self.model}/{'-'.join(parts) or 'all'}"

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _PATTERN.fullmatch(text)
        if not match or match[1] not in STAGES:
            raise FolderError(
                f"{text!r} is not a run id such as search/prediction/lstm/trial0 "
                "or finals/prediction/lstm/trial0-seed1"
            )
        trial, seed = (None if number is None else int(number) for number in match.groups()[3:])
        return cls(match[1], match[2], match[3], trial, seed)
