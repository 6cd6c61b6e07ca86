"""This module runs every analysis of drift on a corpus, and gathers what they find."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.drift import page
from analysis.drift.archive import Archive
from analysis.drift.boilerplate import find_boilerplate
from analysis.drift.change_points import find_changes, largest_difference
from analysis.drift.distances import measure_distances
from analysis.drift.groups import compare_groups, file_part, largest_groups, names_of_files
from analysis.drift.lookup import Lookup
from analysis.drift.meaning.ranking import Encoder, load_encoder, rank_meanings
from analysis.drift.sample import FEWEST_BLOCKS
from analysis.drift.scan import KINDS
from analysis.drift.seasons import find_seasons
from analysis.drift.terms import find_terms
from analysis.drift.texts import Texts
from analysis.drift.trends import MIN_RATIO, Trends
from analysis.drift.wording import terminal_lines
from analysis.drift.words import LISTED, Words
from corpora.dataset import Flags
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.presets import is_running_text
from corpora.printing import framed, listed, printable
from corpora.splits.sampling import generator

_LISTED_BY_LABEL, _NOTED = 8, 8
_LABEL_STRICTNESS = 4  # for each label, where the whole corpus shows no change


@dataclass(frozen=True)
class Questions:
    """These are what the user asks beyond the usual."""

    words: Sequence[str] = ()  # to look up
    ignore: Sequence[str] = ()
    group_column: str | None = None
    meaning: bool = False
    encoder: str | Encoder | None = None  # by default, one for the texts' language


class Drift(dict[str, Any]):
    """The findings are a dictionary, ready for JSON, that a notebook shows as a page."""

    def __init__(self, found: dict[str, Any], lookup: Lookup) -> None:
        super().__init__(found)
        self._lookup = lookup

    def look_up(self, word: str) -> dict[str, Any]:
        """Count and quote any word or phrase, and say whether it changed."""
        return self._lookup.record(word)

    def save(self, path: str | Path) -> None:
        """Write the page, which needs no other file. Only an earlier such page is replaced."""
        page.save(self._page, Path(path))

    @cached_property
    def _page(self) -> str:
        return page.render(self, self._lookup)

    def _repr_html_(self) -> str:
        return framed(self._page)

    def __repr__(self) -> str:
        return "\n".join(map(printable, terminal_lines(self)))


def examine(options: CorpusOptions, frame: pd.DataFrame | None, questions: Questions) -> Drift:
    """Load a corpus and analyse all of its dated text."""
    if questions.encoder and not questions.meaning:
        raise InputError("--encoder goes with --meaning.")
    group_column, random = questions.group_column, partial(generator, options.seed)
    part = file_part(group_column) if group_column else None
    if group_column and not part:
        options = replace(options, label_column=group_column)
    texts = _read(options, frame)
    labelled = largest_groups(texts, names_of_files(texts, part) if part else texts.corpus.labels)
    if group_column and len(labelled) < 2:
        raise InputError(f"--group-column {group_column} gives no two groups with enough text.")

    boilerplate = find_boilerplate(texts)
    ignored, notes = _ignored(texts, questions.ignore)
    terms = find_terms(texts, boilerplate | ignored)
    sample = terms.sample(texts.everything)
    seasons = find_seasons(texts, sample, MIN_RATIO, random("seasons"))
    trends = Trends(sample.without(seasons), 1, random("words"))
    words = Words(terms, texts.everything, trends)
    lookup = Lookup(words, seasons)
    changes = [change.record(texts.labels) for change in find_changes(words, random("changes"))]

    strictness = 1 if changes else _LABEL_STRICTNESS * len(labelled)
    by_label = {
        name: Words(
            terms, chosen, Trends(terms.sample(chosen).without(seasons), strictness, random(name))
        )
        for name, chosen in labelled.items()
    }
    seasonal = words.seasonal(seasons)
    archive = Archive(texts, boilerplate, trends.background, random("archive"))
    too_few = not changes and len(sample.by_block.in_runs(trends.background.run)) < FEWEST_BLOCKS
    found = {
        **_what_was_read(texts, notes),
        "change_points": [change["period"] for change in changes],
        "changes": changes,
        "cannot_tell": largest_difference(trends).record(texts.labels) if too_few else None,
        **words.by_kind(LISTED),
        "totals": {kind: len(words.of_kind(kind)) for kind in KINDS} | {"seasonal": len(seasonal)},
        "seasonal": seasonal[:LISTED],
        "bursts": [{"word": w, "period": texts.labels[p]} for w, p in trends.bursts().items()],
        "spelling": [
            {"earlier": r.earlier, "later": r.later, "period": texts.labels[r.period]}
            for r in trends.respellings
        ],
        "lookups": list(map(lookup.record, questions.words)),
        "by_label": {
            name: own.by_kind(_LISTED_BY_LABEL) | {"words": own.sizes.astype(int).tolist()}
            for name, own in by_label.items()
            if own.ranked
        },
        "distances": measure_distances(terms, random("distances")),
        "archive": archive.measures(),
        "marks": archive.marks(),
        "boilerplate": archive.stock_lines(),
    }
    if group_column:
        found |= compare_groups(by_label, random("groups"))
    if questions.meaning:
        encoder = questions.encoder
        if encoder is None or isinstance(encoder, str):
            encoder = load_encoder(encoder, texts)
        named = list(dict.fromkeys(map(texts.term_of, questions.words)))
        found |= rank_meanings(terms, boilerplate, named, encoder, random("meaning"))
    return Drift(found, lookup)


def _read(options: CorpusOptions, frame: pd.DataFrame | None) -> Texts:
    if frame is None and is_running_text(options):
        raise InputError(f"{options.corpus} is running text, and drift needs dates.")
    texts = Texts(load_corpus(options, frame, whole_texts=True))
    if len(texts.labels) < 2:
        raise InputError(
            f"Drift needs text in two periods, and all of it is in {texts.labels[0]}. "
            "Choose a shorter --period, or check --time-column."
        )
    if not texts.is_word.any():
        raise InputError("The texts hold no words. Check --text-column.")
    return texts


def _ignored(texts: Texts, typed: Sequence[str]) -> tuple[Flags, list[str]]:
    """Flag the tokens of the words and phrases that the user leaves out, and write notes on them.

    The notes show a header that was taken for a word, or a list that was taken for one phrase.
    """
    phrases = dict(zip(typed, texts.tokens_of(list(typed)), strict=True))
    flags = texts.are_among({tokens[0] for tokens in phrases.values() if len(tokens) == 1})
    used: list[str] = []
    unused: list[str] = []
    for entry, tokens in phrases.items():
        if len(tokens) == 1:
            occurs = tokens[0] in texts.numbers
        else:
            places = texts.find(tokens)
            flags[places[:, None] + np.arange(len(tokens))] = True
            occurs = len(places) > 0
        (used if occurs else unused).append(f'"{entry[:40]}"')
    lists = {"Left out, as --ignore asks": used, "Listed by --ignore, but never used": unused}
    return flags, [f"{what}: {listed(some, _NOTED)}." for what, some in lists.items() if some]


def _what_was_read(texts: Texts, notes: list[str]) -> dict[str, Any]:
    facts = texts.corpus.facts
    dropped = [f"Dropped {count:,} rows: {reason}." for reason, count in facts["dropped"].items()]
    return {
        "corpus": facts["name"],
        "source": facts["source"],
        "credit": facts["credit"],
        "notes": [*facts["notes"], *dropped, *notes],
        "texts": len(texts.rows),
        "period": str(texts.corpus.timeline.period),
        "periods": texts.labels,
        "words": texts.words_by_period(texts.everything).astype(int).tolist(),
    }
