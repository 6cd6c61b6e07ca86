"""`--from` starts a study from an earlier one's configuration and winners."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpora.errors import InputError
from study.config.definition import Definition
from study.config.names import named_models
from study.config.schema import overlay
from study.folder import StudyFolder
from study.records import STALENESS, StudyEntry
from study.search.space import holds

_IN_TIME_ORDER = ("prediction", STALENESS)
# These belong to the earlier corpus's timeline, or to the release that read it.
_OUTGROWN = ("train_until", "rewind", "seed", "reader_version")
_SIZES = ("budget", "trials", "seeds", "network", "softmax")


def inherited(earlier: StudyFolder, given: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in what the user left out from the earlier study's configuration."""
    config: dict[str, Any] = dict(
        earlier.config, models=named_models(earlier.definition), time_limit=None
    )
    config.setdefault("softmax", "tied")
    corpus = {key: value for key, value in config["corpus"].items() if key not in _OUTGROWN}
    search = {key: value for key, value in config["search"].items() if key != "version"}
    own = given.get("corpus")
    if isinstance(own, Mapping) and own.get("corpus", corpus["corpus"]) != corpus["corpus"]:
        corpus["data"] = None
    if "budget" in given or "time_limit" in given:  # the user sizes the study anew
        config |= dict.fromkeys(_SIZES)
        corpus |= {"max_tokens": None, "max_vocabulary": None}
        search["lag"] = None
    elif isinstance(network := given.get("network"), Mapping) and {"epochs", "steps"} & {*network}:
        config["network"] = config["network"] | {"epochs": None, "steps": None}
    return overlay(overlay({}, config | {"corpus": corpus, "search": search}), given)


def started_from(earlier: StudyFolder, definition: Definition) -> Definition:
    """Let each search start from the winner of the same search in the earlier study."""
    searches = dict(definition.study["searches"])
    for name, search in searches.items():
        setting, model = name.split("/")
        if name in earlier.searches and (start := _winning_values(earlier, setting, model)):
            _check_order(earlier, definition, setting)
            space = search["space"]
            # A number outside its new range moves to the nearest end, so only a choice can be lost.
            usable = (k for k in space if k in start and _fits(space[k], start[k]))
            searches[name] = search | {"start": {key: start[key] for key in usable}}
    if searches == definition.study["searches"]:
        raise InputError(
            f"--from {earlier.path}: that study has no winner for any of these models and settings"
        )
    study = definition.study | {"searches": searches, "started_from": earlier.name}
    return replace(definition, study=study)


def check_same_start(earlier: StudyFolder, stored: StudyEntry, path: Path) -> None:
    """Refuse `--from` for a study that did not begin from the earlier one."""
    if stored.get("started_from") != earlier.name or path.samefile(earlier.path):
        raise InputError(f"{path} already holds a study: give --out a new folder for --from")


def _fits(bounds: Mapping[str, Any], value: Any) -> bool:
    return holds(bounds, value) or ("choices" not in bounds and type(value) in (int, float))


def _winning_values(earlier: StudyFolder, setting: str, model: str) -> dict[str, Any] | None:
    """Give a winner's values. A study without trials hands on those that it started from."""
    if winner := earlier.winner(setting, model):
        return winner.record["recipe"] | winner.record["params"]
    return earlier.searches[f"{setting}/{model}"].get("start")


def _check_order(earlier: StudyFolder, definition: Definition, setting: str) -> None:
    """Refuse winners that were chosen on text of the new study's test periods."""
    if setting not in _IN_TIME_ORDER:
        return
    before, now = earlier.corpus["timeline"], definition.corpus["timeline"]
    validated = before[earlier.dataset(setting)[1]["valid.timesteps"].max() + 1]
    tested = now[definition.datasets[setting].test.timesteps.min()]
    if validated["start"] and tested["start"] and tested["start"] < validated["start"]:
        raise InputError(
            f"--from {earlier.path}: its winners were chosen on text before {validated['label']}, "
            f"and this study's test text begins in {tested['label']}. Give a later --train-until"
        )
