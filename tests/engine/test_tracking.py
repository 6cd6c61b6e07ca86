"""Tune's loggers and callbacks see every trial's real values and scores."""

import math
import re

import pytest

from study.plan.study import Study
from tests.studies import LEAN, run

pytestmark = pytest.mark.slow

CONFIG = """
[network]
epochs = 5
[space.drlm.learning_rate]  # so wide that some trial is pruned
low = 1e-7
high = 0.02
log = true
[tracking]
tensorboard = true
[[tracking.callbacks]]
class = "mine:Raises"
[[tracking.callbacks]]
class = "ray.air.integrations.mlflow:MLflowLoggerCallback"
tracking_uri = "{store}"
experiment_name = "Planted"
"""
CALLBACKS = """
from ray.tune import Callback

class Raises(Callback):
    def on_trial_result(self, **_):
        raise KeyError("planted")
"""


@pytest.fixture(scope="module")
def tracked(planted_file, tmp_path_factory):
    place = tmp_path_factory.mktemp("tracked")
    (place / "mine.py").write_text(CALLBACKS)
    store = f"sqlite:///{place}/mlflow.db"
    (place / "study.toml").write_text(LEAN + CONFIG.format(store=store))
    flags = ["--corpus", planted_file, "--budget", "smoke", "--config", "study.toml", "--out", "s"]
    flags += ["--models", "drlm", "--settings", "prediction", "--trials", 4, "--until", "finals"]
    printed = run("study.tune", *flags, cwd=place, MLFLOW_DISABLE_TELEMETRY="true")
    return Study(place / "s"), store, printed


def curve(run):
    return [(check["step"], pytest.approx(check["valid_loss"])) for check in run.record["curve"]]


def test_tensorboard_has_every_curve(tracked):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder, _, _ = tracked
    assert {run.record["state"] for run in folder.runs} == {"complete", "pruned"}
    for finished in folder.runs:
        events = EventAccumulator(str(folder.path / "tensorboard" / str(finished.id))).Reload()
        logged = events.Scalars("ray/tune/valid_loss")
        assert [(event.step, event.value) for event in logged] == curve(finished)


def test_mlflow_has_every_run_with_its_values(tracked, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    folder, store, _ = tracked
    client = MlflowClient(store)
    logged = client.search_runs([client.get_experiment_by_name("Planted").experiment_id])
    by_name = {entry.data.params["run"]: entry for entry in logged}
    assert sorted(by_name) == sorted(str(finished.id) for finished in folder.runs)
    for finished in folder.runs:
        entry = by_name[str(finished.id)]
        rate = float(entry.data.params["params/learning_rate"])
        assert rate == finished.record["params"]["learning_rate"]
        history = client.get_metric_history(entry.info.run_id, "valid_loss")
        assert sorted((point.step, point.value) for point in history) == curve(finished)


def test_a_callback_that_raises_is_dropped_and_named_once(tracked):
    warning = "goes on without the callback mine:Raises, whose on_trial_result raised KeyError"
    assert tracked[2].count(warning) == 1
    assert "Traceback" not in tracked[2]


def test_the_terminal_and_status_show_each_trial(tracked):
    folder, _, printed = tracked
    status = run("study.status", folder.path)
    for trial in folder.trials("prediction", "drlm"):
        ppl = f"{math.exp(trial.record['valid_loss']):.5g}"
        rate = f"learning_rate={trial.record['params']['learning_rate']:.3g}"
        assert re.search(
            f"trial {trial.id.trial}: .* perplexity {ppl}, best so far .*{rate}", printed
        )
        assert re.search(f"^{trial.id.trial} .* {ppl} .*{rate}", status, re.MULTILINE)
    best = f"{math.exp(folder.winner('prediction', 'drlm').record['valid_loss']):.5g}"
    assert re.findall(r"best so far (\S+);", printed)[-1] == best


@pytest.mark.parametrize(
    ("callback", "message"),
    [("nowhere:Logger", "cannot make nowhere:Logger"), ("pathlib:Path", "not a subclass")],
)
def test_a_wrong_callback_is_refused_before_anything_is_written(
    planted_file, tmp_path, callback, message
):
    (tmp_path / "study.toml").write_text(f'[tracking]\ncallbacks = ["{callback}"]')
    flags = ["--corpus", planted_file, "--budget", "smoke", "--config", "study.toml"]
    assert message in run("study.tune", *flags, cwd=tmp_path, status=2)
    assert not (tmp_path / "studies").exists()
