"""This module turns a configuration into a study's data, recipes and search spaces."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from corpora.corpus import Corpus
from corpora.dataset import Dataset
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.splits.staleness import schedule_of
from study.config.names import check_tables, describe_models
from study.config.pretraining import without_cutoffs
from study.config.schema import Config
from study.config.searches import check_shared_keys, search_of
from study.records import SETTINGS, STALENESS, ModelName, StudyEntry
from study.records.stored import base_model
from study.search.objectives import check_objective
from study.search.proposals import check_sampler
from study.search.rules import Rules


@dataclass(frozen=True)
class Definition:
    """A definition holds all that decides a study's results."""

    study: StudyEntry  # study.json
    corpus: dict[str, Any]  # corpus.json
    datasets: dict[str, Dataset]


def define(config: Config, load: Callable[[CorpusOptions], Corpus] = load_corpus) -> Definition:
    """Read and split the corpus, and give each model its recipe and ranges."""
    models = describe_models(config.models, config.recipe)
    check_tables([*config.recipe, *config.space], config.recipe)
    recipes = without_cutoffs(config.recipe, models)
    asked, opened = config, config.opened_corpus()
    config = config.model_copy(update={"recipe": recipes, "corpus": opened})
    settings: list[str] = [setting for setting in SETTINGS if setting in config.settings]
    variants = [name for name in config.models if ModelName(name).variant]
    if variants and not {"prediction", "static"} & set(settings):
        why = (
            "the modeling setting's held-out text has no order"
            if "modeling" in settings
            else "the staleness setting has update policies of its own"
        )
        raise InputError(
            f"{variants[0]} learns from the text before what it scores, and {why}: "
            "add the prediction setting"
        )
    corpus = load(config.corpus)
    datasets = {setting: corpus.dataset(setting) for setting in settings}
    description = corpus.describe(settings)
    study: StudyEntry = {
        "name": asked.study_name(description["name"]),
        "config": _stored(config) | {"models": list(models), "settings": settings},
        "models": models,
        "searches": {},
    }
    reasons = {setting: _unlabelled(data) for setting, data in datasets.items() if data.label_names}
    if unlabelled := {setting: reason for setting, reason in reasons.items() if reason}:
        study["unlabelled"] = unlabelled
    if STALENESS in datasets:
        study["schedule"] = schedule_of(datasets[STALENESS])
    study["searches"] = searches = {
        f"{setting}/{name}": search_of(name, base_model(study, name), config, data.without_test())
        for setting, data in datasets.items()
        for name in models
    }
    check_shared_keys(config, searches.values())
    for setting, data in datasets.items():
        check_objective(config.search.objective, setting, data)
    for search in searches.values():
        check_sampler(Rules.of(study["config"]), search)
    return Definition(study, description, datasets)


def _unlabelled(data: Dataset) -> str | None:
    """Say why labelled text cannot be classified, if it cannot."""
    splits = {"training": data.train, "test": data.test}
    bare = [name for name, documents in splits.items() if not len(documents.labels)]
    return f"no {' or '.join(bare)} document has a label" if bare else None


def _stored(config: Config) -> dict[str, Any]:
    values = config.model_dump(mode="json", exclude={"resources", "tracking"})
    for table, key in (
        (values, "probes"),
        (values, "time_limit"),
        (values["network"], "parameters"),
    ):
        if table[key] is None:
            del table[key]
    if config.softmax == "tied":
        del values["softmax"]
    if config.search.version == 1:  # its absence is what marks that version
        values["search"] = {key: values["search"][key] for key in ("lag", "prune")}
    return values
