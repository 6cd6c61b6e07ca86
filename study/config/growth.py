"""A study may grow by trials, seeds, models and settings. Any other change is refused."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpora.errors import InputError
from study.config.definition import Definition
from study.config.names import EVERY_MODEL, named_models
from study.config.schema import Config, overlay
from study.folder import FolderError
from study.folder.files import digest, read_sealed
from study.folder.writer import data_files
from study.records import StudyEntry

_KEPT = ("name", "schedule", "started_from")  # entries of study.json, whatever they would be now


def kept_rules(stored: StudyEntry, given: Mapping[str, Any]) -> dict[str, Any]:
    """Give the tables that a study keeps from its first day, whatever the defaults are now."""
    config = stored["config"]
    corpus = {"reader_version": 1, **config["corpus"]}
    reader = {key: corpus[key] for key in ("reader_version", "max_tokens", "max_vocabulary")}
    kept = {"corpus": reader, "search": _search_table(config), "softmax": _softmax(config)}
    if config["budget"] == "quick":  # whose training depends on the text, and on the release
        replaced = "steps" in given.get("network", {})
        keys = ["tokens_per_step"] if replaced else ["tokens_per_step", "epochs"]
        kept = overlay(kept, {"network": {key: config["network"].get(key) for key in keys}})
    if "time_limit" not in config:
        return kept
    # Its sizes were measured, and another measurement could choose others.
    sizes = {key: config[key] for key in ("time_limit", "network")}
    sizes["recipe"] = {EVERY_MODEL: {"head": config["recipe"].get(EVERY_MODEL, {}).get("head")}}
    return overlay(kept, sizes)


def _search_table(config: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": 1, **config["search"]}


def _softmax(config: Mapping[str, Any]) -> str:
    return str(config.get("softmax", "tied"))


def grown(config: Config, stored: StudyEntry) -> Config:
    """Make the configuration that covers both what was stored and what is asked now."""
    before = stored["config"]
    return config.model_copy(
        update={
            "trials": max(config.trials, before["trials"]),
            "seeds": max(config.seeds, before["seeds"]),
            "models": list(dict.fromkeys(named_models(stored) + config.models)),
            "probes": before.get("probes") if config.probes is None else config.probes,
            "settings": list(dict.fromkeys(before["settings"] + config.settings)),
        }
    )


def continued(
    new: Definition, stored: StudyEntry, path: Path, redone: Collection[str] = ()
) -> Definition:
    """Give `new` with the stored searches kept as they were, or refuse it as another study.

    The `redone` models are defined anew, since their recipes and ranges are part of their code.
    """
    before, now = stored["config"], new.study["config"]
    own = [name for name, entry in new.study["models"].items() if entry.get("own_tokeniser")]
    if own and now["corpus"]["subwords"] and not before["corpus"].get("subwords"):
        raise InputError(
            f"{own[0]} has its own tokeniser, and so no unknown words. The study in {path} has a "
            "closed vocabulary, whose perplexities cannot be compared with that: use another --out"
        )
    changes = list(_differences(_identity(before, stored), _identity(now, stored)))
    same_data = all(
        stored["files"].get(name, digest(content)) == digest(content)
        for setting, data in new.datasets.items()
        for name, content in data_files(setting, data.to_plain()).items()
    )
    if not same_data:
        # Options are compared by their effect, so a file may move or change its form.
        options = list(_differences(before["corpus"], now["corpus"], "corpus."))
        changes += options if changes else [*_corpus_changes(new.corpus, path), *options]
    if changes:
        raise InputError(
            f"{path} holds a different study: {'; '.join(changes)}. "
            "Undo that to go on with it, or start another with --out"
        )
    searches = new.study["searches"] | {
        name: search
        for name, search in stored["searches"].items()
        if name.partition("/")[2] not in redone
    }
    kept: Any = {key: value for key, value in stored.items() if key in _KEPT}
    return replace(new, study=new.study | kept | {"searches": searches})


def _identity(config: Mapping[str, Any], stored: StudyEntry) -> dict[str, Any]:
    owners = [EVERY_MODEL, *stored["config"]["models"]]
    identity = {key: config.get(key) for key in ("time_limit", "budget", "seed", "network")}
    identity |= {"search": _search_table(config), "softmax": _softmax(config)}
    for table in ("recipe", "space"):
        identity[table] = {owner: config[table].get(owner, {}) for owner in owners}
    return identity


def _differences(before: Mapping[str, Any], now: Mapping[str, Any], at: str = "") -> Iterator[str]:
    for key in {**before, **now}:
        old, new = before.get(key), now.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            yield from _differences(old, new, f"{at}{key}.")
        elif old != new:
            old, new = ("unset" if value is None else repr(value) for value in (old, new))
            yield f"{at}{key} was {old} and is now {new}"


def _corpus_changes(now: Mapping[str, Any], path: Path) -> list[str]:
    try:
        before = read_sealed(path / "corpus.json")
    except FolderError:
        return ["the corpus has changed"]
    if before["fingerprint"] == now["fingerprint"]:
        return ["the splits or the vocabulary have changed"]
    was, is_now = (
        f"{corpus['documents_read']:,} documents in {len(corpus['timeline'])} timesteps, "
        f"fingerprint {corpus['fingerprint'][:12]}"
        for corpus in (before, now)
    )
    return [f"the corpus has changed (it had {was}, and has {is_now})"]
