"""The tables of claims, on planted results."""

import math

import pytest

from analysis.sections.claims import CLAIMS, claims_table
from analysis.statistics.comparisons import compared_pairs
from tests.analysis.folders import EFFECTS
from tests.analysis.reading import report

SMALL = {"models": ["lstm", "drlm"], "settings": ["modeling"], "trials": 0, "budget": "standard"}


def test_every_pair_of_a_claim_is_one_that_the_report_tests():
    pairs = {pair for claim in CLAIMS for pair in (*claim.deciding, *claim.related)}
    assert pairs <= set(compared_pairs({model for pair in pairs for model in pair}, "lstm"))


def test_a_claims_table_gives_the_planted_gap_and_leaves_out_absent_models(planted):
    study = planted(**SMALL, effects={"drlm": EFFECTS["drlm"]})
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
def test_a_claim_gets_the_verdict_of_its_planted_effect(planted, effect, verdict):
    study = planted(**SMALL, effects={"drlm": effect})
    assert claims_table([study], CLAIMS[0]).caption.endswith(f"Verdict: {verdict}.")


def test_a_preview_judges_no_claim_and_each_exported_table_says_what_it_is(
    planted, tmp_path, no_figures
):
    preview = report(planted(**SMALL | {"budget": "quick"}).folder.path, tmp_path / "preview")
    assert "not tested at this size" in (preview / "tables/claim-drlm.tex").read_text()
    for path in preview.glob("tables/*"):
        assert "preview" in path.read_text(), path.name
        assert "supported" not in path.read_text().lower(), path.name
    full = report(planted(**SMALL, effects={"drlm": 0}).folder.path, tmp_path / "full")
    assert not any("preview" in path.read_text() for path in full.glob("tables/*"))
