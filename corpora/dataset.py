"""A dataset holds the token arrays that models learn from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

UNKNOWN, END = 0, 1
SPECIAL_WORDS = ("<unk>", "<eos>")
SPLITS = ("train", "valid", "test")
UNUSED, TRAIN, VALID, TEST = -1, 0, 1, 2  # the codes of the splits
BLOCK = 2**17  # values
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly between 0 and 1
HELD_OUT_SHARE = 0.3  # of every period's clusters, on which staleness's cut-offs are compared
_SPACE = "Ġ"  # as a subword piece writes it

Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def row_blocks(offsets: Integers) -> list[slice]:
    """Cut a ragged array's rows into runs of about `BLOCK` values, which bound temporary arrays."""
    if offsets[-1] <= BLOCK:
        return [slice(0, len(offsets) - 1)]
    inner = np.searchsorted(offsets, np.arange(BLOCK, offsets[-1], BLOCK)).tolist()
    return list(starmap(slice, pairwise(sorted({0, *inner, len(offsets) - 1}))))


def value_blocks(values: Integers) -> Iterator[Integers]:
    return (values[start : start + BLOCK] for start in range(0, len(values), BLOCK))


def count_values(values: Integers, size: int) -> Integers:
    """Count each value below `size`. `np.bincount` would first copy them all to 64 bits."""
    counts = np.zeros(size, dtype=np.int64)
    for block in value_blocks(values):
        np.add.at(counts, block, 1)
    return counts


def take_rows(values: Integers, offsets: Integers, rows: Integers) -> tuple[Integers, Integers]:
    """Return the values and offsets of some rows of a ragged array."""
    new_offsets = np.zeros(len(rows) + 1, dtype=np.int64)
    np.cumsum(offsets[1:][rows] - offsets[rows], out=new_offsets[1:])
    taken = np.empty(new_offsets[-1], dtype=values.dtype)
    for block in row_blocks(new_offsets):
        edges = new_offsets[block.start : block.stop + 1]
        shift = np.repeat(offsets[rows[block]] - edges[:-1], np.diff(edges))
        taken[edges[0] : edges[-1]] = values[np.arange(edges[0], edges[-1]) + shift]
    return taken, new_offsets


def is_held_out(clusters: Integers) -> Flags:
    """Say which clusters no cut-off of a staleness study trains on."""
    return (clusters * GOLDEN + 0.5) % 1 < HELD_OUT_SHARE


@dataclass(frozen=True)
class Split:
    """A split assigns each row to training, validation, test or none of them."""

    codes: Integers  # [rows]
    train_timesteps: int


@dataclass(frozen=True)
class Documents:
    """Documents are laid end to end. Each has at least one word and ends with `END`."""

    tokens: Integers  # [all tokens]
    offsets: Integers  # [documents + 1], into tokens
    timesteps: Integers  # [documents], from 0
    ids: Integers  # [documents], position in the corpus
    clusters: Integers  # [documents], equal where documents share a source
    labels: Integers  # [all labels], indices into Dataset.label_names
    label_offsets: Integers  # [documents + 1], into labels; a document may have none

    def __len__(self) -> int:
        return len(self.timesteps)

    @property
    def lengths(self) -> Integers:
        """Count the tokens in each document, `END` included. All but the first are scored."""
        return np.diff(self.offsets)

    def by_word(self, word_ends: Flags) -> tuple[Flags, Flags]:
        """Say of each subword piece whether it is scored, and whether it also ends a word.

        As with whole words, each document's first word is given.
        """
        ends = word_ends[self.tokens]
        words_before: Integers = np.cumsum(ends) - ends
        scored = words_before > np.repeat(words_before[self.offsets[:-1]], self.lengths)
        return scored, scored & ends

    def take(self, rows: ArrayLike) -> Self:
        """Return the documents that an array of indices, or a boolean mask, selects."""
        chosen = np.asarray(rows)
        index = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64)
        tokens, offsets = take_rows(self.tokens, self.offsets, index)
        labels, label_offsets = take_rows(self.labels, self.label_offsets, index)
        per_document = self.timesteps[index], self.ids[index], self.clusters[index]
        return type(self)(tokens, offsets, *per_document, labels, label_offsets)

    def labelled(self) -> Self:
        return self.take(np.diff(self.label_offsets) > 0)

    def followed_by(self, other: Self) -> Self:
        return type(self)(
            np.concatenate([self.tokens, other.tokens]),
            np.concatenate([self.offsets, other.offsets[1:] + self.offsets[-1]]),
            np.concatenate([self.timesteps, other.timesteps]),
            np.concatenate([self.ids, other.ids]),
            np.concatenate([self.clusters, other.clusters]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.label_offsets, other.label_offsets[1:] + self.label_offsets[-1]]),
        )

    @classmethod
    def from_lists(
        cls, texts: list[list[int]], timesteps: ArrayLike, labels: list[list[int]] | None = None
    ) -> Self:
        """Make documents from word ids that lack `END`. Each is its own cluster."""
        labels = labels or [[] for _ in texts]
        return cls(
            np.array([word for text in texts for word in (*text, END)], dtype=np.int32),
            np.cumsum([0, *(len(text) + 1 for text in texts)]),
            np.asarray(timesteps, dtype=np.int32),
            np.arange(len(texts)),
            np.arange(len(texts)),
            np.array([label for row in labels for label in row], dtype=np.int32),
            np.cumsum([0, *map(len, labels)]),
        )


