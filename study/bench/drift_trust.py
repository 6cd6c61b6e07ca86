"""These rows check that `drift` finds nothing in null corpora, and dates a word planted in them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from analysis.drift import drift
from study.bench.null_corpora import FIRST_YEAR, KINDS, YEARS, Pool, plant_word
from study.bench.rows import Row, share_row

_LISTS = ("rising", "falling", "peaking")
_PLANTED, _SHARE = "zeitgeistery", 0.03
_MARGIN = 4  # years that lie before a planted word's date, and from it on
_AMONG = ("threads and reposts", "hidden threads and reposts")
_NEWS_WORDS = ("iraq", "obama", "coronavirus")


def shows_change(found: dict[str, Any]) -> bool:
    """Say whether the findings hold any change point or any changing word."""
    return any(found[key] for key in ("change_points", *_LISTS, "seasonal", "by_label"))


def false_findings(pool: Pool, kind: str, draws: int) -> int:
    """Count the null corpora of a kind in which something is found."""
    frames = (KINDS[kind](pool, np.random.default_rng(seed)) for seed in range(draws))
    return sum(shows_change(drift(frame)) for frame in frames)


def exact_dates(pool: Pool, kind: str, draws: int) -> int:
    """Count the corpora in which a planted word, and the only change point, have the true date."""
    exact = 0
    for random in map(np.random.default_rng, range(draws)):
        frame = KINDS[kind](pool, random)
        year = FIRST_YEAR + int(random.integers(_MARGIN, YEARS - _MARGIN + 1))
        found = drift(plant_word(frame, _PLANTED, year, _SHARE, random))
        dates = [record["from"] for record in found["rising"] if record["word"] == _PLANTED]
        exact += dates == found["change_points"] == [str(year)]
    return exact


def null_rows(pool: Pool, draws: int) -> Iterator[Row]:
    for kind in KINDS:
        check = f"any change point or changing word: {kind}"
        yield share_row(check, false_findings(pool, kind, draws), draws, most=0.065)


def planted_rows(pool: Pool, draws: int) -> Iterator[Row]:
    for kind in _AMONG:
        check = f"a word in {_SHARE:.0%} of the later texts is dated exactly: {kind}"
        yield share_row(check, exact_dates(pool, kind, draws), draws, least=0.8)


def news_row(news: Path) -> Row:
    """Look for three well-known words in American headlines that span 2002 to 2020."""
    found = drift(news, label_column="none")
    listed = {record["word"] for key in _LISTS for record in found[key]}
    shown = [word for word in _NEWS_WORDS if word in listed]
    measured, target = ", ".join(shown) or "none", ", ".join(_NEWS_WORDS)
    return Row("the news shows", measured, target, measured == target)
