"""How near a rerun must come to its record."""

import pytest
import torch

from models import head
from models.backbones import stack
from study.runs.rerun import compare, run_again
from tests.studies import run_here


@pytest.mark.slow
def test_in_mixed_precision_only_total_losses_must_match(planted_file, tmp_path, monkeypatch):
    def multiply_in(precision):
        for module in (stack, head):
            monkeypatch.setattr(module, "fast_precision", lambda _: precision)

    multiply_in(torch.bfloat16)
    given = {"models": "drlm", "settings": "prediction", "trials": 1, "network": {"epochs": 8}}
    recipe = {"all": {"mixed_precision": True}}
    study = run_here(planted_file, tmp_path / "study", "finals", recipe=recipe, **given)
    run = study.results("finals", "prediction", "drlm")[0]
    assert set(compare(run, run_again(study, run)).values()) == {"identical"}
    multiply_in(torch.float32)
    again = run_again(study, run)
    assert compare(run, again) == {"outcome": "close", "scores.parquet": "close"}

    scores = run.table("scores")
    signs = (-1) ** scores.index.to_numpy()
    for factor, verdict in [(1 + 0.03 * signs, "close"), (1.01, "different")]:
        again.files["scores.parquet"] = scores.assign(loss=scores.loss * factor).to_parquet()
        assert compare(run, again)["scores.parquet"] == verdict
