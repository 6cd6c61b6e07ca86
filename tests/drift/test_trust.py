"""A seeded part of the benchmark: in real text that does not change, nothing is found."""

import numpy as np
import pytest

from analysis.drift import drift
from study.bench.drift_trust import exact_dates, false_findings
from study.bench.null_corpora import Pool, plain


@pytest.fixture(scope="module")
def pool():
    return Pool.read("sotu")


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["spilt copies", "author bursts", "hidden threads", "spanning threads", "few periods"]
)
def test_bunched_text_shows_no_change(pool, kind):
    assert false_findings(pool, kind, draws=3) <= 1


@pytest.mark.slow
def test_a_text_that_is_reposted_for_years_is_no_change(pool):
    frame = plain(pool, np.random.default_rng(0))
    reposted = (frame.date >= 2007) & (frame.index % 20 == 0)
    posts = [f"RT @u{n}: Zebras quietly graze by the harbour" for n in frame.index]
    found = drift(frame.assign(text=frame.text.mask(reposted, np.array(posts))))
    assert found["texts"] <= (~reposted).sum() + 1
    assert found["change_points"] == found["rising"] == []


@pytest.mark.slow
def test_a_planted_word_is_dated_among_hidden_threads_and_reposts(pool):
    assert exact_dates(pool, "hidden threads and reposts", draws=4) >= 3
