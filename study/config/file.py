"""This module reads the TOML configuration as people type it, and writes one."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from corpora.config import read_config, tidy_key, tidy_keys

_BY_MODEL = ("recipe", "space")


def read_config_file(path: Path) -> dict[str, Any]:
    """Read a configuration file, or say what is wrong with it."""
    return _tidy(read_config(path))


def as_toml(table: Mapping[str, Any], place: str = "") -> str:
    """Write a configuration as TOML, leaving out what is unset."""
    lines, inner = [], []
    for name, value in table.items():
        key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name)
        if isinstance(value, Mapping):
            inner.append(as_toml(value, f"{place}.{key}" if place else key))
        elif value is not None:
            lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}\n")
    return (f"\n[{place}]\n" if place and lines else "") + "".join(lines + inner)


def tidy_name(name: str) -> str:
    """Give a model's name its usual spelling. Only `package:Class` keeps its letter case."""
    model, plus, kind = (part.strip() for part in name.partition("+"))
    return (model if ":" in model else re.sub(r"[_ ]", "-", model.lower())) + plus + kind.lower()


def _tidy(table: dict[str, Any], keys_are_models: bool = False) -> dict[str, Any]:
    """Give the keys of a table, and of those within it, their usual spelling."""
    return {
        name: _tidy(value, name in _BY_MODEL) if isinstance(value, dict) else value
        for name, value in tidy_keys(table, tidy_name if keys_are_models else tidy_key).items()
    }