@dataclass(frozen=True)
class Written:
    """These are a corpus's labelled texts as they were written, which classifiers read.

    A long text is cut into several documents, each of which leads to the whole text.
    """

    utf8: Integers  # [all bytes]
    offsets: Integers  # [texts + 1], into utf8
    ids: Integers  # [labelled documents], in rising order
    numbers: Integers  # [labelled documents], of their texts

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def numbers_of(self, documents: Documents) -> Integers:
        """Give the number of each labelled document's text."""
        return self.numbers[np.searchsorted(self.ids, documents.ids)]

    def texts(self, numbers: Integers) -> list[str]:
        ends = zip(self.offsets[numbers].tolist(), self.offsets[numbers + 1].tolist(), strict=True)
        return [self.utf8[start:end].tobytes().decode() for start, end in ends]

    def texts_of(self, documents: Documents) -> list[str]:
        return self.texts(self.numbers_of(documents))

    def one_each(self, documents: Documents) -> Documents:
        """Keep one document for each labelled text, so that a long text counts once."""
        labelled = documents.labelled()
        _, firsts = np.unique(self.numbers_of(labelled), return_index=True)
        return labelled.take(np.sort(firsts))


@dataclass(frozen=True)
class Dataset:
    """A dataset is one corpus in one setting. Timesteps from `train_timesteps` on are future."""

    setting: str
    vocabulary: tuple[str, ...]  # starts with SPECIAL_WORDS
    timesteps: int
    train_timesteps: int
    label_names: tuple[str, ...]  # empty without labels
    multi_label: bool
    train: Documents
    valid: Documents
    test: Documents
    merges: tuple[str, ...] | None = None  # if the vocabulary is of subword pieces
    # Each timestep's label. It is not stored: a model that reads dates copies it into its recipe.
    periods: tuple[str, ...] = field(default=(), compare=False)
    scores_ends: bool = True  # False where published figures leave the end token out
    tests_within_valid: bool = False  # the held-out clusters of `valid` are test text too
    written: Written | None = field(default=None, compare=False)  # if there are labels

    @property
    def word_ends(self) -> Flags | None:
        """Say which pieces [vocabulary] end a word, or return None for a vocabulary of words."""
        if self.merges is None:
            return None
        return np.array([p in SPECIAL_WORDS or p.endswith(_SPACE) for p in self.vocabulary])

    def without_test(self) -> Self:
        """Return the part of the dataset that training and selection may see."""
        valid = self.valid
        if self.tests_within_valid:
            valid = valid.take(~is_held_out(valid.clusters))
        test = self.test.take([])
        return replace(self, valid=valid, test=test, tests_within_valid=False, written=None)

    def to_plain(self) -> tuple[dict[str, Any], dict[str, Integers]]:
        """Return JSON-ready facts and named arrays, the form that is stored and sent to workers."""
        stored = [f for f in fields(self) if f.name not in (*SPLITS, "periods", "written")]
        facts = {f.name: value for f in stored if (value := getattr(self, f.name)) is not f.default}
        arrays = {
            f"{split}.{f.name}": getattr(getattr(self, split), f.name)
            for split in SPLITS
            for f in fields(Documents)
        }
        if self.written is not None:
            arrays |= {f"written.{name}": array for name, array in vars(self.written).items()}
        return facts, arrays

    @classmethod
    def from_plain(cls, facts: Mapping[str, Any], arrays: Mapping[str, Integers]) -> Self:
        splits = {
            split: Documents(*(arrays[f"{split}.{f.name}"] for f in fields(Documents)))
            for split in SPLITS
        }
        names = {key: tuple(value) for key, value in facts.items() if isinstance(value, list)}
        written = None
        if "written.utf8" in arrays:
            written = Written(*(arrays[f"written.{f.name}"] for f in fields(Written)))
        return cls(**{**facts, **names, **splits}, written=written)
