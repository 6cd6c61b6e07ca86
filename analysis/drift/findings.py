"""This module runs every analysis of drift on a corpus, and gathers what they find."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.drift.archive import measure_archive, measure_marks
from analysis.drift.boilerplate import find_boilerplate
from analysis.drift.change_points import find_change_points
from analysis.drift.distances import measure_distances
from analysis.drift.page import render, save
from analysis.drift.terms import Texts, find_terms
from analysis.drift.wording import terminal_lines
from analysis.drift.words import find_label_trends, find_trends
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.presets import is_running_text
from corpora.printing import framed, printable
from corpora.splits.sampling import generator

_FEW_CLUSTERS = 30


class Drift(dict[str, Any]):
    """The findings are a dictionary, ready for JSON, that a notebook shows as a page."""

    def save(self, path: str | Path) -> None:
        """Write the page, which needs no other file. Only an earlier such page is replaced."""
        save(self, Path(path))

    def _repr_html_(self) -> str:
        return framed(render(self))

    def __repr__(self) -> str:
        return "\n".join(map(printable, terminal_lines(self)))


def examine(options: CorpusOptions, frame: pd.DataFrame | None = None) -> Drift:
    """Load a corpus and analyse all of its dated text."""
    if frame is None and is_running_text(options):
        raise InputError(f"{options.corpus} is running text, and drift needs dates.")
    corpus = load_corpus(options, frame, whole_texts=True)
    texts, facts, seed = Texts(corpus), corpus.facts, options.seed
    if len(texts.labels) < 2:
        raise InputError(
            f"Drift needs text in two periods, and all of it is in {texts.labels[0]}. "
            "Choose a shorter --period, or check --time-column."
        )
    if not texts.is_word.any():
        raise InputError("The texts hold no words. Check --text-column.")
    notes = [f"Dropped {count:,} rows: {reason}." for reason, count in facts["dropped"].items()]
    if (clusters := len(np.unique(corpus.clusters))) < _FEW_CLUSTERS:
        notes.append(
            f"With only {clusters} independent texts or clusters, most changes are missed."
        )
    if copies := int((~texts.without_copies(texts.everything)).sum()):
        notes.append(f"The tests of words ignore copies of a text of the same period ({copies:,}).")
    terms = find_terms(texts)
    boilerplate, repeated = find_boilerplate(texts)
    changes = find_change_points(terms, generator(seed, "change points"))
    return Drift(
        corpus=facts["name"],
        source=facts["source"],
        credit=facts["credit"],
        notes=[*facts["notes"], *notes],
        texts=len(texts.rows),
        period=str(corpus.timeline.period),
        periods=texts.labels,
        words=texts.words_by_period(texts.everything).astype(int).tolist(),
        change_points=[change["period"] for change in changes],
        changes=changes,
        **find_trends(terms, boilerplate, generator(seed, "words")),
        by_label=find_label_trends(terms, boilerplate, generator(seed, "labels")),
        distances=measure_distances(terms, generator(seed, "distances")),
        archive=measure_archive(texts, boilerplate, generator(seed, "archive")),
        marks=measure_marks(texts, generator(seed, "marks")),
        boilerplate=repeated,
    )
