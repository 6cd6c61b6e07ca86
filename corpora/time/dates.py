"""This module reads a column of dates, however they are spelled, as days since 1970 in UTC."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from corpora.packed import blocks, factorised, pack, unpacked
from corpora.time.numeric import numeric_days, spell_packed
from corpora.time.periods import Floats
from corpora.time.spelled import PARSED_ROWS, settle_order, spelled_day, spelled_days

_FIRST_DAY, _LAST_DAY = np.array(["0001-01-01", "9999-12-31"], "datetime64[D]").astype(int)
_DOTTED_MONTH = r"\d\d?\.[12]\d{3}"  # such as 03.2013, which looks like a number


def read_times(
    cells: Sequence[str] | pd.Series, order: str | None, steps: bool = False
) -> tuple[Floats, bool]:
    """Return each cell's time, or NaN, and whether the times are plain step numbers."""
    codes, distinct = factorised(cells if isinstance(cells, pd.Series) else pack(cells))
    texts = pack(map(_tidy, unpacked(distinct))).astype("string")
    del distinct
    parsed = (pd.to_numeric(block, errors="coerce") for block in blocks(texts, PARSED_ROWS))
    numbers = np.concatenate([block.to_numpy(float, na_value=np.nan) for block in parsed])
    numbers[~np.isfinite(numbers) | texts.str.fullmatch(_DOTTED_MONTH).to_numpy(bool)] = np.nan
    if not steps and (packed := spell_packed(numbers, order)):
        texts.iloc[list(packed)], numbers[list(packed)] = list(packed.values()), np.nan
    numeric = ~np.isnan(numbers)
    times = np.full(len(texts), np.nan)
    if not numeric.all():
        times[~numeric] = spelled_days(texts[~numeric], order)

    in_rows = numbers[codes][numeric[codes]]
    typical = float(np.median(in_rows)) if len(in_rows) else np.nan
    mostly_numbers = len(in_rows) > np.isfinite(times[codes]).sum()
    if steps or (mostly_numbers and abs(typical) < 1000):
        whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)
        return np.where(whole, numbers, np.nan)[codes], True
    times[numeric] = numeric_days(numbers[numeric], abs(typical) >= 1e8)
    times[(times < _FIRST_DAY) | (times > _LAST_DAY)] = np.nan
    return times[codes], False


def read_day(text: str, order: str | None, last: bool = False) -> float:
    """Return one date's day, or NaN. A year, quarter or month gives its first day or `last`."""
    day = float(read_times([text], order)[0][0]) if not re.fullmatch(r"\d{1,3}", text) else np.nan
    text = _tidy(text)
    if last and not np.isnan(day) and not re.fullmatch(r"\d{5,}", text):
        return float(np.fmax(day, spelled_day(text, settle_order([text], order), last)))
    return day


def _tidy(cell: str) -> str:
    if not cell.isascii():
        cell = re.sub(r"[‐-―−年月]", "-", unicodedata.normalize("NFKC", cell))
        cell = cell.replace("日", "").replace("’", "'")
    return cell.strip().strip("'").rstrip("-")
