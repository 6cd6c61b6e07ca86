"""The tables of claims, on planted results."""

import math

import pytest

from analysis.results import Results
from analysis.sections.claims import CLAIMS, claims_table, judge
from analysis.statistics.comparisons import compared_pairs
from study.plan.study import Study
from tests.analysis.folders import EFFECTS, PlantedStudy


def test_every_pair_of_a_claim_is_one_that_the_report_tests():
    pairs = {pair for claim in CLAIMS for pair in (*claim.deciding, *claim.related)}
    assert pairs <= set(compared_pairs({model for pair in pairs for model in pair}, "lstm"))


def test_a_claims_table_gives_the_planted_gap_and_leaves_out_absent_models(tmp_path):
    planted = PlantedStudy(models=["lstm", "drlm"], settings=["prediction"], trials=1, seeds=5)
    study = Results(Study(planted.write(tmp_path)), "lstm")
    tables = {claim.name: claims_table([study], claim).cells for claim in CLAIMS}
    [[model, other, _, _, gap, *_]] = tables["drlm"]
    assert (model.text, other.text, gap.mark) == ("DRLM", "LSTM", "*")
    assert float(gap.text) == pytest.approx(100 * math.expm1(EFFECTS["drlm"]), abs=1)
    low, high = map(float, gap.interval.strip("[]").split(","))
    assert low < float(gap.text) < high < 0
    assert not tables["embeddings"]


@pytest.mark.parametrize(
    ("effect", "verdict"), [(-0.06, "supported"), (0, "not shown"), (0.06, "contradicted")]
)
def test_a_claim_gets_the_verdict_of_its_planted_effect(tmp_path, effect, verdict):
    given = {"models": ["lstm", "drlm"], "settings": ["modeling"], "trials": 0, "labels": []}
    study = Results(Study(PlantedStudy(**given, effects={"drlm": effect}).write(tmp_path)), "lstm")
    assert claims_table([study], CLAIMS[0]).caption.endswith(f"Verdict: {verdict}.")


def test_a_win_in_classification_that_a_floor_matches_is_qualified(tmp_path):
    planted = PlantedStudy(models=["lstm", "drlm"], settings=["modeling"], trials=0)
    study = Results(Study(planted.write(tmp_path)), "lstm")
    (claim,) = (claim for claim in CLAIMS if claim.name == "classification")
    assert judge([study], claim)[0].evidence.endswith(": better")
    levels = study.levels["modeling", "top1"]
    levels["timestep"] = levels["drlm"]
    assert judge([study], claim)[0].evidence.endswith("ignores the text does as well")
