"""A stored study goes on from its folder, and may grow by trials, seeds, models and settings.

Any other change is refused. The corpus is read only if the command names it, adds a setting, or
finds the stored text damaged.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpora.dataset import Dataset
from corpora.description import Description
from corpora.errors import InputError
from corpora.loading import load_corpus
from study.console.terminal import resume_command, warn
from study.define.config_file import Tables
from study.define.configuration import checked, flattened, overlay
from study.define.draft import (
    Draft,
    as_stored,
    check_variants,
    completed,
    has_open_vocabulary,
)
from study.define.models import check_tables, describe_models
from study.define.own_code import code_change
from study.define.searches import with_own_heads
from study.store.definition import Config, ConfigKey, Definition, ModelEntry
from study.store.files import DamagedFile, digest
from study.store.folder import read_dataset, read_description, run_folders
from study.store.ids import EVERY_MODEL
from study.store.writer import data_files

_FIXED = ("time_limit", "budget", "seed", "network", "search", "softmax", "optimiser")
# These options say where the documents are and how they are written down, not which they are.
_FORM = (
    *("corpus", "data", "encoding", "date_order", "text_column", "time_column", "label_column"),
    *("id_column", "label_file", "label_separator"),
)


def grown_draft(
    path: Path,
    stored: Definition,
    given: Mapping[str, Any],
    changed_code: str | None = None,
    described: Config | None = None,
) -> Draft:
    """Draft the study that covers both what is stored and what is asked for now.

    `described` is what the command would make of a new study, if that is how it found the folder.
    """
    asked = checked(overlay(_kept_values(stored, given, described), given))
    config = _covering(stored, asked)
    redone = _redone(path, stored, changed_code)
    kept = {name: entry for name, entry in stored.models.items() if name not in redone}
    models = _described(config, stored, kept)
    _check_same_study(path, stored, as_stored(config, models))
    known = {*stored.models, *stored.config.recipe, *stored.config.space}
    check_tables(
        [o for o in (*config.recipe, *config.space) if o not in known],
        config.recipe,
        config.classifiers,
    )
    check_variants(config)
    _check_added_models(path, stored, config, models, given)

    config = as_stored(config, models)
    names_corpus = "corpus" in given.get("corpus", {})
    corpus, datasets, kept_settings = _text(path, stored, config, names_corpus)
    # A model's recipe and ranges are part of its code, so a redone one is defined anew.
    searches = {key: search for key, search in stored.searches.items() if key.model in kept}
    definition = stored.replace(config=config, models=models, searches=searches)
    definition = completed(definition, datasets)
    return Draft(definition, corpus, datasets, path, stored, kept_settings, redone)


def _described(
    config: Config, stored: Definition, kept: Mapping[str, ModelEntry]
) -> dict[str, ModelEntry]:
    """Describe the named models, and the floors that the study has without naming them."""
    names = dict.fromkeys([*config.models, *stored.of_kind("counts")])
    classifiers = dict.fromkeys([*config.classifiers, *stored.of_kind("classifier")])
    models = describe_models(list(names), config.recipe, kept, classifiers)
    return {name: models[name] for name in (*stored.models, *models)}  # in the order that they came


def _kept_values(stored: Definition, given: Mapping[str, Any], described: Config | None) -> Tables:
    """Give the values that stand wherever the command gives none.

    A command without --out finds its folder by name only. What it leaves out of the user's
    earlier choices is then a change, or a placebo could be taken for the real study.
    """
    values = dict(flattened(stored.config_values()))
    now = dict(flattened(described.model_dump(mode="json"))) if described else {}
    if described:
        values |= {key: now.get(key) for key in stored.chosen}
    if _names_another_file(stored, given):
        values |= {("corpus", option): None for option in _FORM}
    tables: Tables = {}
    for (*place, name), value in values.items():
        table = tables
        for part in place:
            table = table.setdefault(part, {})
        if value is not None:
            table[name] = value
    return tables


def _names_another_file(stored: Definition, given: Mapping[str, Any]) -> bool:
    before, options = stored.config.corpus.corpus, given.get("corpus")
    return isinstance(options, Mapping) and options.get("corpus", before) != before


def _covering(stored: Definition, asked: Config) -> Config:
    """A study never shrinks."""
    before = stored.config
    return asked.replace(
        trials=max(asked.trials, before.trials),
        seeds=max(asked.seeds, before.seeds),
        models=list(dict.fromkeys(stored.named_models + asked.models)),
        classifiers=list(dict.fromkeys(before.classifiers + asked.classifiers)),
        settings=list(dict.fromkeys(before.settings + asked.settings)),
    )


def _redone(path: Path, stored: Definition, choice: str | None) -> list[str]:
    """List the changed models to start again. If they have finished runs, the user must choose."""
    changes = {model: why for model in stored.models if (why := code_change(stored, model))}
    if changes and choice is None:
        with_runs = {run_id.parent for run_id in run_folders(path)}
        if blocking := [why for model, why in changes.items() if model in with_runs]:
            raise InputError(
                f"{'; '.join(blocking)}. Add --changed-code redo to set those runs aside and do "
                "them again, or --changed-code keep if the change leaves their results as they are"
            )
    return [] if choice == "keep" else list(changes)


def _check_same_study(path: Path, stored: Definition, config: Config) -> None:
    def is_fixed(key: ConfigKey) -> bool:
        if key[0] in ("recipe", "space"):
            return key[1] == EVERY_MODEL or key[1] in stored.models
        return key[0] in _FIXED

    if changes := [text for key, text in _changes(stored.config, config) if is_fixed(key)]:
        raise _another_study(path, changes)


def _changes(before: Config, now: Config) -> Iterator[tuple[ConfigKey, str]]:
    """Yield each key whose value differs, with words for the difference."""
    old, new = (dict(flattened(config.model_dump(mode="json"))) for config in (before, now))
    for key in old | new:
        if old.get(key) != new.get(key):
            was, is_now = (repr(values[key]) if key in values else "unset" for values in (old, new))
            yield key, f"{'.'.join(key)} was {was} and is now {is_now}"


def _another_study(path: Path, changes: Collection[str]) -> InputError:
    return InputError(
        f"{path} holds a different study: {'; '.join(changes)}. Start another with a new --out, "
        f"or go on with that one as it is: {resume_command(path)}"
    )


def _check_added_models(
    path: Path,
    stored: Definition,
    config: Config,
    models: Mapping[str, ModelEntry],
    given: Mapping[str, Any],
) -> None:
    """Refuse a model that the study's vocabulary, or its sized softmax, would not be fair to."""
    own = [name for name, entry in models.items() if entry.own_tokeniser]
    if own and not has_open_vocabulary(config.replace(corpus=stored.config.corpus)):
        raise InputError(
            f"{own[0]} has its own tokeniser, and so no unknown words. The study in {path} has a "
            "closed vocabulary, whose perplexities cannot be compared with that: use another --out"
        )
    head = config.recipe.get(EVERY_MODEL, {}).get("head")
    if not config.time_limit or not head:
        return
    chosen = {*stored.chosen, *dict(flattened(given))}
    for name in with_own_heads(config):
        heads = {("recipe", owner, "head") for owner in (EVERY_MODEL, name)}
        if name not in stored.models and chosen.isdisjoint(heads):
            raise InputError(
                f"this study was sized with the {head} softmax for every model, which would "
                f"replace the output layer of {name}. Choose its head in [recipe], or start "
                "another study with --out"
            )


