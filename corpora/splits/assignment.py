"""Dates, clusters and the seed decide which rows train, validate and test."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from corpora.clusters import ALONE
from corpora.dataset import TEST, TRAIN, UNUSED, VALID, Integers, Split
from corpora.errors import InputError
from corpora.fingerprint import Hashes, scramble
from corpora.options import CorpusOptions
from corpora.readers.source import Source
from corpora.splits.sampling import generator, is_substantial
from corpora.time.periods import Floats
from corpora.time.timeline import Timeline

SETTINGS = ("prediction", "modeling")  # of dated text
STALENESS = "staleness"  # of dated text too, but only when asked for
RUNNING_TEXT = "static"  # the stored name of running text's one setting
SPLIT_NAMES = ("training", "validation", "test")

_BOUNDS = np.array([0.6, 0.7])  # of the draws that train, and then validate, in modeling
SPLIT_CODES = {"": UNUSED, "train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
SPLIT_CODES |= dict.fromkeys(("valid", "val", "validation", "dev"), VALID)


def has_published_splits(source: Source, options: CorpusOptions) -> bool:
    """Say whether splits came with the corpus, and no option replaces them.

    Those keep their copies, so that results can be held against published ones.
    """
    changes = options.train_until, options.rewind, options.shuffle_dates, options.equal_timesteps
    return all(setting in source.rows for setting in SETTINGS) and not any(changes)


def take_given_splits(source: Source, options: CorpusOptions) -> None:
    """Turn a split column into a column of codes, named after the setting that it suits."""
    if "split" in source.rows:
        codes, timesteps = _column_codes(source), source.rows["timestep"].to_numpy()
        setting = "prediction" if _is_chronological(codes, timesteps) else "modeling"
        source.notes.append(f"The split column gives the {setting} setting's split.")
        source.rows[setting] = codes
    changed = options.train_until or options.shuffle_dates or options.equal_timesteps
    if "prediction" in source.rows and changed:
        del source.rows["prediction"]
        source.notes.append("The given prediction split does not apply: the cut or dates changed.")


def choose_splits(
    rows: pd.DataFrame, counts: Integers, timeline: Timeline, options: CorpusOptions
) -> dict[str, Split]:
    """Split the rows for each setting that the corpus has enough timesteps for.

    `counts` place the cut. They count each timestep's rows as read, so that no text can move it.
    """
    if "modeling" in rows:
        codes = rows["modeling"].to_numpy()
    else:
        # A text that is in no cluster is its own name.
        names = np.where(rows["cluster"] == ALONE, rows["hash"], rows["cluster"])
        codes = _split_by_hash(names, rows["timestep"].to_numpy(), options.seed)
    splits = {"modeling": Split(codes, timeline.length)}
    if prediction := prediction_split(rows, counts, timeline, options):
        splits["prediction"] = prediction
    return {name: Split(s.codes.astype(np.int8), s.train_timesteps) for name, s in splits.items()}


def prediction_split(
    rows: pd.DataFrame, counts: Integers, timeline: Timeline, options: CorpusOptions
) -> Split | None:
    """Split the rows by date, if they have text in three timesteps."""
    timesteps = rows["timestep"].to_numpy()
    if np.count_nonzero(counts) < 3:
        return None
    if "prediction" in rows:
        codes = rows["prediction"].to_numpy()
        split = Split(codes, int(timesteps[codes == TRAIN].max(initial=0)) + 1)
    else:
        cut = (
            _chosen_cut(counts, timeline, options) if options.train_until else _default_cut(counts)
        )
        split = Split(np.sign(timesteps - cut) + VALID, cut)
    return _rewound(split, timesteps, options.rewind) if options.rewind else split


def _split_by_hash(names: Hashes, timesteps: Integers, seed: int) -> Integers:
    """Split clusters by their names alone, so that each keeps its split as the corpus grows.

    Only where clusters are so few that a timestep would not be both trained on and tested, or a
    split would be empty, does one of them move.
    """
    clusters, distinct = pd.factorize(names)
    salt = generator(seed, "split").integers(2**64, dtype=np.uint64)
    draws = (scramble(distinct ^ salt) >> np.uint64(11)) / 2**53
    codes = np.digitize(draws, _BOUNDS)
    # The rows are in order of time, so the clusters that begin in a timestep stand together.
    ends = np.maximum.accumulate(clusters)[np.flatnonzero(np.diff(timesteps, append=-1))] + 1
    for start, end in pairwise([0, *ends.tolist()]):
        _fill_empty_splits(codes[start:end], draws[start:end], (TRAIN, TEST))
    _fill_empty_splits(codes, draws, (TRAIN, TEST, VALID))
    return codes[clusters]


def _fill_empty_splits(codes: Integers, draws: Floats, wanted: Sequence[int]) -> None:
    """Give each wanted split that has no cluster the nearest one that another split can spare."""
    for code in wanted:
        sizes = np.bincount(codes, minlength=len(SPLIT_NAMES))
        if sizes[code] == 0 and len(spare := np.flatnonzero(sizes[codes] > 1)):
            middle = {TRAIN: 0, VALID: _BOUNDS.mean(), TEST: 1}[code]
            codes[spare[np.abs(draws[spare] - middle).argmin()]] = code


def _default_cut(counts: Integers) -> int:
    """Choose the validation timestep: near three quarters, with text in, before and after it."""
    candidates = np.flatnonzero(counts)[1:-1]
    distance = np.abs(candidates - 0.75 * len(counts))
    awkward = ~is_substantial(counts)[candidates] | (counts[candidates - 1] == 0)
    return int(candidates[np.argmin(distance + awkward * max(1.5, len(counts) / 10))])


def _chosen_cut(counts: Integers, timeline: Timeline, options: CorpusOptions) -> int:
    try:
        last = timeline.locate(str(options.train_until), options.date_order, last=True)
    except InputError as error:
        raise InputError(f"--train-until: {error}") from None
    filled = np.flatnonzero(counts)
    if not filled[0] <= last < filled[-2]:
        raise InputError(
            f"--train-until {options.train_until} must leave a timestep each to train, validate "
            f"and test on. Choose from {timeline.label(int(filled[0]))} to "
            f"{timeline.label(int(filled[-3]))}."
        )
    return int(filled[filled > last][0])


def _rewound(split: Split, timesteps: Integers, rewind: int) -> Split:
    """Move the cut to an earlier origin, whose future is what `split` trains and validates on."""
    seen = (split.codes == TRAIN) | (split.codes == VALID)
    filled = np.unique(timesteps[seen])
    if rewind > len(filled) - 2:
        raise InputError(
            f"--rewind {rewind} leaves nothing to train on: only {len(filled) - 1} timesteps "
            "with text come before the validation timestep."
        )
    cut = int(filled[-1 - rewind])
    return Split(np.where(seen, np.sign(timesteps - cut) + VALID, UNUSED), cut)


def _column_codes(source: Source) -> Integers:
    codes = source.rows["split"].map(lambda name: SPLIT_CODES.get(name.strip().lower()))
    if (unknown := codes.isna().to_numpy()).any():
        first = int(unknown.argmax())
        raise InputError(
            f"{source.where(first)}: the split {source.rows['split'].iloc[first][:40]!r} "
            "is not train, valid or test."
        )
    return codes.to_numpy(np.int64)


def _is_chronological(codes: Integers, timesteps: Integers) -> bool:
    trained, held_out = timesteps[codes == TRAIN], timesteps[codes > TRAIN]
    return bool(len(trained) and len(held_out) and trained.max() < held_out.min())


def parted_clusters(codes: Integers, clusters: Integers) -> int:
    """Count the clusters that have rows in two splits."""
    seen = np.zeros((clusters.max() + 1, 3), dtype=bool)
    seen[clusters[codes != UNUSED], codes[codes != UNUSED]] = True
    return int((seen.sum(axis=1) > 1).sum())
