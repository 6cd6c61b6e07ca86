"""What the report says of Transformers and pretrained models: leaks, and the part of time."""

import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from analysis.rendering.output import report_files
from analysis.report import app
from analysis.results.staleness import Matrix
from analysis.sections import fill_sections
from analysis.sections.common.figures import through_time
from analysis.sections.common.wording import amount
from analysis.sections.methods import methods
from analysis.statistics.comparisons import Comparison
from analysis.statistics.inference import LUCK_DEGREES
from study.metrics import MICRO
from tests.analysis.folders import any_pieces
from tests.analysis.reading import findings, prose, said, tables

pytestmark = pytest.mark.slow

# Prediction validates on 2005, and tests on 2006 to 2009.
SMALL = {"models": ["lstm", "pretrained"], "settings": ["prediction"], "trials": 1, "labels": []}
SOURCE = "=1+1 <b>50% & a|b</b> [red]\x1b[2J"
WARNING = "may have seen"
TRANSFORMER = {"backbone": "transformer"}
WHOLE = {
    "models": ["lstm", "drlm", "transformer", "early", "pretrained", "pretrained-drlm"],
    "settings": ["prediction", "modeling"],
    "cutoffs": dict.fromkeys(["early", "pretrained", "pretrained-drlm"], "2007-03-31"),
    "recipes": {
        "drlm": TRANSFORMER | {"conditioning": "drlm"},
        "transformer": TRANSFORMER | {"conditioning": "none"},
        "early": {"adaptation": "none"},
        "pretrained-drlm": {"conditioning": "drlm", "dates": "2000,2001,2002"},
    },
    "effects": {"drlm": -0.1, "transformer": -0.13, "early": 0.1, "pretrained": -0.2}
    | {"pretrained-drlm": -0.3, "pretrained-drlm-f": -0.4},
    "source": SOURCE,
    "trials": 6,
}


@pytest.fixture(scope="module")
def whole(planted):
    return planted(**SMALL | WHOLE, leaks=dict.fromkeys(WHOLE["cutoffs"], 7), leak=0.01)


@pytest.fixture
def small(planted):
    def make(cutoff, **changes):
        usual = {"cutoffs": {"pretrained": cutoff}, "effects": {"pretrained": -0.2}}
        return planted(**SMALL | usual | changes)

    return make


@pytest.mark.parametrize(
    ("cutoff", "changes", "warned", "split"),
    [
        ("2005-12-31", {}, False, False),
        ("2006-01-01", {}, True, True),
        ("2008-12-31", {}, True, True),
        ("2009-01-01", {}, True, False),
        (None, {}, True, False),
        ("2003-12-31", {"settings": ["modeling"]}, True, True),
        ("2003-12-31", {"shuffle_dates": True}, True, False),
    ],
)
def test_the_warning_follows_the_cut_off(small, no_figures, cutoff, changes, warned, split):
    study = small(cutoff, **changes)
    files = report_files([study], fill_sections([study]))
    assert (WARNING in prose(study)["summary"].answer) == warned
    assert (WARNING in files["index.html"].decode()) == warned
    assert ("pretraining.csv" in files) == split
    assert ('cutoff = "2017-12" under [recipe.pretrained]' in said(study)) == (cutoff is None)


def test_a_manyfold_gap_in_percent_has_the_interval_of_a_ratio(small):
    study = small("2003-12-31", effects={"pretrained": -2.0})
    measured = study.scores("prediction", MICRO).measure(MICRO)
    lucky = {name: replace(one, luck=0.3 * one.values.mean()) for name, one in measured.items()}
    gap = Comparison.between(MICRO, ("pretrained", "lstm"), lucky["pretrained"], lucky["lstm"])
    # Luck dwarfs the other noise, so the log ratio's error is that of two searches.
    margin = stats.t.ppf(0.975, LUCK_DEGREES) * 0.3 * np.sqrt(2)
    low, high = np.log1p(np.array(gap.percents[1:]) / 100)
    assert (low, high) == pytest.approx((-2 - margin, -2 + margin), abs=0.05)
    assert f"to {-gap.percents[1]:.1f}% lower" in amount(gap)
    bands = through_time(study, MICRO).query("model == 'pretrained'")
    ends = np.log1p(bands[["low", "gap", "high"]].to_numpy() / 100)
    assert ends[:, 1] - ends[:, 0] == pytest.approx(ends[:, 2] - ends[:, 1])


def test_only_the_settings_that_it_reaches_are_warned_of(small):
    answers = prose(small("2003-12-31", settings=["prediction", "modeling"]))
    assert WARNING in answers["seen-periods"].answer
    assert WARNING not in answers["future"].answer
    assert "test text of the modeling setting" in answers["summary"].warnings[0]


def test_every_verdict_on_such_a_model_or_its_follower_is_warned_of(whole):
    sections = prose(whole)
    for name in ("summary", "future", "seen-periods", "confidence", "updating", "with-time"):
        assert WARNING in sections[name].answer, name
    assert f"pretrained-drlm-F {WARNING}" in sections["summary"].answer
    assert WARNING in findings(whole, "future")["Every model"]


