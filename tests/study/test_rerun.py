"""How near a rerun must come to its record."""

import torch

from models import head
from models.backbones import stack
from study.rerun import compare, rerun
from tests.studies import run_here


def test_mixed_precision_may_drift_further_but_not_as_far_as_another_seed(
    planted_file, tmp_path, monkeypatch
):
    def multiply_in(precision):
        for module in (stack, head):
            monkeypatch.setattr(module, "fast_precision", lambda _: precision)

    multiply_in(torch.bfloat16)
    given = {"models": "drlm", "settings": "prediction", "trials": 1, "network": {"epochs": 8}}
    recipe = {"all": {"mixed_precision": True}}
    study = run_here(planted_file, tmp_path / "study", "finals", recipe=recipe, **given)
    first, second = study.results("finals", "prediction", "drlm")
    multiply_in(torch.float32)
    again = rerun(study, first)
    assert set(compare(first, again).values()) == {"close"}
    assert compare(second, again)["scores.parquet"] == "different"
    first.record["recipe"]["mixed_precision"] = False
    assert "different" in compare(first, again).values()
