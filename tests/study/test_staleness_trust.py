"""A seeded part of `driftstudy bench trust staleness`."""

import numpy as np
import pytest

from study.bench.null_corpora import KINDS, Pool
from study.bench.staleness import answers, labelled


@pytest.mark.slow
def test_real_text_in_hidden_threads_gets_neither_staleness_nor_advice(tmp_path):
    pool = Pool.read("sotu")
    frame = KINDS["hidden threads and reposts"](pool, np.random.default_rng(0))
    labelled(frame, pool).to_csv(path := tmp_path / "null.csv", index=False)
    found = answers(path, tmp_path / "study", trials=0)
    assert [(one.question, one.model) for one in found] == [
        *(("stale", "tfidf"), ("stale", "ngram")),
        *(("advice", "tfidf"), ("advice", "ngram")),
    ]
    assert not any(one.shown for one in found)
    assert found[-1].ci_high < 0  # more text does help, which must not pass for advice
