"""This module writes the findings as one self-contained web page."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from analysis.drift import tables, wording
from analysis.drift.counts import per
from analysis.drift.lookup import Lookup
from analysis.drift.meaning.ranking import PEER_SHARE
from analysis.drift.scan import FALSE_DISCOVERY_RATE, KINDS
from analysis.drift.trends import MIN_RATIO
from analysis.rendering.latex import latex
from analysis.rendering.templating import fill
from corpora.errors import InputError
from corpora.saving import replace_whole

# Every page of drift has these two lines near its top.
_OUR_HEAD = re.compile(rb"content=\"default-src 'none';.*\n<title>How did .* change\?</title>")
_HEAD_BYTES = 4_000


def check_place(path: Path) -> None:
    """Refuse a path at which the page would replace a file of another kind."""
    with _writing(path):
        if path.exists() and not _is_replaceable(path):
            raise InputError(f"{path} is not an earlier page of drift; choose another --out.")


def save(page: str, path: Path) -> None:
    """Write the page whole, or not at all."""
    check_place(path)
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_whole(path, page.encode())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Could not write {path}: {error.strerror}.") from None


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return not head or bool(_OUR_HEAD.search(head))


def render(found: wording.Found, lookup: Lookup) -> str:
    """Return the page, with the index of its search box and its downloads inside it."""
    distances = found["distances"]
    size = len(distances["periods"])
    chance = float(np.sum(distances["baseline"])) / max(size * (size - 1), 1)
    script = (files("analysis.rendering") / "templates" / "drift.js").read_text(encoding="utf-8")
    return fill(
        "drift.html",
        found=found,
        wording=wording,
        tables=tables,
        every_word=tables.words(_every_record(lookup)).csv(),
        index=Markup(lookup.index()),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        address=_address,
        latex=latex,
        bars=_bars,
        ticks=_ticks,
        chance=chance,
        # With a floor under the scale, mere noise stays pale.
        darkest=max(float(np.max(distances["excess"])), chance / 2, 1e-3),
        rate=FALSE_DISCOVERY_RATE,
        ratio=MIN_RATIO,
        peer_share=PEER_SHARE,
    )


def _every_record(lookup: Lookup) -> dict[str, list[Any]]:
    return {kind: list(map(lookup.words.record, lookup.words.of_kind(kind))) for kind in KINDS}


def _address(text: str, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(text.encode()).decode()}"


def _ticks(labels: Sequence[str], characters: int) -> range:
    """Choose evenly spaced labels, which together have no more than so many characters."""
    fitting = max(characters // (max(map(len, labels)) + 2), 1)
    return range(0, len(labels), -(-len(labels) // fitting))


def _bars(values: Sequence[float], sizes: Sequence[float] | None = None) -> tuple[str, float]:
    """Return the SVG path of bars that are 1 wide and up to 100 high, and the highest rate."""
    rates = per(np.array(values, float), np.array(sizes or 1, float))
    tops = np.rint(100 - 100 * rates / (rates.max() or 1)).astype(int).tolist()
    steps = "".join(f"V{top}h{len(list(run))}" for top, run in groupby(tops))
    return f"M0 100{steps}V100z", float(rates.max())
