"""This module gathers all that a trained model needs from its study, and keeps it in a file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from corpora.dataset import Dataset
from corpora.errors import InputError
from study.folder import (
    RECURSIVE,
    RETRAIN,
    STALENESS,
    ModelName,
    Run,
    StudyFolder,
    advised_course,
    courses_of,
)
from study.folder.files import write_whole
from study.records import StudyEntry
from study.stages.payloads import load_tensors, tensor_bytes

FORMAT = 1  # of a saved model


@dataclass(frozen=True)
class Origin:
    """An origin holds only tensors and plain values, which load without running any code."""

    name: str
    definition: StudyEntry
    corpus: dict[str, Any]
    facts: dict[str, Any]  # with `arrays`, the setting's dataset
    arrays: dict[str, torch.Tensor]
    recipe: dict[str, Any]
    seed: int
    weights: dict[str, torch.Tensor]
    policy: str | None
    choice: dict[str, Any] | None  # the settings of its updates, if the study has chosen any

    def dataset(self) -> Dataset:
        """Give the text of the model's setting."""
        return Dataset.from_plain(self.facts, {k: v.numpy() for k, v in self.arrays.items()})


def origin_of(folder: StudyFolder, final: Run, name: ModelName, policy: str | None) -> Origin:
    """Describe a final run's model. In the staleness setting it takes a policy."""
    setting, record = final.id.setting, final.record
    data = Dataset.from_plain(*folder.dataset(setting))
    if setting == STALENESS:
        policy, choice = _policy(folder, name, policy)
    elif policy is not None:
        raise InputError(f'A policy needs setting="{STALENESS}", in which the study tunes it.')
    else:
        run = folder.choice(name if name.update else name.updated_by(RECURSIVE))
        data, choice = data.without_test(), run.record["choice"] if run else None
    facts, arrays = data.to_plain()
    tensors = {key: torch.tensor(array) for key, array in arrays.items()}
    trained = record["recipe"], record["random_seed"], load_tensors(final.read("weights.pt"))
    return Origin(
        str(name), folder.definition, folder.corpus, facts, tensors, *trained, policy, choice
    )


def _policy(folder: StudyFolder, model: str, asked: str | None) -> tuple[str | None, Any]:
    """Give a policy and its settings: by default the one that validation text advises."""
    runs = folder.results("policies", STALENESS, model)
    tuned = {run.id.part: run.record["choice"] for run in runs if run.id.seed is None}
    tuned[RETRAIN] = {}
    if asked is None:
        if not (courses := [course for course in courses_of(folder, model) if course.every]):
            return None, None
        asked = advised_course(courses).policy
    if (policy := str(asked).strip().lower().replace("_", "-")) not in tuned:
        names = ", ".join(map(str, tuned))
        raise InputError(f"This study has tuned no policy {asked!r} for {model}. It has: {names}.")
    return policy, tuned[policy] | {"every": 1}  # each call of `update` is an update


def write_model(path: Path, origin: Origin, learnt: Mapping[str, Any]) -> None:
    """Save a model's origin and what it has learnt since, whole or not at all."""
    content = {"driftstudy_model": FORMAT, "origin": vars(origin), "learnt": learnt}
    try:
        write_whole(path, tensor_bytes(content))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def read_model(path: Path) -> tuple[Origin, dict[str, Any]]:
    """Read what `write_model` saved."""
    try:
        content = load_tensors(path.read_bytes())
        version = content["driftstudy_model"]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception:  # torch raises many kinds for a file that it cannot read
        raise InputError(f"{path} is damaged, or is not a model saved by driftstudy.") from None
    if version > FORMAT:
        raise InputError(f"{path} was saved by a later release: upgrade driftstudy.")
    return Origin(**content["origin"]), content["learnt"]