def test_each_side_of_the_cut_off_has_its_own_results(whole, no_figures, tmp_path):
    CliRunner().invoke(app, [str(whole.folder.path), "--out", str(tmp_path)])
    rows = pd.read_csv(tmp_path / "pretraining.csv").query("setting == 'prediction'")
    rows = rows.set_index(["model", "side"])
    for side, first, last, planted in (("before", 6, 7, -0.21), ("after", 8, 9, -0.2)):
        runs = whole.folder.results("finals", "prediction", "pretrained")
        parts = [run.table("scores").query(f"{first} <= timestep <= {last}") for run in runs]
        expected = np.mean([np.exp(p["loss"].sum() / p["tokens"].sum()) for p in parts])
        row = rows.loc["pretrained", side]
        assert (row["first_period"], row["last_period"]) == (2000 + first, 2000 + last)
        assert row["ppl"] == pytest.approx(expected)
        assert row["gap_ci_low"] < 100 * np.expm1(planted) < row["gap_ci_high"]
        assert row["gap_percent"] == pytest.approx(100 * np.expm1(planted), abs=1)
    after = rows.loc[("pretrained-drlm", "after"), "gap_percent"]
    assert (
        f"pretrained-drlm against LSTM is {-after:.1f}% lower" in prose(whole)["pretraining"].answer
    )
    compared = set(rows.dropna().index.get_level_values("model"))
    assert compared == {"early", "pretrained", "pretrained-drlm", "pretrained-drlm-f"}


def test_a_source_stays_text_and_the_dates_are_not_printed(whole, no_figures, tmp_path):
    brief, full = (
        CliRunner().invoke(app, [str(whole.folder.path), "--out", str(tmp_path), *flags]).output
        for flags in ([], ["--full"])
    )
    visible, page = SOURCE.replace("\x1b", "\\x1b"), (tmp_path / "index.html").read_text()
    assert visible in " ".join(brief.split())
    assert WARNING in " ".join(brief.split())
    assert "\x1b" not in full + page
    assert "<b>" not in page + (tmp_path / "tables/pretrained-models.md").read_text()
    assert r"50\% \&" in (tmp_path / "tables/pretrained-models.tex").read_text()
    with (tmp_path / "tables/pretrained-models.csv").open() as file:
        assert list(csv.reader(file))[1][1:4] == ["'" + visible, "f00", "2007-03-31"]
    assert "2000,2001" not in full + page


def test_a_model_of_time_is_compared_with_the_same_network_without_it(whole):
    compared = whole.frames()[1].query("metric == 'micro_ppl' and baseline != 'lstm'")
    assert set(zip(compared["model"], compared["baseline"], strict=True)) == {
        ("drlm", "transformer"),
        ("pretrained-drlm", "pretrained"),
        *((f"{model}-f", model) for model in ("drlm", "pretrained-drlm")),
        *((f"{model}-f", "lstm-f") for model in ("drlm", "pretrained-drlm")),
    }
    rows = [
        row for row in tables(whole)["with-and-without-time"].cells if row[2].text == "modeling"
    ]
    assert [(row[0].text, row[-1].verdict) for row in rows] == [
        ("DRLM", "worse"),  # although it beats the LSTM
        ("pretrained-drlm", "better"),
    ]


def test_a_gain_is_not_credited_to_time_without_cause(whole, small):
    assert "differs from LSTM in more than time; against Pretrained" in said(whole)
    assert findings(whole, "summary")["DRLM"].startswith("A Transformer that learns a state")
    assert "Pretrained ignores dates, so its gain" in prose(small("2005-12-31"))["future"].answer


@pytest.mark.parametrize(
    ("cutoff", "effect", "outcome"),
    [
        (None, -0.2, "not confirmed"),
        (None, 0.9, "worse"),
        ("2006-12-31", -0.9, "better"),
        ("2009-01-01", -0.9, "not confirmed"),
    ],
)
def test_a_win_counts_only_on_text_from_after_the_pretraining(small, cutoff, effect, outcome):
    study = small(cutoff, effects={"pretrained": effect})
    assert study.compared("prediction", MICRO)["pretrained", "lstm"].outcome == outcome


def test_a_leak_over_most_test_periods_is_no_win_although_it_is_significant(small):
    leak = {"effects": {}, "leaks": {"pretrained": 7}, "settings": ["modeling"]}
    study = small("2007-12-31", **leak)
    assert study.compared("modeling", MICRO)["pretrained", "lstm"].gap.p < 0.01
    [record] = prose(study)["seen-periods"].records
    assert not record.shown
    assert "wins only on text that it may have seen in pretraining" in record.sentence


def test_another_difference_from_the_counterpart_is_named(small):
    recipes = {"pretrained-drlm": {"conditioning": "drlm", "adaptation": "full"}}
    cutoffs = dict.fromkeys(["pretrained", "pretrained-drlm"])
    study = small(None, models=list(cutoffs), cutoffs=cutoffs, recipes=recipes)
    assert "also differs from Pretrained in adaptation" in prose(study)["with-time"].answer


def test_an_untouched_model_is_tested_on_the_noise_of_documents(whole):
    level = whole.levels["prediction", "micro_ppl"]["early"]
    assert level.low < level.mean < level.high
    assert "early" not in whole.luck["prediction"]
    assert "Early (+" in findings(whole, "future")["Every model"]
    assert "with its weights left as they were" in methods(whole)


def test_an_untouched_model_does_not_go_stale_and_is_warned_of(small, tmp_path):
    study = small(
        "2003-12-31",
        models=["pretrained"],
        settings=["staleness"],
        recipes={"pretrained": {"adaptation": "none"}},
        pieces=any_pieces(tmp_path),
        skip=lambda run: run.stage not in ("search", "finals", "cutoffs"),
    )
    answer = prose(study)["summary"].answer
    assert "was not shown to go stale" in answer
    assert WARNING in answer
    matrix = Matrix(study.folder, "pretrained", MICRO)
    assert matrix.overall.value == 0
    assert ("staleness", "bits_per_byte") in study.levels
