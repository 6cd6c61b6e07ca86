"""This module finds changes in how the texts were collected, which can pass for drift."""

from typing import Any

import numpy as np
from scipy import sparse

from analysis.drift.counts import Counts, Floats, deviance, per
from analysis.drift.scan import Window, any_change, locate, scan
from analysis.drift.terms import Texts, commonest
from corpora.dataset import Flags

_MIN_RATIO, _MIN_MARK_RATIO = 1.15, 2.5
_MIN_VOLUME_RATIO, _MIN_VOLUME_DEVIANCE = 1.5, 30
_MARKS, _NAMED_MARKS, _MIN_MARK_SHARE = 30, 4, 0.002

Measure = dict[str, Any]  # its `values` by period, and its main `change` or None


def measure_archive(
    texts: Texts, boilerplate: Flags, random: np.random.Generator
) -> dict[str, Measure]:
    """Measure the volume, length, punctuation, boilerplate and duplicates of each period."""
    assert texts.corpus.written is not None
    ones = np.ones(len(texts.rows))
    fractions = {
        "length": (texts.lengths, ones),
        "punctuation": (texts.count(texts.is_mark), texts.rows.lengths),
        "boilerplate": (texts.count(boilerplate) > 0, ones),
        "duplicates": (texts.corpus.written["copies"].to_numpy() > 0, ones),
    }
    measures = {"volume": _volume(texts)}
    for name, (values, sizes) in fractions.items():
        column = sparse.csr_array(values[:, None].astype(float))
        counts = Counts.of_texts(column, sizes.astype(float), texts.periods, texts.corpus.clusters)
        changed = bool(values.any()) and any_change(scan(counts, _MIN_RATIO, random))
        measures[name] = _measure(texts, counts, 0, changed)
    return measures


def measure_marks(texts: Texts, random: np.random.Generator) -> dict[str, Measure]:
    """Measure the punctuation marks whose use changed most, as shares of the tokens."""
    tokens = np.flatnonzero(texts.is_mark)
    marks, ranks = commonest(texts.rows.values[tokens], _MARKS)
    cells = texts.text_of[tokens[ranks >= 0]], ranks[ranks >= 0]
    matrix = sparse.csr_array((np.ones(len(cells[0])), cells), (len(texts.rows), len(marks)))
    sizes = texts.rows.lengths.astype(float)
    counts = Counts.of_texts(matrix, sizes, texts.periods, texts.corpus.clusters)
    found = scan(counts, _MIN_MARK_RATIO, random)
    changed = found.discoveries()[0].tolist() if any_change(found) else []
    measures = [(texts.names[marks[c]], _measure(texts, counts, c, True)) for c in changed]
    common = [(mark, m) for mark, m in measures if m["change"]["inside"] >= _MIN_MARK_SHARE]
    return dict(common[:_NAMED_MARKS])


def _measure(texts: Texts, counts: Counts, column: int, changed: bool) -> Measure:
    totals, sizes = counts.totals()
    series, change = totals[:, column], None
    if changed:
        change = _change(texts, locate(series, sizes, counts.dispersion[column]), series, sizes)
    return {"values": per(series, sizes).round(5).tolist(), "change": change}


def _volume(texts: Texts) -> Measure:
    """Judge the number of texts by a threshold, because shuffling the dates leaves it as it is."""
    volume = np.bincount(texts.periods).astype(float)
    ones = np.ones(len(volume))
    window = locate(volume, ones, 1)
    inside, outside = window.rates(volume, ones)
    width = np.array([window.end - window.start])
    strong = deviance(inside * width, volume.sum(), width / len(volume))[0] >= _MIN_VOLUME_DEVIANCE
    changed = strong and inside >= _MIN_VOLUME_RATIO * outside
    change = _change(texts, window, volume, ones) if changed else None
    return {"values": volume.astype(int).tolist(), "change": change}


def _change(texts: Texts, window: Window, series: Floats, sizes: Floats) -> dict[str, Any]:
    inside, outside = (round(rate, 5) for rate in window.rates(series, sizes))
    return {"kind": window.kind, **window.dates(texts.labels), "inside": inside, "outside": outside}
