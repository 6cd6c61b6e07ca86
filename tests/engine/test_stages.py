"""Stages are added in two lines, planned without torch, and run on a GPU."""

import subprocess
import sys

import pytest

from study.cli.status import show_status
from study.plan.stages import STAGES, Stage
from study.plan.study import Study
from study.runs import classifiers
from study.runs.rerun import run_again
from study.runs.stages import RUNS
from tests.planted import planted_records
from tests.pretend_cuda import pretend_cuda
from tests.running import STATIC_STUDY
from tests.studies import environment, run_here, write_corpus


def plan_norms(planner, setting):
    """With `run_norms`, this is the example of docs/architecture.md."""
    for model in planner.config.models:
        for final in planner.usable_finals(setting, model):
            yield final._replace(stage="norms"), (final,)  # a run, and the runs that it needs


def run_norms(work):
    weights = dict(work.trained_model().named_parameters())
    norms = [weight.norm().item() for weight in weights.values()]
    work.add_table("norms", {"name": list(weights), "norm": norms})


def test_a_new_stage_needs_one_line_to_plan_it_and_one_to_run_it(
    planted_file, tmp_path, monkeypatch, capsys
):
    scope = {"models": "lstm", "settings": "modeling"}
    run_here(planted_file, tmp_path, **scope)
    monkeypatch.setitem(STAGES, "norms", Stage(plan_norms))
    monkeypatch.setitem(RUNS, "norms", run_norms)
    assert [run_id.stage for run_id in Study(tmp_path).missing()] == ["norms"] * 2
    folder = run_here(planted_file, tmp_path, **scope)
    first, second = folder.results("norms", "modeling", "lstm")
    assert (first.table("norms").norm > 0).any()
    assert not first.table("norms").equals(second.table("norms"))
    assert run_again(folder, first).files["norms.parquet"] == first.read("norms.parquet")
    show_status(folder, all_trials=False)
    assert "norms 2/2" in capsys.readouterr().out


def test_every_stage_can_be_run():
    assert {*RUNS, *classifiers.RUNS} == set(STAGES)


def test_status_plans_a_study_without_torch_ray_or_optuna(smoke_study):
    code = (
        "import sys; from study.status import status; from pathlib import Path;"
        "status([Path(sys.argv[1])]); print({'torch', 'ray', 'optuna'} & set(sys.modules))"
    )
    line = [sys.executable, "-c", code, smoke_study]
    printed = subprocess.run(line, env=environment(), capture_output=True, text=True).stdout
    assert "finished" in printed
    assert printed.endswith("set()\n")


@pytest.mark.slow
@pytest.mark.parametrize("text", ["dated", "staleness", "running"])
def test_every_stage_runs_on_a_pretend_gpu(text, planted_file, running_text, tmp_path):
    small = {"trials": 1, "seeds": 1, "network": {"steps": 2, "units": 4}}
    of_staleness = ("cutoffs", "labelling", "policies", "retraining")
    if text == "dated":
        corpus, given = planted_file, {"models": "drlm", "settings": "prediction", **small}
        stages = STAGES.keys() - {"embedding", "probes", "export", *of_staleness}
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
