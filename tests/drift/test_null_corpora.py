"""The makers of null corpora bunch their texts as they say, whatever the date."""

import numpy as np
import pandas as pd
import pytest

from study.bench.null_corpora import KINDS, Pool, plant_word, threads

POOL = Pool(
    pd.Series([f"topic{n // 400} has text number {n}" for n in range(8_000)]),
    list(np.arange(8_000).reshape(20, 400)),
)


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_decides_the_corpus(kind):
    first, again, other = (KINDS[kind](POOL, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)
    assert ("thread_id" in first) == (kind in ("threads", "threads and reposts"))


def test_a_thread_has_one_topic_and_one_year_and_no_copies():
    frame = threads(POOL, np.random.default_rng(0))
    by_thread = frame.assign(topic=frame.text.str.split().str[0]).groupby("thread_id")
    assert (by_thread[["topic", "date"]].nunique() == 1).all(axis=None)
    assert frame.text.is_unique


def test_a_word_is_planted_only_in_later_texts():
    random = np.random.default_rng(0)
    frame = plant_word(threads(POOL, random), "newcomer", 2007, 0.1, random)
    planted = frame.text.str.contains("newcomer")
    assert frame.date[planted].min() == 2007
    assert planted[frame.date >= 2007].mean() == pytest.approx(0.1, abs=0.02)
