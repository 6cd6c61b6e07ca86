"""A column's first cells show what it holds: prose, dates, step numbers or something else."""

import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from corpora.errors import InputError
from corpora.options import DATE_ORDERS
from corpora.readers.cells import (
    NO_VALUE,
    Several,
    is_filled,
    resembles_date,
    time_text,
)
from corpora.time.dates import read_times
from corpora.time.periods import Floats, this_year, years_of

_PARSED_CELLS, _COUNTED_CELLS, _COUNTED_CHARACTERS = 100, 200, 2_000
# Scripts without spaces, such as Chinese and Thai, count by the character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]|[^\W\d_]\S*")
_YEAR_FIRST = re.compile(r"([12]\d{3})(?:-[01]\d.*)?")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_STEP = re.compile(r"-?\d{1,3}(?:\.0)?")
_CALENDAR_NUMBER = re.compile(r"(?:1[5-9]|20)\d\d(?:\.0|[01]\d[0-3]\d)?")
_TIME_WORD = re.compile(r"(?i)date|time|year|decade|created|publi|posted|stamp|epoch|utc|\bts\b")
_WORDY_DATE = re.compile(r"(?:\w+,? )?\d\d?\w{0,2}\.? (?:de )?[^\W\d]+\.?,? (?:de )?\d{4}\b.{0,15}")
_ID_NAME = re.compile(r"(?i)(id|key|no|nr|number)$")


class Contents:
    """A column's contents are judged lazily, because its name usually settles its role."""

    def __init__(self, name: str, cells: Sequence[Any]) -> None:
        self.name, self._cells = name, cells

    @cached_property
    def filled(self) -> bool:
        return any(map(is_filled, self._cells))

    @cached_property
    def texts(self) -> list[str]:
        """Return the start of each cell as text, which is empty for what is no plain value."""
        return list(map(_start_of_text, self._cells))

    @cached_property
    def distinct(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self.texts)))

    @cached_property
    def _first_distinct(self) -> list[str]:
        """Return the start of `distinct`, without converting the cells after it."""
        all_text = set(map(type, self._cells)) == {str}  # other cells may not be hashable
        cells = dict.fromkeys(self._cells) if all_text else self._cells
        found: dict[str, None] = {}
        for text in filter(None, map(_start_of_text, cells)):
            found[text] = None
            if len(found) == _COUNTED_CELLS:
                break
        return list(found)

    @cached_property
    def _word_counts(self) -> list[int]:
        return [len(_WORD.findall(text)) for text in self._first_distinct]

    @property
    def words(self) -> float:
        """Return the mean number of words in a distinct value."""
        return sum(self._word_counts) / max(len(self._word_counts), 1)

    @property
    def in_lists(self) -> bool:
        return any(isinstance(cell, Several) for cell in self._cells)

    @cached_property
    def is_prose(self) -> bool:
        return self.words >= 1.5 and not self.in_lists and not self._mostly(resembles_date)

    @property
    def is_numbers(self) -> bool:
        return self._mostly(_NUMBER.fullmatch)

    @property
    def is_steps(self) -> bool:
        return self._mostly(_STEP.fullmatch)

    @cached_property
    def years(self) -> Floats:
        """Return the year in each of some evenly spaced rows, or NaN."""
        texts = self.texts[:: max(1, len(self.texts) // _PARSED_CELLS)]
        plain = [_YEAR_FIRST.fullmatch(text) for text in texts]
        if all(found or not text for found, text in zip(plain, texts, strict=True)):
            return np.array([int(found[1]) if found else np.nan for found in plain])
        # Dates whose order is open are still dates. Dating asks for the order later.
        for order in (None, *DATE_ORDERS):
            with suppress(InputError):
                days, steps = read_times(texts, order)
                return np.full(len(texts), np.nan) if steps else years_of(days)
        return np.where(list(map(bool, texts)), this_year(), np.nan)

    @property
    def readable(self) -> float:
        """Return the share of the filled cells that can be read as dates."""
        filled = sum(map(bool, self.texts[:: max(1, len(self.texts) // _PARSED_CELLS)]))
        return float(np.isfinite(self.years).sum() / max(filled, 1))

    @property
    def has_time_name(self) -> bool:
        return bool(_TIME_WORD.search(self.name))

    @cached_property
    def is_dates(self) -> bool:
        """Say whether the cells leave little doubt that they are dates, whatever the name."""
        if not self._mostly(resembles_date):
            return False
        # Almost any large number can be read as a Unix time or a spreadsheet's day.
        if (
            self.is_numbers
            and not self.has_time_name
            and not self._mostly(_CALENDAR_NUMBER.fullmatch, 0.95)
        ):
            return False
        years = self.years[np.isfinite(self.years)]
        return self.readable >= 0.8 and 1000 <= float(np.median(years)) <= this_year() + 1

    @property
    def could_name_groups(self) -> bool:
        """Say whether several values recur that are neither dates nor, as it seems, amounts."""
        if not set(map(type, self._cells)) <= {str, int, float, type(None)}:
            return False
        values = [cell for cell in self._cells if cell not in ("", None)]
        if not 5 <= len(set(values)) <= 0.95 * len(values) or self._mostly(_is_spelled_date):
            return False
        in_runs = 2 * sum(map(operator.eq, values, values[1:])) > len(values)
        return in_runs or not self.is_numbers or bool(_ID_NAME.search(self.name))

    @property
    def is_foreign_dates(self) -> bool:
        return self._mostly(_WORDY_DATE.fullmatch)

    def agrees_with(self, other: "Contents") -> bool:
        """Say whether two columns give the same year in most of the rows where both give one."""
        both = np.isfinite(self.years) & np.isfinite(other.years)
        return 2 * int((self.years == other.years).sum()) >= int(both.sum())

    def _mostly(self, test: Callable[[str], object], share: float = 0.8) -> bool:
        values = self._first_distinct
        return bool(values) and sum(bool(test(text)) for text in values) >= share * len(values)


def _is_spelled_date(text: str) -> bool:
    return bool(re.search(r"\d[-/.: ]", text)) and resembles_date(text)


def _start_of_text(cell: Any) -> str:
    try:
        text = time_text(cell)[:_COUNTED_CHARACTERS].strip()
    except UnicodeError:  # such as an image
        return ""
    return "" if text.lower() in NO_VALUE else text
