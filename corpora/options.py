"""The options say which corpus to read and how to prepare it.

Commands import this module to start up, so it needs nothing but the standard library.
"""

import io
import re
from dataclasses import dataclass, fields
from pathlib import Path

from corpora.errors import InputError

USUAL_MAX_DROPPED = 10
DATE_ORDERS = ("dmy", "mdy", "ymd")
_PERIOD_SPELLINGS = {
    "step": ("steps",),
    "day": ("daily", "days", "d"),
    "week": ("weekly", "weeks", "w"),
    "month": ("monthly", "months", "m"),
    "quarter": ("quarterly", "quarters", "q"),
    "year": ("yearly", "years", "annual", "y"),
}
_MINIMUM = {
    "min_count": 1,
    "max_vocabulary": 3,
    "max_tokens": 100,
    "max_length": 2,
    "seed": 0,
    "max_dropped": 0,
    "rewind": 1,
    "subwords": 300,
}
_MAXIMUM = {"max_length": 10_000, "subwords": 1_000_000, "max_dropped": 100}
_NAME = re.compile(r"(?!\.)[^/\\\x00-\x1f\x7f]{1,60}")
_SWITCHES = ("pretokenised", "shuffle_dates", "equal_timesteps")


@dataclass(frozen=True)
class CorpusOptions:
    """An option that is `None` is left to the corpus's preset, or to what its files hold."""

    corpus: str  # a built-in's name, or a file or folder
    data: str | None = None  # local files for a built-in corpus
    text_column: str | None = None
    time_column: str | None = None
    label_column: str | None = None  # "none" reads no labels
    cluster_column: str | None = None  # "none" makes each text a cluster of its own
    split_column: str | None = None
    id_column: str | None = None
    label_file: str | None = None  # joined by id
    label_separator: str | None = None  # "" never splits
    period: str | None = None
    train_until: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    pretokenised: bool | None = None
    min_count: int | None = None
    max_vocabulary: int | None = None  # the special words included
    max_tokens: int | None = None  # subsample to about this many
    max_length: int | None = None  # words; longer documents are split
    shuffle_dates: bool = False
    equal_timesteps: bool = False
    seed: int = 0
    rewind: int | None = None  # timesteps by which the cut moves back; the test text is left out
    subwords: int | None = None  # the size of a vocabulary of byte-pair pieces, in place of words
    name: str | None = None  # in tables and in the name of a study's folder
    max_dropped: int | None = None  # percent of the texts that may be unusable

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                _check_value(field.name, value)
        for name, limit in _MAXIMUM.items():
            if (value := getattr(self, name) or 0) > limit:
                raise InputError(f"{name} is {value:,}; the limit is {limit:,}.")
        if self.name is not None and not _NAME.fullmatch(self.name):
            raise InputError(
                f"--name {self.name[:100]!r} must suit a folder too: give at most 60 characters, "
                "without a slash or a leading dot."
            )
        if self.period is not None:
            parse_period(self.period)
        if self.date_order is not None and self.date_order.lower() not in DATE_ORDERS:
            choices = ", ".join(DATE_ORDERS)
            raise InputError(f"--date-order must be one of {choices}, not {self.date_order!r}.")
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except (LookupError, ValueError):
                raise InputError(
                    f"--encoding {self.encoding!r} is unknown. Try utf-8, utf-16 or cp1252."
                ) from None

    @property
    def path(self) -> Path:
        return user_path(self.data or self.corpus)

    @property
    def droppable(self) -> int:
        return USUAL_MAX_DROPPED if self.max_dropped is None else self.max_dropped

    @property
    def declines_labels(self) -> bool:
        return (self.label_column or "").lower() == "none"

    @property
    def declines_clusters(self) -> bool:
        return (self.cluster_column or "").lower() == "none"

    def named_columns(self) -> dict[str, str]:
        """Return the columns of the corpus's own files that the user has named, by role."""
        roles = ["text", "time", "label", "cluster", "split", "id"]
        if self.label_file or self.declines_labels:
            roles.remove("label")
        if self.declines_clusters:
            roles.remove("cluster")
        return {role: name for role in roles if (name := getattr(self, f"{role}_column"))}


def parse_period(text: str) -> tuple[str, int]:
    """Return the unit of a typed period, and how many of them it lasts."""
    name = text.strip().lower()
    if name in ("decade", "decades"):
        return "year", 10
    if years := re.fullmatch(r"([1-9]\d{0,2})[ -]?(?:y|yr|years?|yearly)?", name):
        return "year", int(years[1])
    for unit, spellings in _PERIOD_SPELLINGS.items():
        if name == unit or name in spellings:
            return unit, 1
    raise InputError(
        f"--period {text!r} is unknown. Use day, week, month, quarter, year, "
        "a number of years such as 5y, decade, or step."
    )


def user_path(text: str) -> Path:
    """Turn a typed path into a `Path`, expanding `~`."""
    try:
        path = Path(text).expanduser()
        path.exists()  # raises for a name that no file can have
    except (OSError, RuntimeError) as error:
        raise InputError(f"{text[:200]} cannot be read: {error}") from None
    return path


def _check_value(name: str, value: object) -> None:
    if name in _MINIMUM:
        valid = type(value) is int and value >= _MINIMUM[name]
        expected = f"a whole number of at least {_MINIMUM[name]}"
    elif name in _SWITCHES:
        valid, expected = isinstance(value, bool), "true or false"
    else:
        valid = isinstance(value, str) and (bool(value.strip()) or name == "label_separator")
        expected = "text that is not empty"
    if not valid:
        raise InputError(f"{name} must be {expected}, not {value!r}.")
