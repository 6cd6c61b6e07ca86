"""Studies stored by released versions keep working. Never regenerate these archives: add one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from analysis.results import Results
from study.api import open_study
from study.folder import FORMAT, StudyFolder
from study.rerun import rerun
from tests.studies import run_here

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path, monkeypatch):
    """Unpacks `study/`, its corpus and configuration, and the results first reported from it."""
    shutil.unpack_archive(STORED / f"format-{request.param}.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    return StudyFolder(tmp_path / "study", thorough=True)


def test_it_opens_whole_and_reports_the_same_means(stored):
    assert not stored.damaged
    assert not stored.missing()
    keys = ["setting", "model", "metric"]
    then = pd.read_csv("results.csv").set_index(keys)["mean"]
    now = Results(stored, "lstm").frames()[0].set_index(keys)["mean"]
    assert list(now[then.index]) == pytest.approx(list(then), rel=1e-4)


@pytest.mark.parametrize("model", ["lstm", "dt", "dwe", "drlm-id", "drlm"])
def test_its_weights_still_give_its_scores(stored, model):
    scores = stored.results("finals", "prediction", model)[0].table("scores")
    texts = pd.read_csv("planted.csv").iloc[scores.document].assign(loss=scores.loss.to_numpy())
    last = texts[texts.year == texts.year.max()]
    scored = open_study(stored.path).model(model, setting="prediction").score(list(last.text), 2007)
    assert list(scored.loss) == pytest.approx(list(last.loss), rel=1e-4)


def test_its_recipes_still_train_and_it_can_grow(stored):
    trial = stored.winner("modeling", "drlm")
    assert rerun(stored, trial).record["state"] == "complete"
    grown = run_here("planted.csv", stored.path, network={"units": 4}, trials=3, models="drlm")
    assert len(grown.trials("modeling", "drlm")) == 3
    assert all(grown.finished[run.id] == run for run in stored.runs)
    assert grown.config["search"] == stored.config["search"]
    # Version 0.1.0 proposes these values when it grows the same study.
    assert grown.trials("modeling", "drlm")[2].record["params"] == pytest.approx(
        {
            "input_dropout": 0.02656712372127411,
            "weight_decay": 3.2985928229338936e-05,
            "learning_rate": 0.04439312014087011,
            "kl_weight": 1.3303654105925713,
        }
    )
