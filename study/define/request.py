"""A request is what one command asks for. It leads to a new study, or to a stored one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.presets import find_preset
from study.define.budgets import quick_training
from study.define.config_file import tidy_names
from study.define.configuration import (
    Running,
    flattened,
    has_networks,
    overlay,
    resolve,
    running_options,
)
from study.define.draft import Draft, corpus_options, default_folder, new_draft, study_name
from study.define.growth import grown_draft
from study.define.searches import has_free_heads
from study.define.sizing import sized_draft
from study.define.warm_start import check_same_start, inherited, started_from
from study.plan.stages import STAGES
from study.plan.study import Scope, Study
from study.store.definition import Config, Definition
from study.store.folder import holds_study, read_definition
from study.store.ids import (
    CORPUS,
    EXPORT,
    FLOORS,
    NGRAM,
    RECURSIVE,
    STALENESS,
    TFIDF,
    ModelName,
    SearchId,
)

_MAY_GROW = ("models", "classifiers", "settings", "trials", "seeds", "probes")
FEWEST_TEST_PERIODS = 3  # of a study of staleness
_SHORTER = {
    "decade": "5y",
    "5 years": "year",
    "year": "quarter",
    "quarter": "month",
    "month": "week",
}


@dataclass(frozen=True)
class Request:
    given: Mapping[str, Any]  # the configuration file overlaid by the flags
    out: Path | None
    address: str | None = None
    until: str | None = None  # the last stage to run
    changed_code: str | None = None  # "redo" or "keep"
    earlier: Path | None = None  # the study whose winners the searches start from
    exported: SearchId | None = None  # whose winner is to be trained on every period

    @cached_property
    def running(self) -> Running:
        return running_options(self.given)

    @property
    def fixes_budget(self) -> bool:
        """Say whether the study's sizes are the same with a GPU as without."""
        stored = self.out is not None and holds_study(self.out)
        return stored or self.earlier is not None or "budget" in self.given

    def draft(self, gpu: bool = False) -> Draft:
        """Draft the study that is asked for. `gpu` decides a new one's default budget."""
        earlier = Study(self.earlier) if self.earlier else None
        given = inherited(earlier, self.given) if earlier else self.given
        budget = "paper" if gpu else "quick"
        if self.out:
            path, described = self.out, None
        else:
            described = resolve(given, budget)
            corpus_name = described.corpus.name or find_preset(described.corpus).name
            path = default_folder(study_name(described, corpus_name))
        if "working_dir_files" in path.absolute().parts:
            raise InputError("Ray deletes a job's working directory: give --out an absolute path")
        if holds_study(path):
            stored, _ = read_definition(path)
            if earlier:
                check_same_start(earlier, stored, path)
            draft = grown_draft(path, stored, given, self.changed_code, described)
        else:
            draft = replace(self._new_draft(given, resolve(given, budget)), path=path)
        draft = replace(draft, definition=_noting_choices(draft.definition, given, draft.stored))
        if self.exported and self.exported not in (exports := draft.definition.exports):
            draft = replace(
                draft, definition=draft.definition.replace(exports=[*exports, self.exported])
            )
        return started_from(earlier, draft) if earlier else draft

    def _new_draft(self, given: Mapping[str, Any], config: Config) -> Draft:
        if config.time_limit and self.address:
            raise InputError(
                "--time-limit times this machine, and not a cluster's. Add --dry-run in place of "
                "--address on a node, with [resources] workers, and pass what it prints as --config"
            )
        if config.time_limit and not has_networks(config):
            raise InputError("--time-limit sizes networks, and this study has none: leave it out")
        if config.time_limit:
            return sized_draft(given, self.running.resources)
        draft = _budget_draft(given, config)
        if config.settings == [STALENESS] and not config.corpus.period:
            return _with_test_periods(given, draft)
        return draft

    def scope(self, definition: Definition) -> Scope:
        """Say which runs to work on. Naming some of the models or settings leaves the rest."""
        if self.exported:
            return Scope([self.exported.model], [self.exported.setting], [EXPORT])
        named = tidy_names(self.given.get("models", definition.named_models))
        trained = [ModelName(model).parent for model in named]
        followed = [model.updated_by(RECURSIVE) for model in trained]
        stages = list(STAGES)
        if self.until:
            del stages[stages.index(self.until) + 1 :]
        settings = tidy_names(self.given.get("settings", definition.config.settings))
        classifiers = tidy_names(self.given.get("classifiers", definition.config.classifiers))
        floors = {NGRAM, TFIDF, *FLOORS}
        return Scope({*named, *trained, *followed, *classifiers, *floors, CORPUS}, settings, stages)


def _with_test_periods(given: Mapping[str, Any], draft: Draft) -> Draft:
    """Take shorter periods, as far as the dates allow, until a plan can be followed in the test."""
    tested = set(draft.datasets[STALENESS].test.timesteps.tolist())
    if len(tested) >= FEWEST_TEST_PERIODS or not (period := _SHORTER.get(draft.corpus["period"])):
        return draft
    shorter = overlay(given, {"corpus": {"period": period}})
    try:
        found = _budget_draft(shorter, resolve(shorter, draft.config.budget))
    except InputError:  # such as for dates that are only years
        return draft
    # Other periods find a few more copies, or fewer. `equal_timesteps` can lose far more.
    loses_texts = found.corpus["documents_read"] < 0.99 * draft.corpus["documents_read"]
    return draft if loses_texts else _with_test_periods(given, found)


def _budget_draft(given: Mapping[str, Any], config: Config) -> Draft:
    return _quick_draft(given, config) if config.budget == "quick" else new_draft(config)


def _quick_draft(given: Mapping[str, Any], config: Config) -> Draft:
    """Suit the `quick` budget to the amount of text and to the models."""
    corpus = load_corpus(corpus_options(config))
    tokens = len(corpus.words.rows.values) + len(corpus.timesteps)
    network = {} if config.settings == [STALENESS] else quick_training(tokens)
    # Rivals are compared with one kind of output layer.
    softmax = config.softmax if has_free_heads(config) else "tied"
    config = resolve(overlay({"network": network, "softmax": softmax}, given), "quick")
    return new_draft(config, lambda _: corpus)


def _noting_choices(
    definition: Definition, given: Mapping[str, Any], stored: Definition | None
) -> Definition:
    """Record which values are the user's own, and not a budget's."""
    values = dict(flattened(definition.config_values()))
    chosen = [key for key, _ in flattened(given) if key in values and key[0] not in _MAY_GROW]
    if stored:  # to repeat a stored value is not to choose it
        before = dict(flattened(stored.config_values()))
        chosen = [key for key in chosen if key not in before]
    return definition.replace(chosen=list(dict.fromkeys([*definition.chosen, *chosen])))
