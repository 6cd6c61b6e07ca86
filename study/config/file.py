"""Reading the TOML configuration as people type it."""

import datetime
import re
import tomllib
from pathlib import Path
from typing import Any

from corpora.errors import InputError

_PATH_KEYS = ("corpus", "data", "label_file")
_BY_MODEL = ("recipe", "space")


def read_config_file(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the configuration {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, which TOML requires: save it as UTF-8") from None
    try:
        values = _tidy(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_hint(text, error)}") from None
    if isinstance(values.get("corpus"), str):
        values["corpus"] = {"corpus": values["corpus"]}
    corpus = values.get("corpus")
    for key in _PATH_KEYS:
        if isinstance(corpus, dict) and isinstance(corpus.get(key), str):
            corpus[key] = _beside(path, corpus[key])
    return values


def tidy_name(name: str) -> str:
    """A model's name in any letter case, except that `package:Class` must keep its own."""
    model, plus, kind = (part.strip() for part in name.partition("+"))
    return (model if ":" in model else re.sub(r"[_ ]", "-", model.lower())) + plus + kind.lower()


def _tidy(table: dict[str, Any], keys_are_models: bool = False) -> dict[str, Any]:
    """Keys match in any letter case, and with hyphens as in the flags."""
    tidy: dict[str, Any] = {}
    for key, value in table.items():
        name = tidy_name(key) if keys_are_models else re.sub(r"[- ]", "_", key.strip().lower())
        if name in tidy:
            raise InputError(f"the configuration gives {name!r} twice")
        if isinstance(value, dict):
            value = _tidy(value, name in _BY_MODEL)
        elif isinstance(value, datetime.date):
            value = value.isoformat()
        tidy[name] = value
    return tidy


def _beside(config: Path, name: str) -> str:
    """A relative path is looked for beside the configuration first; a bare word is a name."""
    if re.search(r"[\x00-\x1f]", name):
        raise InputError(f"the path {name!r} holds an escape: put it in 'single quotes'")
    path = config.parent / Path(name).expanduser()
    return str(path) if re.search(r"[./\\]", name) and path.exists() else name


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    place = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().split("\n")[-1]
    hints = {
        r"^```": "remove the Markdown fence",
        r"[“”‘’]": 'use straight quotes (")',
        r"\u00a0": "it holds a non-breaking space",
        r"\\": "put a Windows path in 'single quotes'",
        r"=\s*(True|False|TRUE|FALSE)\b": "write true and false in lower case",
        r"=\s*(\d+,\d|\.\d)": "write numbers as 0.5 or 10000",
        r"=\s*\[?\s*(?!true|false)\d*[A-Za-z./]": 'put text in "quotes"',
        r"^[^=]*:": "write key = value",
    }
    found = next((hint for pattern, hint in hints.items() if re.search(pattern, line)), None)
    return f" in {line.strip()!r}" + (f"; {found}" if found else "")
