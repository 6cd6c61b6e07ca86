"""Stages are added in one table, planned without torch, and run on a GPU."""

import subprocess
import sys

import pytest

from study.folder import STAGES, StudyFolder
from study.rerun import rerun
from study.stages.stage import Stage
from study.status import show_status
from tests.planted import planted_records
from tests.pretend_cuda import pretend_cuda
from tests.running import STATIC_STUDY
from tests.studies import environment, run_here, write_corpus


class Norms(Stage):
    """The example of docs/architecture.md."""

    def plan(self, outline, setting):
        for model in outline.config["models"]:
            for final in outline.usable_finals(setting, model):
                yield final._replace(stage="norms"), (final,)

    def run(self, work):
        weights = dict(work.trained_model().named_parameters())
        norms = [weight.norm().item() for weight in weights.values()]
        work.add_table("norms", {"name": list(weights), "norm": norms})


def test_a_new_stage_needs_one_line_in_one_table(planted_file, tmp_path, monkeypatch, capsys):
    scope = {"models": "lstm", "settings": "modeling"}
    run_here(planted_file, tmp_path, **scope)
    monkeypatch.setitem(STAGES, "norms", Norms())
    assert [run_id.stage for run_id in StudyFolder(tmp_path).missing()] == ["norms"] * 2
    folder = run_here(planted_file, tmp_path, **scope)
    first, second = folder.results("norms", "modeling", "lstm")
    assert (first.table("norms").norm > 0).any()
    assert not first.table("norms").equals(second.table("norms"))
    assert rerun(folder, first).files["norms.parquet"] == first.read("norms.parquet")
    show_status(folder, all_trials=False)
    assert "norms 2/2" in capsys.readouterr().out


def test_status_plans_a_study_without_torch_ray_or_optuna(smoke_study):
    code = (
        "import sys; from study.status import main; from pathlib import Path;"
        "main([Path(sys.argv[1])]); print({'torch', 'ray', 'optuna'} & set(sys.modules))"
    )
    line = [sys.executable, "-c", code, smoke_study]
    printed = subprocess.run(line, env=environment(), capture_output=True, text=True).stdout
    assert "finished" in printed
    assert printed.endswith("set()\n")


@pytest.mark.parametrize("text", ["dated", "staleness", "running"])
def test_every_stage_runs_on_a_pretend_gpu(text, planted_file, running_text, tmp_path):
    small = {"trials": 1, "seeds": 1, "network": {"steps": 2, "units": 4}}
    of_staleness = ("cutoffs", "policies", "retraining")
    if text == "dated":
        corpus, given = planted_file, {"models": "drlm", "settings": "prediction", **small}
        stages = STAGES.keys() - {"probes", *of_staleness}
    elif text == "staleness":
        corpus = write_corpus(tmp_path / "short.csv", planted_records((6,) * 5))
        given = {"models": "forecast", "settings": "staleness", **small}
        stages = {"search", "finals", *of_staleness}
    else:
        corpus, given = running_text, STATIC_STUDY | {"models": "lstm+cache,lstm+dynamic", **small}
        stages = {"search", "finals", "recursive", "probes"}
    with pretend_cuda():
        folder = run_here(corpus, tmp_path / "study", device="cuda", **given)
    assert not folder.missing()
    assert {run.id.stage for run in folder.runs} == stages
    assert {(run.record["state"], run.record["device"]) for run in folder.runs} == {
        ("complete", "cuda")
    }
