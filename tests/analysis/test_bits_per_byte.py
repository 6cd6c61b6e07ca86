"""Bits per byte, against bytes that are counted from the raw strings."""

import math
import shutil

import numpy as np
import pandas as pd
import pytest

from analysis.results import Results
from analysis.results.scores import Scores
from analysis.statistics.inference import level
from study.metrics import BITS_PER_BYTE, METRICS
from study.plan.study import Study
from tests.analysis.folders import DOCUMENTS, STEPS, PlantedStudy, pieces_of
from tests.analysis.reading import prose, tables

WORDS = ["a", "treaty", "naïve", "ελλάδα", "中", "🙂", "internationalisation"]
RANDOM = np.random.default_rng(0)
# Some have one word, and so a loss but no bytes. Made-up words keep them from being copies.
TEXTS = [
    " ".join(
        RANDOM.choice(WORDS) if place % 2 else "".join(RANDOM.choice(list("bcdfglmnprst"), 7))
        for place in range(RANDOM.integers(1, 9))
    )
    for _ in range(STEPS * DOCUMENTS)
]
SMALL = {"models": ["lstm", "drlm"], "settings": ["prediction"], "trials": 2, "labels": []}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    place = tmp_path_factory.mktemp("bytes")
    return PlantedStudy(**SMALL, pieces=pieces_of(TEXTS, place)).write(place / "study")


def test_the_loss_is_divided_by_the_bytes_of_all_words_but_the_first(path):
    study = Results(Study(path), "lstm")
    rows = study.frames()[0].query("metric == 'bits_per_byte'").set_index("model")
    assert list(rows.index) == ["lstm", "drlm", "lstm-f", "drlm-f"]
    expected = []
    for run in study.folder.results("finals", "prediction", "drlm"):
        test = run.table("scores").query("split == 'test'")
        scored = "".join(f"{word} " for n in test["document"] for word in TEXTS[n].split()[1:])
        expected.append(test["loss"].sum() / math.log(2) / len(scored.encode()))
    row = rows.loc["drlm"]
    assert row["mean"] == pytest.approx(np.mean(expected))
    assert row["ci_low"] < row["mean"] < row["ci_high"]
    cells = tables(study)["bits-per-byte"].cells[1]
    perplexity = study.levels["prediction", "micro_ppl"]["drlm"].mean
    assert [cell.text for cell in cells] == ["DRLM", f"{row['mean']:.3f}", f"{perplexity:.1f}"]


def test_it_changes_no_comparison(path, monkeypatch):
    comparisons = Results(Study(path), "lstm").frames()[1]
    monkeypatch.delitem(METRICS, BITS_PER_BYTE.name)
    pd.testing.assert_frame_equal(comparisons, Results(Study(path), "lstm").frames()[1])


def test_its_error_is_that_of_a_bootstrap_over_documents():
    random, count = np.random.default_rng(1), 400
    words = random.integers(1, 20, count)
    size = (words - 1) * random.integers(2, 12, count)
    loss = size * random.normal(1, 0.1, count) + 3
    documents = pd.DataFrame({"tokens": words, "bytes": size, "cluster": range(count)})
    scores = Scores(
        documents.assign(timestep=0, test=True), {"m": (0,)}, {"m": {"loss": loss[None]}}
    )
    found = level(scores.measure(BITS_PER_BYTE)["m"])
    drawn = random.integers(0, count, (4000, count))
    resampled = loss[drawn].sum(axis=1) / size[drawn].sum(axis=1) / math.log(2)
    assert found.error == pytest.approx(resampled.std(), rel=0.05)


def test_a_closed_vocabulary_has_none(tmp_path):
    study = Results(Study(PlantedStudy(**SMALL).write(tmp_path)), "lstm")
    assert "bits_per_byte" not in set(study.frames()[0]["metric"])
    assert "bits-per-byte" not in tables(study)


def test_without_the_stored_text_the_rest_is_still_reported(path, tmp_path):
    (shutil.copytree(path, tmp_path / "study") / "data/prediction.npz").write_bytes(b"")
    study = Results(Study(tmp_path / "study"), "lstm")
    [warning] = prose(study)["bits-per-byte"].warnings
    assert "prediction.npz" in warning
    assert "table3-prediction-perplexity" in tables(study)
