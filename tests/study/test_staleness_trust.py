"""A seeded part of `driftstudy bench trust staleness`."""

import numpy as np
import pytest

from study.bench.null_corpora import KINDS, Pool
from study.bench.staleness import answers


@pytest.mark.slow
def test_real_text_in_hidden_threads_gets_neither_staleness_nor_advice(tmp_path, monkeypatch):
    monkeypatch.setattr("models.updating.policy.MOST_MOVES", 0)
    frame = KINDS["hidden threads and reposts"](Pool.read("sotu"), np.random.default_rng(0))
    frame.to_csv(path := tmp_path / "null.csv", index=False)
    small = {"corpus": {"corpus": str(path), "max_tokens": 6_000}, "budget": "smoke"}
    stale, advice = answers(path, tmp_path / "study", whole=True, **small)
    assert (stale.question, advice.question) == ("stale", "advice")
    assert not stale.shown
    assert not advice.shown
