"""These types name models, searches and runs. A run is named by what determines it."""

import hashlib
import re
from typing import NamedTuple, Self

from corpora.errors import InputError
from corpora.splits.schedule import EVERY_LABEL

STALENESS = "staleness"
SETTINGS = ("prediction", "modeling", "static", STALENESS)
FLOORS = ("majority", "timestep")
NGRAM, TFIDF = "ngram", "tfidf"  # every new study has these, as floors that read the text
VECTORS = "vectors.npy"  # the file in which a frozen encoder's texts are embedded
CORPUS = "corpus"  # stands where a model would, in a probe of the text itself
EVERY_MODEL = "all"  # stands where a model would, in `[recipe.all]` and `[space.all]`
RECURSIVE = "recursive"  # the update method of the -F models
EXPORT = "export"  # the stage that trains a winner on every period
UNDECIDED = -1  # stands for the winner of a search that is still going
# The update policies. `never` is a model as it is, and `retrain` has a stage of its own.
NEVER, RETRAIN, REFIT = "never", "retrain", "refit"  # the last is for classifiers
START = "start"  # the retraining up to the test periods, in which every policy starts from it
TUNED_POLICIES = ("keep-current", "window", "replay", "fine-tune", "bias")  # the slowest first

_PATTERN = re.compile(
    r"([a-z]+)/([a-z]+)/([^/]+)/(?:all|(?:trial(\d+))?-?(?:seed(\d+))?)(?:_([a-z0-9-]+))?"
)


def derive_seed(*parts: object) -> int:
    """Hash plain numbers and strings to a 31-bit seed that is the same on every machine."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4]) >> 1


def interval_table(every: int) -> str:
    """Name the table in which a policy's run stores one interval's results."""
    return f"every{every}"


def cutoff_part(timestep: int) -> str:
    """Name a run by the last timestep of its training text."""
    return f"to{timestep}"


def tested_part(policy: str) -> str:
    """Name the run that follows a policy through the test periods."""
    return f"{policy}-test"


def part_timestep(part: str | None) -> int:
    """Read what `cutoff_part` wrote."""
    return int(str(part).removeprefix("to"))


class LabellingPart(NamedTuple):
    """This names a run that labels so many texts in each period of a split, as `test-200`."""

    split: str  # "valid" or "test"
    labels: int

    def __str__(self) -> str:
        return f"{self.split}-{'all' if self.labels == EVERY_LABEL else self.labels}"

    @classmethod
    def parse(cls, part: str | None) -> Self:
        split, _, labels = str(part).partition("-")
        return cls(split, EVERY_LABEL if labels == "all" else int(labels))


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
        return RECURSIVE if self.variant is None and self.endswith("-f") else self.variant

    @property
    def variant(self) -> str | None:
        """Name the update method after a plus sign. Unlike a -F model, it must be asked for."""
        return self.partition("+")[2] if "+" in self else None

    def updated_by(self, method: str) -> "ModelName":
        """Name the model that an update method makes of this one."""
        return ModelName(f"{self}-f" if method == RECURSIVE else f"{self}+{method}")


class SearchId(NamedTuple):
    """This names the search of one model in one setting, as `prediction/drlm`."""

    setting: str
    model: str

    def __str__(self) -> str:
        return f"{self.setting}/{self.model}"

    def trial(self, number: int) -> "RunId":
        """Name one of the search's trials."""
        return RunId("search", self.setting, self.model, number)


class RunId(NamedTuple):
    """This names a run, as `finals/prediction/drlm/trial3-seed0`, and its folder under `runs/`.

    Not every file system allows a colon, so `package:Class` is written `package@Class` there.
    """

    stage: str
    setting: str
    model: str
    trial: int | None = None
    seed: int | None = None
    part: str | None = None  # a policy or a cut-off, where a stage has several runs a seed

    @property
    def parent(self) -> ModelName:
        """Name the trained model that the run is about."""
        return ModelName(self.model).parent

    @property
    def update(self) -> str | None:
        """Name the update method of the run's model, if it has one."""
        return ModelName(self.model).update

    @property
    def search(self) -> SearchId:
        """Name the search that the run belongs to or descends from."""
        return SearchId(self.setting, self.parent)

    def __str__(self) -> str:
        parts = []
        if self.trial is not None:
            parts.append("winner" if self.trial == UNDECIDED else f"trial{self.trial}")
        if self.seed is not None:
            parts.append(f"seed{self.seed}")
        model = self.model.replace(":", "@")
        name = ("-".join(parts) or "all") + (f"_{self.part}" if self.part else "")
        return f"{self.stage}/{self.setting}/{model}/{name}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read an id as `str` writes it."""
        if match := _PATTERN.fullmatch(text):
            trial, seed = (None if number is None else int(number) for number in match.group(4, 5))
            run_id = cls(match[1], match[2], match[3].replace("@", ":"), trial, seed, match[6])
            if str(run_id) == text.replace(":", "@"):
                return run_id
        raise InputError(
            f"{text!r} is not a run id such as search/prediction/lstm/trial0 "
            "or finals/prediction/lstm/trial0-seed1"
        )
