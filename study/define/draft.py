"""A draft is a study as a command is about to store it. This module drafts a new one."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from corpora.corpus import Corpus
from corpora.dataset import Dataset
from corpora.description import Description
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.splits.staleness import schedule_of
from study.define.estimators import estimator_search, tried
from study.define.models import check_tables, describe, describe_models, without_cutoffs
from study.define.searches import check_shared_keys, search_of
from study.search.objectives import can_classify, check_objective
from study.search.proposals import check_sampler
from study.search.rules import Rules
from study.store.definition import Config, Definition, ModelEntry, Search
from study.store.ids import NGRAM, SETTINGS, STALENESS, TFIDF, ModelName, SearchId

FEWEST_SUBWORDS, USUAL_SUBWORDS = 300, 8_000

Loader = Callable[[CorpusOptions], Corpus]


@dataclass(frozen=True)
class Draft:
    definition: Definition
    corpus: Description
    datasets: dict[str, Dataset]  # by setting
    path: Path
    stored: Definition | None = None  # what the folder held when the draft was made
    kept_settings: list[str] = field(default_factory=list)  # whose text is read from the folder
    redone: list[str] = field(default_factory=list)  # the models whose changed code starts again

    @property
    def config(self) -> Config:
        return self.definition.config

    @property
    def labelled(self) -> bool:
        return bool(self.corpus["labels"])


def new_draft(config: Config, load: Loader = load_corpus) -> Draft:
    """Read and split the corpus, and give each model its recipe and ranges."""
    named = describe_models(config.models, config.recipe, classifiers=config.classifiers)
    check_tables([*config.recipe, *config.space], config.recipe, config.classifiers)
    check_variants(config)
    corpus, settings = load(options := corpus_options(config)), in_order(config.settings)
    datasets = {setting: corpus.dataset(setting) for setting in settings}
    description = corpus.describe(settings)
    name = study_name(config, description["name"])
    floors = [TFIDF] if any(data.written for data in datasets.values()) else []
    models = named | describe_models([NGRAM], config.recipe, named, floors)
    stored_config = as_stored(config, models).replace(corpus=options)
    definition = Definition(name=name, config=stored_config, models=models, searches={})
    return Draft(completed(definition, datasets), description, datasets, default_folder(name))


def corpus_options(config: Config) -> CorpusOptions:
    """Give a new study's options for its corpus, with subwords if a model needs them."""
    if has_open_vocabulary(config) or not _brings_tokeniser(config):
        return config.corpus
    size = min(config.corpus.max_vocabulary or USUAL_SUBWORDS, USUAL_SUBWORDS)
    return replace(config.corpus, subwords=max(size, FEWEST_SUBWORDS))


def has_open_vocabulary(config: Config) -> bool:
    """Say whether every setting spells its words in pieces, so that none is unknown."""
    return bool(config.corpus.subwords) or config.settings == [STALENESS]


def _brings_tokeniser(config: Config) -> bool:
    for name in config.models:
        # Only a stored study may know this name. A new one refuses it as it describes its models.
        with suppress(InputError):
            if describe(ModelName(name).parent, config.recipe).own_tokeniser:
                return True
    return False


def study_name(config: Config, corpus_name: str) -> str:
    """Name a new study, and so its default folder."""
    parts = [corpus_name, config.time_limit or config.budget]
    if config.settings == [STALENESS]:
        parts.append(STALENESS)
    elif corpus_options(config) != config.corpus:  # so that it does not meet the study of words
        parts.append("subwords")
    if config.corpus.rewind:
        parts.append(f"rewind{config.corpus.rewind}")
    return "-".join(parts)


def default_folder(name: str) -> Path:
    return Path("studies", name)


def in_order(settings: Iterable[str]) -> list[str]:
    return sorted(set(settings), key=SETTINGS.index)


def as_stored(config: Config, models: Mapping[str, ModelEntry]) -> Config:
    """Leave out of a configuration what the models' entries hold: variants and cut-offs."""
    return config.replace(
        models=list(dict.fromkeys(str(ModelName(name).parent) for name in config.models)),
        settings=in_order(config.settings),
        recipe=without_cutoffs(config.recipe, models),
    )


def check_variants(config: Config) -> None:
    """Refuse a model such as `lstm+cache` in a study that has no setting for it."""
    variants = [name for name in config.models if ModelName(name).variant]
    if not variants or {"prediction", "static"} & set(config.settings):
        return
    if "modeling" in config.settings:
        why = "the modeling setting's held-out text has no order"
    else:
        why = "the staleness setting has update policies of its own"
    raise InputError(
        f"{variants[0]} learns from the text before what it scores, and {why}: "
        "add the prediction setting"
    )


def completed(definition: Definition, datasets: Mapping[str, Dataset]) -> Definition:
    """Add each search that a definition lacks, and what a new setting's text decides."""
    config, models, searches = definition.config, dict(definition.models), {}
    unlabelled = {setting: why for setting, data in datasets.items() if (why := _unlabelled(data))}
    classified = {
        s: data for s, data in datasets.items() if data.label_names and s not in unlabelled
    }
    _check_classifiers(config, classified, unlabelled)
    for setting, data in datasets.items():
        check_objective(config.search.objective, setting, data)
        for model, entry in definition.models.items():
            if entry.is_classifier and setting not in classified:
                continue
            search_id = SearchId(setting, model)
            search = definition.searches.get(search_id) or _new_search(model, entry, config, data)
            searches[search_id] = search
            if entry.pretrained:
                revision = search.recipe["snapshot"].rpartition("@")[2]
                models[model] = entry.replace(
                    pretrained=entry.pretrained.replace(revision=revision)
                )
    check_shared_keys(config, definition.replace(searches=searches).network_searches.values())
    known = {search_id.model for search_id in definition.searches}
    recipes = {search_id.model: search.recipe for search_id, search in searches.items()}
    for model in definition.of_kind("classifier"):
        if model in recipes and model not in known:
            models[model] = tried(model, models[model], recipes[model], classified)
    schedule = definition.schedule
    if schedule is None and STALENESS in datasets:
        schedule = schedule_of(datasets[STALENESS])
    return definition.replace(
        models=models, searches=searches, unlabelled=unlabelled, schedule=schedule
    )


def _new_search(model: str, entry: ModelEntry, config: Config, data: Dataset) -> Search:
    known = data.without_test()
    if entry.is_network:
        search = search_of(model, entry.base or model, config, known)
    else:
        search = estimator_search(model, entry, config, known)
    if entry.is_classifier and not can_classify(known):  # so no trial could be scored
        search = search.replace(space={})
    check_sampler(Rules.of(config), search)
    return search


def _check_classifiers(
    config: Config, classified: Mapping[str, Dataset], unlabelled: Mapping[str, str]
) -> None:
    """Refuse a classifier that the user has named, if it has nothing to read."""
    if not config.classifiers:
        return
    if not classified:
        why = next(iter(unlabelled.values()), "the corpus has none: --label-column names them")
        raise InputError(f"--classifiers needs labels, and {why}")
    if not all(data.written for data in classified.values()):
        raise InputError(
            "--classifiers needs the texts as they were written, and this study did not store "
            "them. Start another from it: give it as --from, with a new --out"
        )


def _unlabelled(data: Dataset) -> str | None:
    """Say why text with labels cannot be classified, if it cannot."""
    splits = {"training": data.train, "test": data.test}
    bare = [name for name, documents in splits.items() if not len(documents.labels)]
    return f"no {' or '.join(bare)} document has a label" if data.label_names and bare else None
