"""What an earlier release stored is brought to today's format here, as it is loaded.

No other code knows of older formats. Each step has a stored example in `tests/study/stored`.
"""

from collections.abc import Callable
from typing import Any

from study.store.files import FolderError

Stored = dict[str, Any]  # the plain contents of a file

DEFINITION, CORPUS, MODEL = "study.json", "corpus.json", "saved model"
FORMAT = 2  # of a study folder
MODEL_FORMAT = 2


def migrate(kind: str, stored: Stored, version: int) -> Stored:
    """Take what was stored in some version of a format through every later step."""
    steps = _STEPS[kind]
    if version > len(steps) + 1:
        raise FolderError(
            f"it has format {version}, and this driftstudy reads up to {len(steps) + 1}: "
            "upgrade driftstudy"
        )
    for step in steps[version - 1 :]:
        stored = step(stored)
    return stored


def _definition_from_1(stored: Stored) -> Stored:
    """Format 1 named the rules that a study began with, and not the keys that its user gave.
    Its models shared Adam, as a model that joins them must."""
    config = stored["config"]
    config = config | {
        "corpus": _without(config["corpus"], "reader_version"),
        "search": _without(config["search"], "version"),
        "optimiser": "adam",
    }
    return stored | {"config": config, "chosen": _chosen_in_1(config)}


def _chosen_in_1(config: Stored) -> list[tuple[str, ...]]:
    """List the keys whose values no budget of those releases can have set."""
    chosen: list[tuple[str, ...]] = [("seed",)]
    chosen += [("search", key) for key in ("prune", "sampler", "objective")]
    sized = ("max_tokens", "max_vocabulary", "subwords")
    chosen += [("corpus", key) for key in config["corpus"] if key not in sized]
    for table in ("recipe", "space"):
        chosen += [(table, owner, key) for owner, keys in config[table].items() for key in keys]
    if "time_limit" in config:
        return [key for key in chosen if key != ("recipe", "all", "head")]
    return chosen


def _corpus_from_1(stored: Stored) -> Stored:
    """Every end token was scored, and the first release did not count unknown words by split."""
    settings = {name: {"unknown_share": None} | facts for name, facts in stored["settings"].items()}
    return stored | {"settings": settings, "scores_ends": True}


def _model_from_1(stored: Stored) -> Stored:
    """Format 1 always held the study's text, its whole definition and its corpus's description."""
    origin, learnt = dict(stored["origin"]), stored["learnt"]
    models, arrays = origin.pop("definition")["models"], origin.pop("arrays")
    parent = origin["name"].partition("+")[0]
    origin["base"] = models[parent].get("base", parent)
    origin["code"] = models[parent].get("code")
    origin["shares_date_features"] = origin["is_of_every_period"] = False
    origin["adapting"] = [name for name, traits in models.items() if traits["adapts"]]
    origin["corpus"] = {key: origin["corpus"][key] for key in ("tokeniser", "period", "timeline")}
    method = {"timestep": learnt["seen"], **learnt["method"]}
    later = method.pop("text", None)
    # The texts of each call of `update` were numbered from 0.
    given = later["timesteps"][later["ids"] == 0].tolist() if later else []
    return {
        "kind": "network",
        "origin": origin,
        "learnt": {
            "timestep": learnt["seen"],
            "date": learnt["date"],
            "given": given,
            "method": method,
        },
        "text": {"study": arrays, "later": later},
    }


def migrate_repeat_file(config: Stored) -> Stored:
    """Open the `repeat.toml` of a format 1 study, which names today's rules as version 2."""
    config = dict(config)
    for table, key in (("corpus", "reader_version"), ("search", "version")):
        if isinstance(config.get(table), dict) and config[table].get(key) == 2:
            config[table] = _without(config[table], key)
            config.setdefault("optimiser", "adam")
    return config


def _without(table: Stored, key: str) -> Stored:
    return {name: value for name, value in table.items() if name != key}


# The first step of each kind leads from format 1 to 2.
_STEPS: dict[str, list[Callable[[Stored], Stored]]] = {
    DEFINITION: [_definition_from_1],
    CORPUS: [_corpus_from_1],
    MODEL: [_model_from_1],
}
