"""A budget, a configuration file and flags together give a corpus's options.

A study and `corpora.inspect` both start here, so they see the same text.
"""

import datetime
import difflib
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from corpora.errors import InputError

if TYPE_CHECKING:
    from corpora.options import CorpusOptions

BUDGET_LIMITS: dict[str, dict[str, int]] = {
    "smoke": {"max_tokens": 12_000, "max_vocabulary": 300},
    "quick": {"max_tokens": 200_000, "max_vocabulary": 4_000},
    "standard": {},
    "paper": {},
}
MAX_DEPTH = 20
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_LONG_DOTTED_KEY = re.compile(rf"(?m)(?:^\[*|[{{,])(?:{_KEY_PART}\.){{{MAX_DEPTH + 1}}}")
_PATH_KEYS = ("corpus", "data", "label_file")


def read_config(path: Path) -> dict[str, Any]:
    """Read a TOML file, and tidy its top-level keys and its `[corpus]` table."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the configuration {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, which TOML requires: save it as UTF-8") from None
    try:
        values = tidy_keys(_parse(text, path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_hint(text, error)}") from None
    if isinstance(values.get("corpus"), str):
        values["corpus"] = {"corpus": values["corpus"]}
    if isinstance(values.get("corpus"), dict):
        corpus = values["corpus"] = tidy_keys(values["corpus"])
        for key in _PATH_KEYS:
            if isinstance(corpus.get(key), str):
                corpus[key] = _beside(path, corpus[key])
    return values


def _parse(text: str, path: Path) -> dict[str, Any]:
    too_deep = InputError(f"{path} nests tables or lists deeper than the limit of {MAX_DEPTH}")
    # The parser takes quadratic time over a dotted key, so a long one is refused before it starts.
    if _LONG_DOTTED_KEY.search(text):
        raise too_deep
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [values]
    for _ in range(MAX_DEPTH + 1):
        tables = (value.values() for value in level if isinstance(value, dict))
        lists = (value for value in level if isinstance(value, list))
        level = list(chain(*tables, *lists))
    if level:
        raise too_deep
    return values


def tidy_key(key: str) -> str:
    """Spell a key in lower case, with underscores for hyphens and spaces."""
    return re.sub(r"[- ]", "_", key.strip().lower())


def tidy_keys(table: Mapping[str, Any], spell: Callable[[str], str] = tidy_key) -> dict[str, Any]:
    """Respell one table's keys, and write its dates as text."""
    tidy: dict[str, Any] = {}
    for key, value in table.items():
        if (name := spell(key)) in tidy:
            raise InputError(f"the configuration gives {name!r} twice")
        tidy[name] = value.isoformat() if isinstance(value, datetime.date) else value
    return tidy


def resolve_options(
    flags: Mapping[str, Any], budget: str | None, config: Mapping[str, Any]
) -> "CorpusOptions":
    """Let the flags beat the configuration, which beats the budget. No budget sets no limits."""
    # These are slow to import, and --help needs neither.
    from pydantic import ConfigDict, ValidationError, create_model

    from corpora.options import CorpusOptions

    name = str(budget or config.get("budget", "paper")).strip().lower()
    if name not in BUDGET_LIMITS:
        raise InputError(f"unknown budget {name!r}; choose from {', '.join(BUDGET_LIMITS)}")
    if not isinstance(table := config.get("corpus", {}), dict):
        raise InputError(f"corpus is {table!r}: give a name, a path or a [corpus] table")
    given = {key: value for key, value in flags.items() if value is not None}
    values = {"seed": config.get("seed", 0), **BUDGET_LIMITS[name], **table, **given}
    if "corpus" not in values:
        raise InputError("name a corpus, such as sotu or your own file")
    known = [field.name for field in fields(CorpusOptions)]
    for key in values:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1, cutoff=0)
            raise InputError(
                f"unknown configuration key 'corpus.{key}'; did you mean {close[0]!r}?"
            )
    lenient = ConfigDict(coerce_numbers_to_str=True)
    model: Any = create_model("Config", __config__=lenient, corpus=(CorpusOptions, ...))
    try:
        return model(corpus=values).corpus
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "value_error":
            raise InputError(str(problem["ctx"]["error"])) from None
        place = ".".join(map(str, problem["loc"]))
        raise InputError(f"{place} is {problem['input']!r}: {problem['msg'].lower()}") from None


def _beside(config: Path, name: str) -> str:
    """Look for a relative path beside the configuration first. A bare word is a name."""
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
