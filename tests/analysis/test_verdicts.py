"""What the report claims, as answers.json records it, and what makes it hold a claim back."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest

from analysis.results.words import WordChange
from study.metrics import MICRO, TREND
from tests.analysis.folders import PlantedStudy, any_pieces
from tests.analysis.reading import answers, prose, report, said, tables

SMALL = {"models": ["lstm", "drlm"], "settings": ["prediction"], "trials": 1, "labels": []}
TABLE_3 = "table3-prediction-perplexity"
pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def small(planted):
    return lambda **changes: planted(**SMALL | changes)


def test_each_headline_has_a_record_with_the_figures_of_its_sentence(small, tmp_path):
    study = small(
        settings=["prediction", "modeling"],
        labels=list("abcd"),
        effects={"drlm": -0.06, "drlm-f": -0.06, "lstm-f": -0.1},
    )
    out = report(study.folder.path, tmp_path)
    records = answers(out)
    assert {question: (r["model"], r["shown"]) for question, r in records.items()} == {
        "future": ("drlm", True),
        "within": ("drlm", True),
        "updating": ("lstm-f", True),
        "classification": ("drlm", True),
    }
    future = records["future"]
    assert future["ci_low"] < 100 * math.expm1(-0.06) < future["ci_high"] < 0
    ends = f"{-future['ci_high']:.1f}% to {-future['ci_low']:.1f}% lower"
    assert f"{-future['estimate']:.1f}% lower (95% interval: {ends})" in future["sentence"]
    assert all(r["sentence"] in (out / "index.html").read_text() for r in records.values())


def test_an_unknown_figure_is_null_and_an_untested_claim_is_not_shown(small, tmp_path):
    out = report(small(cluster_size=10_000).folder.path, tmp_path)
    json.loads((out / "answers.json").read_text(), parse_constant=pytest.fail)
    assert (answers(out)["future"]["shown"], answers(out)["future"]["ci_low"]) == (False, None)


def test_every_interval_of_a_perplexitys_gap_is_that_of_a_ratio(small, tmp_path):
    out = report(small().folder.path, tmp_path)
    means = pd.read_csv(out / "results.csv").set_index(["metric", "model"])["mean"]
    gaps = pd.read_csv(out / "comparisons.csv").query("metric != 'ppl_trend'")
    assert len(gaps) > 10
    for gap in gaps.itertuples():
        model, baseline = means[gap.metric, gap.model], means[gap.metric, gap.baseline]
        assert gap.difference == pytest.approx(model - baseline, abs=1e-6)
        assert (baseline + gap.ci_low) * (baseline + gap.ci_high) == pytest.approx(model**2)


@pytest.mark.parametrize("on_known_words", [0, 0.1])
def test_a_gain_from_unknown_words_alone_is_not_claimed(small, tmp_path, on_known_words):
    gains = {"drlm": -0.06, "lstm-f": -0.1}
    study = small(effects=gains, known_effects=dict.fromkeys(gains, on_known_words))
    out = report(study.folder.path, tmp_path)
    for question in ("future", "updating"):
        assert answers(out)[question]["shown"] is False
        assert "not shown on known words alone" in answers(out)[question]["sentence"]
    assert "is better" not in said(study)
    assert "*" not in {cell.mark for row in tables(study)[TABLE_3].cells for cell in row}
    gaps = pd.read_csv(out / "comparisons.csv").query("metric == 'micro_ppl'")
    assert not (gaps["p_holm"] < 0.05)[gaps["baseline"] == "lstm"][gaps["model"] != "drlm-f"].any()


def test_nor_is_ground_gained_on_unknown_words_alone(small, tmp_path, monkeypatch):
    assert small(slopes={"drlm": -0.1}).compared("prediction", TREND)["drlm", "lstm"].significant
    usual = PlantedStudy.scores

    def expecting_unknown_words(self, run_id, random):
        frame = usual(self, run_id, random)
        gain = 0.1 * frame["timestep"] * frame["tokens"] if run_id.model == "drlm" else 0
        return frame.assign(loss=frame["loss"] - gain)

    monkeypatch.setattr(PlantedStudy, "scores", expecting_unknown_words)
    out = report(PlantedStudy(**SMALL).write(tmp_path))
    text = (out / "tables/comparisons-prediction-trend.md").read_text()
    assert "not shown on known words alone" in text
    assert "DRLM gains ground" not in (out / "index.html").read_text()


def test_a_model_that_diverged_on_a_seed_does_not_win_on_the_others(small):
    study = small(seeds=5, diverge=lambda r: (r.stage, r.model, r.seed) == ("finals", "drlm", 1))
    assert "But DRLM diverged on another seed." in prose(study)["future"].answer
    assert not prose(study)["future"].records[0].shown


def test_a_model_that_does_not_beat_counting_wins_nothing(small):
    [record] = prose(small(unigram=20.0))["future"].records
    assert record.sentence.startswith("DRLM and LSTM predict no better than word frequencies")
    assert not record.shown


def test_a_classifier_that_does_not_beat_the_date_alone_wins_nothing(small):
    study = small(labels=list("abcd"), skills={"drlm": 3, "timestep": 3})
    [record] = prose(study)["classification"].records
    assert record.ci_low > 0
    assert not record.shown
    assert "DRLM was not shown to beat a guess that ignores the text" in record.sentence


@pytest.mark.parametrize(("skill", "told"), [(0, False), (3, True)])
def test_a_classifier_at_chance_gets_no_verdict_on_staleness(small, tmp_path, skill, told):
    study = small(
        models=["lstm"],
        settings=["staleness"],
        labels=list("abcd"),
        skills={"lstm": skill},
        pieces=any_pieces(tmp_path),
        skip=lambda run: run.stage not in ("search", "finals", "cutoffs"),
    )
    text = dict(prose(study)["staleness"].findings)["Classifiers"]
    assert ("was not shown to go stale" in text) == told
    assert ("cannot tell whether it goes stale" in text) != told


@pytest.mark.parametrize(
    ("effect", "share", "adds"), [(-0.075, 75, True), (-0.1, 100, False), (0.02, 0, True)]
)
def test_the_share_of_the_bare_date_in_a_gain_is_told(small, effect, share, adds):
    effects = {"drlm": -0.103, "lstm-time": effect}
    study = small(models=["lstm", "drlm", "lstm-time"], effects=effects)
    text = prose(study)["summary"].answer
    part = re.search(r"The bare date gives (none|all|about (\d+)%) of that gain", text)
    told = {"none": 0, "all": 100}.get(part[1]) if not part[2] else int(part[2])
    assert told == pytest.approx(share, abs=5)
    assert ("DRLM adds to it" in text) == adds


def test_a_gap_that_varies_between_periods_has_a_wider_interval(small):
    study = small(effects={}, period_noise=0.05)
    gap = study.compared("prediction", MICRO)["drlm", "lstm"]
    steady = small(effects={}).compared("prediction", MICRO)["drlm", "lstm"]
    assert gap.gap.margin > 3 * steady.gap.margin
    assert "periods" in dict(prose(study)["confidence"].findings)["What is covered"]


def test_words_are_named_with_their_counts_and_only_if_those_confirm_them(small):
    study = small(settings=["modeling"])
    data = study.folder.dataset("modeling")
    documents = data.train.followed_by(data.valid).followed_by(data.test)
    early, late = (
        1e4 * np.mean(documents.take(rows).tokens == data.vocabulary.index("internet"))
        for rows in (documents.timesteps < 3, documents.timesteps >= 7)
    )
    assert f"“internet” ({early:.1f} to {late:.1f})" in prose(study)["change"].answer
    for follow in (0, -1):  # the counts are steady, or move the other way
        study = small(settings=["modeling"], counts_follow=follow)
        assert prose(study)["change"].answer.startswith("The counts confirm no change")
        assert "words" not in tables(study)


def test_bunches_of_a_word_in_a_few_periods_confirm_nothing():
    random, totals = np.random.default_rng(0), np.full(12, 10_000)
    bunched = random.poisson(2, (400, 12)) * 25
    changes = (WordChange("", np.arange(12), row, totals, np.arange(1.0, 13)) for row in bunched)
    assert np.mean([change.p < 0.05 for change in changes]) <= 0.04  # one direction of two
