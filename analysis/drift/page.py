"""This module writes the findings as one self-contained web page."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from analysis.drift import wording
from analysis.drift.counts import SHUFFLES, per
from analysis.drift.scan import FALSE_DISCOVERY_RATE
from analysis.drift.words import MIN_RATIO
from analysis.rendering.templating import fill
from corpora.errors import InputError
from corpora.saving import replace_whole

_TICK_CHARACTERS = 34  # that fit side by side below the heat map
# Every page of drift has these two lines near its top.
_OUR_HEAD = re.compile(rb"content=\"default-src 'none';.*\n<title>How did .* change\?</title>")
_HEAD_BYTES = 4_000


def save(found: wording.Found, path: Path) -> None:
    """Write the page whole, unless that would replace a file of another kind."""
    try:
        if path.exists() and not _is_replaceable(path):
            raise InputError(f"{path} is not an earlier page of drift; choose another --out.")
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_whole(path, render(found).encode())
    except OSError as error:
        raise InputError(f"Could not write {path}: {error.strerror}.") from None


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return not head or bool(_OUR_HEAD.search(head))


def render(found: wording.Found) -> str:
    distances = found["distances"]
    size = len(distances["periods"])
    chance = float(np.sum(distances["baseline"])) / max(size * (size - 1), 1)
    ticks = max(_TICK_CHARACTERS // max(map(len, distances["periods"])), 1)
    return fill(
        "drift.html",
        found=found,
        wording=wording,
        bars=_bars,
        ticks=range(0, size, -(-size // ticks)),
        chance=chance,
        # With a floor under the scale, mere noise stays pale.
        darkest=max(float(np.max(distances["excess"])), chance / 2, 1e-3),
        shuffles=SHUFFLES,
        rate=FALSE_DISCOVERY_RATE,
        ratio=MIN_RATIO,
    )


def _bars(values: Sequence[float], sizes: Sequence[float] | None = None) -> str:
    """Return the SVG path of a bar chart that is 100 high, with a bar of width 1 for each value."""
    rates = per(np.array(values, float), np.array(sizes or 1, float))
    tops = 100 - 100 * rates / (rates.max() or 1)
    return "M0 100" + "".join(f"V{top:.0f}h1" for top in tops) + "V100z"
