"""This module works out what a command asks for, against the corpus and the study folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.presets import find_preset
from study.config import growth
from study.config.budgets import quick_training
from study.config.definition import Definition, define
from study.config.earlier import check_same_start, started_from
from study.config.names import named_models
from study.config.own_code import code_change
from study.config.schema import Config, overlay, resolve
from study.config.softmax import has_free_heads
from study.execution.dispatcher import Scope
from study.execution.sizing import check_added_models, sized
from study.folder.reader import StudyFolder, holds_study, read_definition, run_folders
from study.records import CORPUS, FLOORS, RECURSIVE, STALENESS, ModelName, RunId, StudyEntry
from study.stages import STAGES


@dataclass(frozen=True)
class Request:
    """A request is what the user asked for."""

    given: Mapping[str, Any]  # the configuration file overlaid by the flags
    out: Path | None
    address: str | None = None
    until: str | None = None  # the last stage to run
    changed_code: str | None = None  # "redo" or "keep"
    earlier: Path | None = None  # the study whose winners the searches start from


@dataclass(frozen=True)
class Assignment:
    """An assignment is a request with its study defined and its folder chosen."""

    path: Path
    config: Config
    definition: Definition
    scope: Scope
    stored: StudyEntry | None  # the folder's definition as it was found
    redone: list[str]  # the models whose runs are set aside, since their code has changed


def stored_definition(path: Path) -> StudyEntry | None:
    """Read the definition of the study in a folder, if it holds one."""
    return read_definition(path)[0] if holds_study(path) else None


def assign(request: Request, gpu: bool) -> Assignment:
    """Define a new study or grow the stored one. `gpu` decides the default budget."""
    given, budget = dict(request.given), "paper" if gpu else "quick"
    earlier = StudyFolder(request.earlier) if request.earlier else None
    if request.out and (stored := stored_definition(request.out)):
        budget = stored["config"]["budget"]
    config = resolve(given, budget)
    path = request.out or Path("studies", config.study_name(find_preset(config.corpus).name))
    if "working_dir_files" in path.absolute().parts:
        raise InputError("Ray deletes a job's working directory: give --out an absolute path")
    redone: list[str] = []
    if stored := stored_definition(path):
        if earlier:
            check_same_start(earlier, stored, path)
        check_added_models(config, stored)
        before = {key: stored["config"][key] for key in ("settings", "trials", "seeds")}
        before |= {"models": named_models(stored), **growth.kept_rules(stored, given)}
        asked = resolve(overlay(before, given), budget)
        config = growth.grown(asked, stored)
        definition = define(config)
        if earlier:  # for any search that is new
            definition = started_from(earlier, definition)
        redone = _redone(stored, path, request.changed_code)
        definition = growth.continued(definition, stored, path, redone)
    else:
        if config.time_limit and request.address:
            raise InputError(
                "--time-limit times this machine, and not a cluster's. Add --dry-run in place of "
                "--address on a node, with [resources] workers, and pass what it prints as --config"
            )
        config, definition = sized(given) if config.time_limit else _budgeted(given, config)
        asked, definition = config, started_from(earlier, definition) if earlier else definition
    trained = [ModelName(model).parent for model in asked.models]
    followed = [model.updated_by(RECURSIVE) for model in trained]
    stages = list(STAGES)[: list(STAGES).index(request.until) + 1 if request.until else None]
    scope = Scope({*asked.models, *trained, *followed, *FLOORS, CORPUS}, asked.settings, stages)
    return Assignment(path, config, definition, scope, stored, redone)


def _budgeted(given: Mapping[str, Any], config: Config) -> tuple[Config, Definition]:
    """Define a new study. `quick` is first suited to the text and the models."""
    if config.budget != "quick" or config.settings == [STALENESS]:
        return config, define(config)
    corpus = load_corpus(config.opened_corpus())
    network = quick_training(len(corpus.words.rows.values) + len(corpus.timesteps))
    if "steps" in given.get("network", {}):
        del network["epochs"]
    # Rivals are compared with one kind of output layer.
    softmax = config.softmax if has_free_heads(config) else "tied"
    config = resolve(overlay({"network": network, "softmax": softmax}, given), "quick")
    return config, define(config, lambda _: corpus)


def _redone(stored: StudyEntry, path: Path, choice: str | None) -> list[str]:
    """List the changed models to start again. If they have finished runs, the user must choose."""
    changes = {model: why for model in stored["models"] if (why := code_change(stored, model))}
    if changes and choice is None:
        ran = {RunId.parse("/".join(run.parts[-4:])).parent for run in run_folders(path)}
        if blocking := [why for model, why in changes.items() if model in ran]:
            raise InputError(
                f"{'; '.join(blocking)}. Add --changed-code redo to set those runs aside and do "
                "them again, or --changed-code keep if the change leaves their results as they are"
            )
    return [] if choice == "keep" else list(changes)
