"""This module reads the TOML configuration as people type it."""

import re
from pathlib import Path
from typing import Any

from corpora.config import read_config, tidy_key, tidy_keys
from study.store.migrate import migrate_repeat_file

Tables = dict[str, Any]  # a configuration, or a part of one, that has not been checked yet

_BY_MODEL = ("recipe", "space")


def read_config_file(path: Path) -> Tables:
    """Read a configuration file, or say what is wrong with it."""
    return migrate_repeat_file(_tidy(read_config(path)))


def tidy_name(name: str) -> str:
    """Give a model's name its usual spelling. Only `package:Class` keeps its letter case."""
    model, plus, kind = (part.strip() for part in name.partition("+"))
    if ":" not in model:
        model = re.sub(r"[_ ]", "-", model.lower())
    return model + plus + kind.lower()


def tidy_names(value: Any) -> Any:
    """Accept `"LSTM, drlm"` as well as a list. Anything else is left for the check to refuse."""
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        return value
    return list(dict.fromkeys(tidy_name(name) for name in names if name.strip()))


def _tidy(table: Tables, keys_are_models: bool = False) -> Tables:
    """Give the keys of a table, and of those within it, their usual spelling."""
    return {
        name: _tidy(value, name in _BY_MODEL) if isinstance(value, dict) else value
        for name, value in tidy_keys(table, tidy_name if keys_are_models else tidy_key).items()
    }