def _text(
    path: Path, stored: Definition, config: Config, names_corpus: bool
) -> tuple[Description, dict[str, Dataset], list[str]]:
    """Give the corpus's description, every setting's dataset, and the settings that were stored."""
    description, kept = None, {}
    with suppress(DamagedFile):
        description = read_description(path)
        for setting in stored.config.settings:
            with suppress(DamagedFile):
                kept[setting] = read_dataset(path, stored, description, setting)
    lacking = [setting for setting in config.settings if setting not in kept]
    if description and not (lacking or names_corpus or config.corpus != stored.config.corpus):
        return description, kept, list(kept)

    try:
        corpus = load_corpus(config.corpus, like=description)
    except InputError as error:
        raise InputError(f"{error} {_why_it_is_read(path, stored, lacking)}") from None
    fresh = {setting: corpus.dataset(setting) for setting in config.settings}
    described = corpus.describe(config.settings)
    for setting in stored.config.settings:
        # A stored setting keeps its texts as they were written, or its lack of them.
        if setting in kept:
            fresh[setting] = replace(fresh[setting], written=kept[setting].written)
        elif not stored.of_kind("classifier"):
            fresh[setting] = replace(fresh[setting], written=None)
    differing = [s for s in stored.config.settings if not _is_stored(stored, s, fresh[s])]
    if not differing:  # options count by their effect, so a file may move or change its form
        return described, fresh, list(kept)

    _check_same_documents(path, stored.config, config, description, described)
    if lost := [setting for setting in differing if setting not in kept]:
        raise InputError(
            f"the text of the {lost[0]} setting in {path / 'data'} is damaged, and the corpus no "
            "longer gives the same splits: restore it from a copy, or start another study"
        )
    warn("the corpus has the same documents, but would now be split otherwise than the study's are")
    assert description is not None
    settings = described["settings"] | description["settings"]
    return {**description, "settings": settings}, fresh | kept, list(kept)


def _why_it_is_read(path: Path, stored: Definition, lacking: list[str]) -> str:
    if not lacking:
        return f"The study does not need its corpus: {resume_command(path)}"
    if lacking[0] in stored.config.settings:
        return f"Name it with --corpus: it is needed to mend the study's {lacking[0]} text."
    return f"Name it with --corpus: it is needed to add the {lacking[0]} setting."


def _is_stored(stored: Definition, setting: str, data: Dataset) -> bool:
    contents = data_files(setting, data.to_plain())
    return all(stored.files[name] == digest(content) for name, content in contents.items())


def _check_same_documents(
    path: Path, before: Config, now: Config, old: Description | None, new: Description
) -> None:
    """Refuse a corpus whose datasets differ, unless only the rules of preparing it can be why."""
    options = {key[1]: text for key, text in _changes(before, now) if key[0] == "corpus"}
    if old is None:
        raise _another_study(path, ["the corpus has changed", *options.values()])
    if old["fingerprint"] != new["fingerprint"]:
        was, is_now = (
            f"{corpus['documents_read']:,} documents in {len(corpus['timeline'])} timesteps, "
            f"fingerprint {corpus['fingerprint'][:12]}"
            for corpus in (old, new)
        )
        change = f"the corpus has changed (it had {was}, and has {is_now})"
        raise _another_study(path, [change, *options.values()])
    if changes := [text for option, text in options.items() if option not in (*_FORM, "name")]:
        raise _another_study(path, ["the splits or the vocabulary have changed", *changes])
