"""These types describe `run.json` and `study.json`. docs/folder.md explains every key."""

from typing import Any, Literal, NotRequired, Required, TypedDict

from corpora.splits.schedule import Schedule
from study.records.ids import RECURSIVE, ModelName


class Check(TypedDict):
    """A check is one validation during training. Its losses are in nats a token."""

    step: int
    epoch: float
    train_loss: float
    valid_loss: float


class FileEntry(TypedDict):
    """This entry lets a reader see whether one of a run's files is intact."""

    bytes: int
    sha256: str


class Record(TypedDict, total=False):
    """A record says what a run did and found. Its stage decides which keys it has."""

    id: str
    state: Required[Literal["complete", "pruned", "diverged", "failed"]]
    error: str
    random_seed: int
    recipe: dict[str, Any]
    params: dict[str, Any]
    parameters: int
    curve: list[Check]
    valid_loss: Any  # a float, or None if the run diverged or failed
    objective_score: float  # of a trial, if the search's objective is not the validation loss
    objective_loss: float  # the same on a log scale, on which lower is better
    choice: dict[str, Any]
    updates: dict[str, list[dict[str, Any]]]  # a policy's, by the name of each interval's table
    classifier: dict[str, Any]
    seconds: float
    scoring_seconds: float
    resumed_at: float
    device: str
    threads: int
    hardware: str
    files: dict[str, FileEntry]


class Pretraining(TypedDict):
    """This entry says where a pretrained model's weights come from."""

    source: str  # a name on the Hugging Face Hub, or a folder
    revision: str
    cutoff: str | None  # the last day that its pretraining text may come from, if that is known


class ModelEntry(TypedDict):
    """This entry holds the traits of a model that planning and reporting need without torch."""

    title: str
    adapts: bool  # whether it has a -F model
    skip_gram: bool  # whether it is classified on skip-gram vectors
    base: NotRequired[str]
    variants: NotRequired[list[str]]  # its other update methods
    code: NotRequired[str]  # the fingerprint of a user's own source code
    own_tokeniser: NotRequired[bool]
    pretrained: NotRequired[Pretraining]


class SearchEntry(TypedDict):
    """This entry holds a search's starting recipe, and the range of each searched key."""

    recipe: dict[str, Any]
    space: dict[str, dict[str, Any]]
    dropouts: NotRequired[dict[str, float]]  # the published rates that `dropout_strength` moves
    parts: NotRequired[list[str]]  # the searched keys that choose parts of the toolbox
    recipes: NotRequired[dict[str, dict[str, Any]]]  # for each combination of those parts
    scaled: NotRequired[list[str]]  # the keys that are searched as a factor on a part's own value
    start: NotRequired[dict[str, Any]]  # an earlier study's winning values, which trial 0 tries


class StudyEntry(TypedDict):
    """This entry defines a study. Its searches are named like `prediction/drlm`."""

    name: str
    config: dict[str, Any]
    models: dict[str, ModelEntry]
    searches: dict[str, SearchEntry]
    unlabelled: NotRequired[dict[str, str]]  # why a setting's labels cannot be classified
    schedule: NotRequired[Schedule]  # of the staleness setting
    started_from: NotRequired[str]  # the study whose winners the searches start from
    format: NotRequired[int]
    files: NotRequired[dict[str, str]]


def base_model(study: StudyEntry, model: str) -> str:
    """Name the built-in model or `package:Class` that one of a study's models is made from."""
    parent = ModelName(model).parent
    return study["models"][parent].get("base", parent)


def variants_of(study: StudyEntry, model: str) -> list[ModelName]:
    """Name the updated models, such as `lstm+cache`, that the user asked for beside `model`."""
    return [
        ModelName(model).updated_by(name) for name in study["models"][model].get("variants", [])
    ]


def followers(study: StudyEntry, setting: str, model: str) -> list[ModelName]:
    """Name every updated model that a setting makes of a trained one, its -F model first."""
    recursive = study["models"][model]["adapts"] and setting == "prediction"
    variants = variants_of(study, model) if setting in ("prediction", "static") else []
    return [ModelName(model).updated_by(RECURSIVE)] * recursive + variants


def pruned(record: Record) -> Record:
    """Give the record of a trial that is stopped where its curve ends."""
    best = min(check["valid_loss"] for check in record["curve"])
    return {**record, "state": "pruned", "valid_loss": best}
