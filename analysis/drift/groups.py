"""This module dates each group's changes, and says whether one group moved before another."""

import re
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import PurePath
from typing import Any

import numpy as np

from analysis.drift.change_points import Change, find_changes
from analysis.drift.counts import Contrast, Counts, step_covers
from analysis.drift.texts import Texts
from analysis.drift.words import Words
from corpora.dataset import Flags
from corpora.errors import InputError
from corpora.ragged import Ragged, Strings

MOST_GROUPS = 12
_MIN_TEXTS, _MIN_WORDS = 50, 5_000  # either is enough
_FILE_PART = re.compile(r"file:([1-9]\d?)", re.IGNORECASE)
_WITHIN_95 = 7.35  # the likelihood ratio statistic that bounds a change point's 95% interval


def file_part(group_column: str) -> int | None:
    """Return the N of "file:N", which asks for the Nth part of each file's name."""
    match = _FILE_PART.fullmatch(group_column.strip())
    return int(match[1]) if match else None


def names_of_files(texts: Texts, part: int) -> Strings:
    """Label each text by one part of its file's name: of USA_45_1990.txt, the first is USA."""
    files = texts.written["file"].cat
    parts = [re.findall(r"[^\W_]+", PurePath(file).stem) for file in files.categories]
    for file, found in zip(files.categories, parts, strict=True):
        if len(found) < part:
            raise InputError(f"The name of {file} has no part {part}, as --group-column asks.")
    names, numbers = np.unique([found[part - 1] for found in parts], return_inverse=True)
    values = numbers[files.codes.to_numpy()].astype(np.int32)
    return Strings(Ragged.from_lengths(values, np.ones(len(values), int)), names.tolist())


def largest_groups(texts: Texts, labels: Strings) -> dict[str, Flags]:
    """Flag the texts of each of the largest groups that have enough text."""
    owners = np.repeat(np.arange(len(labels.rows)), labels.rows.lengths)
    sizes = np.bincount(labels.rows.values, texts.lengths[owners], len(labels.names))
    enough = (labels.counts() >= _MIN_TEXTS) | (sizes >= _MIN_WORDS)
    order = np.argsort(-sizes, kind="stable")
    return {
        labels.names[label]: np.bincount(owners[labels.rows.values == label], None, len(texts.rows))
        > 0
        for label in order[enough[order]][:MOST_GROUPS].tolist()
    }


@dataclass(frozen=True)
class _Group:
    name: str
    words: Words
    changes: list[Change]

    def interval(self, changes: list[Change], margin: float = _WITHIN_95) -> tuple[int, int]:
        """Return the earliest and the latest cut that fit the words of some changes here."""
        start, end = min(c.start for c in changes), max(c.end for c in changes)
        sample = self.words.trends.sample
        counts = sample.by_period.between(start, end)
        sides = {w for c in changes for w in c.more}, {w for c in changes for w in c.less}
        # Words that change together are added up, as they would otherwise count as many witnesses.
        series = [
            counts.matrix[:, [name in side for name in sample.names]].sum(1) for side in sides
        ]
        added = Counts(np.transpose(series), counts.sizes, np.ones(2, np.float32))
        contrast = Contrast.of(added, step_covers(end - start), 0)
        best = contrast.scores.sum(axis=1).argmax()
        fits = (contrast.deviance / contrast.dispersion[best]).sum(axis=1)
        cuts = start + 1 + np.flatnonzero(fits >= fits.max() - margin)
        return int(cuts[0]), int(cuts[-1])

    def dated(self, change: Change) -> tuple[int, int]:
        earliest, latest = self.interval([change])
        return min(earliest, change.cut), max(latest, change.cut)


def compare_groups(words: dict[str, Words], random: np.random.Generator) -> dict[str, Any]:
    """Return each group's change points, and a verdict on every two groups that have some."""
    groups = [_Group(name, own, find_changes(own, random)) for name, own in words.items()]
    labels, records = groups[0].words.terms.texts.labels, {}
    for group in groups:
        changes = [
            change.record(labels)
            | dict(
                zip(("earliest", "latest"), (labels[p] for p in group.dated(change)), strict=True)
            )
            for change in group.changes
        ]
        records[group.name] = {"texts": int(group.words.chosen.sum()), "changes": changes}
    pairs = list(combinations([group for group in groups if group.changes], 2))
    return {"groups": records, "group_order": [_order(*p, len(pairs), labels) for p in pairs]}


def _order(one: _Group, other: _Group, pairs: int, labels: list[str]) -> dict[str, Any]:
    """Compare the two groups' changes that have most words in common, or else the strongest."""

    def shared(first: Change, second: Change) -> list[str]:
        return [w for w in first.more if w in second.more] + [
            w for w in first.less if w in second.less
        ]

    changes = max(
        product(one.changes, other.changes),
        key=lambda pair: (len(shared(*pair)), pair[0].score + pair[1].score),
    )
    (first, early), (second, late) = sorted(
        zip((one, other), changes, strict=True), key=lambda pair: pair[1].cut
    )
    # Each date was fitted with words of its own, so both groups are dated again with the same
    # words. Otherwise one steady drift, cut at two places, would look like a lead.
    margin = _WITHIN_95 + 2 * np.log(pairs)
    apart = first.dated(early)[1] < second.dated(late)[0]
    apart &= first.interval([early, late], margin)[1] < second.interval([early, late], margin)[0]
    return {
        "first": first.name,
        "second": second.name,
        "shown": apart,
        "periods": [labels[early.cut], labels[late.cut]],
        "words": shared(early, late)[:6],
    }
