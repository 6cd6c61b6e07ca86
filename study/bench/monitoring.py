"""These rows count the alarms of `check`, on fresh text of the latest period and on later text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from corpora.corpus import Corpus
from corpora.dataset import Integers
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.new_text import NewText, read_new_text
from corpora.options import CorpusOptions
from corpora.readers.labels import no_labels
from study.bench.null_corpora import FIRST_YEAR, KINDS, TEXTS, THREAD, YEARS, Pool
from study.bench.rows import Row, share_row
from study.monitor import TOLERANCE, Verdict
from study.monitor.language import KnownText, check_language

SAMPLE, MOST_FALSE, LEAST_FOUND = 1_000, 0.065, 0.9
NULLS = (
    "plain",
    "threads",
    "hidden threads",
    "spanning threads",
    "threads and reposts",
    "hidden threads and reposts",
)
_FEWEST_PERIODS = 5  # of a staleness study


def null_verdict(pool: Pool, kind: str, random: Generator) -> Verdict:
    """Study a null corpus but for its last years, which hold about 1,000 texts, and check those."""
    frame = KINDS[kind](pool, random)
    is_new = frame["date"] >= FIRST_YEAR + YEARS - YEARS * SAMPLE // TEXTS
    corpus = load_corpus(CorpusOptions("null"), frame[~is_new])
    description = corpus.describe([])
    has_threads = "cluster" in description["columns"]
    known = KnownText(corpus.words, corpus.clusters, corpus.timesteps, has_threads)
    new = read_new_text(CorpusOptions("new"), description, frame[is_new].drop(columns="date"))
    return check_language(known, known.without_copies(new), TOLERANCE).verdict


def null_rows(pool: Pool, draws: int) -> Iterator[Row]:
    for kind in NULLS:
        verdicts = [null_verdict(pool, kind, np.random.default_rng(seed)) for seed in range(draws)]
        yield _row(f"where nothing changes: {kind}", verdicts, most=MOST_FALSE)


def _row(where: str, verdicts: Sequence[Verdict], least: float = 0, most: float = 1) -> Row:
    alarms = verdicts.count(Verdict.BEHIND)
    return share_row(f"check's alarms {where}", alarms, len(verdicts), least, most)


def _verdict(corpus: Corpus, last: int, sample: Integers) -> Verdict:
    """Check some texts against all others up to a timestep. Loading has dropped the copies."""
    rows = np.setdiff1d(np.flatnonzero(corpus.timesteps <= last), sample)
    known = KnownText(corpus.words.take(rows), rows, corpus.timesteps[rows], has_threads=False)
    texts, words = pd.Series(index=sample, dtype=object), corpus.words.take(sample)
    new = NewText(texts, words, no_labels(len(sample)), sample, None, {}, [])
    return check_language(known, new, TOLERANCE).verdict


def _hidden_threads(corpus: Corpus, rows: Integers, random: Generator) -> Integers:
    """Cut the texts of each label into threads, and draw some of those."""
    rows, labels = random.permutation(rows), corpus.labels.rows
    groups = pd.Series(rows).groupby(np.append(labels.values, -1)[labels.offsets[rows]])
    threads = [
        group.to_numpy()[end - THREAD : end]
        for _, group in groups
        for end in range(THREAD, len(group) + 1, THREAD)
    ]
    return random.permutation(threads)[: SAMPLE // THREAD].ravel()


def dated_rows(file: Path, draws: int) -> Iterator[Row]:
    """End a real corpus at each year in turn that has twice a sample's texts."""
    corpus = load_corpus(CorpusOptions(str(file), period="year"), whole_texts=True)
    name, sizes = corpus.facts["name"], np.bincount(corpus.timesteps)
    ends = [t for t in range(_FEWEST_PERIODS - 1, len(sizes)) if sizes[t] >= 2 * SAMPLE]
    earlier = [t for t in ends if t + 2 in ends]
    if not earlier:
        raise InputError(
            f"{file} needs {2 * SAMPLE:,} texts in its fifth or a later year, and two years after."
        )
    random = np.random.default_rng(0)

    def verdicts(lasts: list[int], years: int, in_threads: bool = False) -> list[Verdict]:
        found = []
        for last in np.resize(lasts, draws):
            rows = np.flatnonzero(corpus.timesteps == last + years)
            if in_threads:
                sample = _hidden_threads(corpus, rows, random)
            else:
                sample = random.choice(rows, SAMPLE, replace=False)
            found.append(_verdict(corpus, last, sample))
        return found

    yield _row(f"on {name}: the latest year", verdicts(ends, 0), most=MOST_FALSE)
    yield _row(f"on {name}: its hidden threads", verdicts(ends, 0, True), most=MOST_FALSE)
    yield _row(f"on {name}: its last year, from two before", verdicts(earlier[-1:], 2), LEAST_FOUND)
    yield _row(f"on {name}: any year, from two before", verdicts(earlier, 2), LEAST_FOUND)
