"""This module finds the words and phrases that rose, fell or peaked."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from analysis.drift.counts import Counts, Floats, per
from analysis.drift.scan import KINDS, Scan, Window, any_change, locate, scan
from analysis.drift.terms import Terms
from corpora.dataset import Flags, Integers

MIN_RATIO = 2  # large samples make every small change significant
_LISTED, _LISTED_BY_LABEL = 50, 8
_LABELS, _MIN_LABELLED_TEXTS = 12, 50
_DATED = 16  # of the highest scoring terms, for each place in a list
_FILLER_WORDS = 20  # the commonest words, such as "the" and "of"
_LARGEST_RATIO = 20  # beyond this, a larger change does not rank higher
_EXAMPLES = 2

Trends = dict[str, list[Any]]  # records by kind


@dataclass(frozen=True)
class _Search:
    chosen: Flags  # [texts]
    counts: Counts
    tested: Integers  # the term in each column
    scan: Scan


def find_trends(terms: Terms, boilerplate: Flags, random: np.random.Generator) -> Trends:
    """List the whole corpus's changing terms. `boilerplate` flags tokens."""
    search = _search(terms, terms.texts.everything, random)
    if not any_change(search.scan):
        return {kind: [] for kind in KINDS}
    return _describe(terms, search, boilerplate, _LISTED)


def find_label_trends(
    terms: Terms, boilerplate: Flags, random: np.random.Generator
) -> dict[str, Trends]:
    """List the terms that change within each of the commonest labels."""
    labels = terms.texts.corpus.labels
    texts, sizes = np.arange(len(labels.rows)), labels.counts()
    owners = np.repeat(texts, labels.rows.lengths)
    searches = {
        labels.names[label]: _search(
            terms, np.isin(texts, owners[labels.rows.values == label]), random
        )
        for label in np.argsort(-sizes, kind="stable")[:_LABELS].tolist()
        if sizes[label] >= _MIN_LABELLED_TEXTS
    }
    if not searches or not any_change(*(search.scan for search in searches.values())):
        return {}
    return {
        name: trends | {"words": terms.texts.words_by_period(search.chosen).astype(int).tolist()}
        for name, search in searches.items()
        if any((trends := _describe(terms, search, boilerplate, _LISTED_BY_LABEL)).values())
    }


def _search(terms: Terms, chosen: Flags, random: np.random.Generator) -> _Search:
    counts, tested = terms.counts(chosen)
    return _Search(chosen, counts, tested, scan(counts, MIN_RATIO, random))


def _describe(terms: Terms, search: _Search, boilerplate: Flags, most: int) -> Trends:
    """Date the discoveries, and describe the most telling of each kind."""
    columns, q_values = search.scan.discoveries()
    counts, sizes = search.counts.totals()
    uses = {terms.names[search.tested[column]]: counts[:, column].sum() for column in columns}
    ranked = []
    for column in columns[: _DATED * most].tolist():
        term, series = int(search.tested[column]), counts[:, column].astype(float)
        if _repeats_a_word(terms, term, uses):
            continue
        window = locate(series, sizes, search.counts.dispersion[column])
        inside, outside = window.rates(series, sizes)
        # Weighing by the size of the change puts telling words before merely common ones.
        size = np.log(inside / max(outside, inside / _LARGEST_RATIO))
        places = terms.places(term)
        places = places[search.chosen[terms.texts.text_of[places]]]
        stock = bool(boilerplate[places].mean() > 0.5)
        ranked.append((stock, -search.scan.observed[column] * size, column, window, places))
    trends: Trends = {kind: [] for kind in KINDS}
    words = terms.texts.words_by_period(search.chosen)
    for stock, _, column, window, places in sorted(ranked):
        if len(trends[window.kind]) < most:
            trends[window.kind].append(
                {"word": terms.names[search.tested[column]]}
                | _course(terms, places, window, words)
                | {"q": round(float(q_values[column]), 6), "boilerplate": stock}
                | {"examples": list(_examples(terms, places, window))}
            )
    return trends


def _repeats_a_word(terms: Terms, term: int, uses: dict[str, float]) -> bool:
    """Say whether a phrase adds nothing to a word that was found, as "in iraq" to "iraq"."""
    if term < terms.words:
        return False
    name, fillers = terms.names[term], terms.names[:_FILLER_WORDS]
    first, second = name.split(" ")
    return any(
        word in uses and (other in fillers or uses[word] > 2 * uses[name])
        for word, other in ((first, second), (second, first))
    )


def _course(terms: Terms, places: Integers, window: Window, words: Floats) -> dict[str, Any]:
    """Count every use of a term, also those in copies, among each period's `words`."""
    texts = terms.texts
    counts = np.bincount(texts.periods[texts.text_of[places]], minlength=len(words))
    series = counts.astype(float)
    inside, outside = window.rates(series, words)
    peak = window.start + int(per(series, words)[window.start : window.end].argmax())
    return window.dates(texts.labels) | {
        "peak": texts.labels[peak],
        "count": len(places),
        "per_million_inside": round(1e6 * inside, 1),
        "per_million_outside": round(1e6 * outside, 1),
        "counts": counts.tolist(),
    }


def _examples(terms: Terms, places: Integers, window: Window) -> Iterator[dict[str, str]]:
    """Quote uses that are evenly spread over the term's window."""
    texts = terms.texts
    periods = texts.periods[texts.text_of[places]]
    inside = np.flatnonzero((periods >= window.start) & (periods < window.end))
    for index in np.unique(inside[len(inside) * np.arange(1, _EXAMPLES + 1) // (_EXAMPLES + 1)]):
        yield {"period": texts.labels[periods[index]], "text": texts.around(int(places[index]))}
