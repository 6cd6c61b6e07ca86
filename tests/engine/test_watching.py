"""One real study on two workers, which everything that can watch a study watches.

Its models wait wherever the test holds them. At three such moments a browser reads Ray's dashboard
and the progress page, and `status` is asked. Then the study gets a Ctrl-C.
"""

import ipaddress
import json
import math
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import Error as BrowserError

from study.console.activity import Activity
from study.plan.study import Study
from study.store.files import FolderError
from study.store.writer import FolderWriter
from tests.browser import local_page, needs_chromium
from tests.studies import command, environment, fetch, run, started, wait_for

pytestmark = [pytest.mark.slow, needs_chromium]

CONFIG = """
models = ["mine:Latent", "mine:Plain", "wild"]
settings = ["prediction"]
trials = 4
[network]
epochs = 5
[recipe.wild]
base = "drlm"
learning_rate = 1e20
[space."mine:Latent".learning_rate]  # so wide that some trial is pruned
low = 1e-7
high = 0.02
log = true
[space."mine:Plain".learning_rate]  # so narrow that its last trial lasts until it is held
low = 0.033
high = 0.035
[resources]
workers = 2
checkpoint_seconds = 1
[tracking]
tensorboard = true
[[tracking.callbacks]]
class = "callbacks:Raises"
[[tracking.callbacks]]
class = "callbacks:MLflowOfOne"
tracking_uri = "{store}"
experiment_name = "Planted"
"""
MINE = '''
import inspect, re, time
from pathlib import Path

from models.lstm import LSTM
from models.temporal.drlm import DRLM

PLACE = Path({place!r})


def wait_while(holds, run_id):
    while re.fullmatch((PLACE / holds).read_text(), str(run_id)):
        time.sleep(0.1)


class Held:
    """A run that the test holds waits once it has reported its first check."""

    def conditioning(self, recipe, data):
        conditioning, frame = super().conditioning(recipe, data), inspect.currentframe()
        while frame and "work" not in frame.f_locals:
            frame = frame.f_back
        if work := frame and frame.f_locals["work"]:
            if (work.job.id.stage, work.job.id.trial) == ("search", 0):
                time.sleep(1)  # so that it saves a checkpoint after its first step
            forward = conditioning.forward

            def held(*arguments):
                if work.curve:
                    wait_while("held-runs", work.job.id)
                return forward(*arguments)

            conditioning.forward = held
        return conditioning


class Latent(Held, DRLM):
    title = "Latent"


class Plain(Held, LSTM):
    title = "Plain"
'''
CALLBACKS = '''
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune import Callback

from mine import PLACE, wait_while
from study.execution import preflight
from study.store.writer import FolderWriter


class Raises(Callback):
    def on_trial_result(self, **_):
        raise KeyError("planted")


class MLflowOfOne(MLflowLoggerCallback):
    """MLflow takes longer over a result than the study does."""

    def log_trial_result(self, iteration, trial, result):
        if trial.config["run"].endswith("Latent/trial0"):
            super().log_trial_result(iteration, trial, result)


def save_on_a_slow_disk(writer, run_id, state, save=FolderWriter.save_checkpoint):
    with (PLACE / "checkpoints").open("a") as note:
        print(run_id, file=note)
    wait_while("held-checkpoints", run_id)
    save(writer, run_id, state)


FolderWriter.save_checkpoint = save_on_a_slow_disk
preflight.own_model_problems = lambda *_: []  # which takes a process for each model
'''
FIRST = r"search/\w+/mine@\w+/trial0"
# The two runs that wait at each moment
MOMENTS = {
    "the start": FIRST,
    "the searches' end": r"search/\w+/mine@\w+/trial3",
    "the finals": r"finals/\w+/mine@\w+/trial\d-seed1",
}
RUN = r"[a-z]+/prediction/[\w@-]+/[\w-]+"


def read_status(study):
    text = run("study.status", study)
    return SimpleNamespace(
        text=text,
        stages=re.findall(r"\w+ \d+/\d+", text.splitlines()[1]),
        finished=sum(map(int, re.findall(r"(\d+)/", text.splitlines()[1]))),
        running=set(re.findall(rf"^({RUN}) +(?:running|stalled)", text, re.MULTILINE)),
        failed=set(re.findall(rf"Warning: ({RUN}) diverged", text)),
        best=re.findall(r"^(\d+) +best +(?:\d+ +)?(\S+)", text, re.MULTILINE),
        pruned=len(re.findall(r"^\d+ +pruned", text, re.MULTILINE)),
    )


def read_page(page):
    """Everything is read at once, since the page may reload at any time."""
    script = """parts => Object.fromEntries(parts.map(part =>
        [part, [...document.querySelectorAll(part)].map(element => element.innerText)]))"""
    parts = ["body", "#stages li", ".run b", "#problems", ".leader", "#searches td"]
    found = page.evaluate(script, parts)
    return SimpleNamespace(
        text="".join(found["body"]),
        stages=[stage.strip() for stage in found["#stages li"]],
        running=set(found[".run b"]),
        failed=set(re.findall(rf"({RUN}) diverged", "".join(found["#problems"]))),
        best=re.findall(r"Trial (\d+) leads, .* of (\S+)\.$", "\n".join(found[".leader"]), re.M),
        pruned=[cell.strip() for cell in found["#searches td"]].count("pruned"),
    )


def read_dashboard(page, url):
    """The cells of each row of the job's table of tasks."""
    page.goto(f"{url}/#/jobs/01000000")
    table = page.locator("table", has=page.get_by_role("columnheader", name="Node ID"))
    page.get_by_text("Task Table").wait_for()
    if not table.count():  # the dashboard remembers that it was opened
        page.get_by_text("Task Table").click()
    page.get_by_label("Page Size").first.fill("100")
    table.first.locator("tbody tr").first.wait_for()
    return [row.split() for row in table.first.locator("tbody tr").all_inner_texts()]


def look(study, page, dashboard, url, tasks):
    """Ask `status`, and read the page and the dashboard once they have had the news too."""
    status = read_status(study)

    def current_page():
        time.sleep(0.2)
        with suppress(BrowserError):  # the page is reloading
            shown = read_page(page)
            is_whole = " as of " in shown.text and " left " in shown.text  # the date comes last
            return is_whole and shown.running == status.running and shown

    def ray_has_heard():
        time.sleep(0.2)
        return {task["name"] for task in tasks() if task["state"] == "RUNNING"} == status.running

    wait_for(ray_has_heard, "the dashboard")
    rows = read_dashboard(dashboard, url)
    dashboard.goto("about:blank")  # the dashboard would keep Ray busy
    return SimpleNamespace(status=status, rows=rows, page=wait_for(current_page, "the page"))


def is_loopback(address):
    ip = ipaddress.ip_address(address.ip)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def hold(file, pattern):
    file.with_suffix(".new").write_text(pattern)
    file.with_suffix(".new").replace(file)


def watch(seen, place, driver):
    """Sign in as the dashboard advises, and look at everything at each moment."""
    study, log = place / "s", place / "log"

    def wait_until_held(pattern):
        def is_held():
            time.sleep(0.2)
            assert driver.poll() is None, log.read_text()[-1000:]
            note = Activity.read(study)
            held = [
                n for n, run in note.runs.items() if re.fullmatch(pattern, n) and run.valid_loss
            ]
            return len(held) == len(note.runs) == 2 and note.seconds_left

        wait_for(is_held, pattern, seconds=240)

    wait_until_held(FIRST)
    seen.url = url = re.search(r"Ray dashboard: (\S+)", log.read_text())[1]
    advised = [Path(sys.executable).with_name("ray"), "get-auth-token"]
    token = subprocess.run(advised, env=environment(), capture_output=True, text=True).stdout

    def tasks():
        answer = fetch(f"{url}/api/v0/tasks?limit=1000", Authorization=f"Bearer {token}")
        return json.loads(answer[1])["data"]["result"]["result"]

    address = re.search(r"Progress: (\S+)", log.read_text())[1]
    with local_page((url, address)) as (dashboard, _):
        dashboard.route("**/api/data/**", lambda route: route.abort())  # it would start Ray Data
        dashboard.goto(f"{url}/#/jobs")
        dashboard.get_by_label("Authentication Token", exact=True).fill(token)
        with dashboard.expect_navigation():
            dashboard.get_by_role("button", name="Submit").click()
        page = dashboard.context.new_page()
        page.goto(address)  # once, since it keeps itself current
        for name, pattern in MOMENTS.items():
            hold(place / "held-runs", pattern)
            hold(place / "held-checkpoints", FIRST if pattern == FIRST else "")
            wait_until_held(pattern)
            seen.moments[name] = look(study, page, dashboard, url, tasks)
        pruned = next(run for run in Study(study).runs if run.record["state"] == "pruned")
        (task,) = (task for task in tasks() if task["name"] == str(pruned.id))
        dashboard.goto(f"{url}/#/jobs/01000000/tasks/{task['task_id']}")
        dashboard.get_by_text("pruned at epoch").first.wait_for()
        seen.pruned, seen.pruned_log = pruned, dashboard.inner_text("body")


@pytest.fixture(scope="module")
def watched(planted_file, tmp_path_factory):
    """Its TMPDIR is as long as Slurm makes it, and nothing can be written to its cache."""
    place = tmp_path_factory.mktemp("watched")
    study, log, config = place / "s", place / "log", place / "study.toml"
    seen = SimpleNamespace(place=place, moments={}, store=f"sqlite:///{place}/mlflow.db")
    config.write_text(CONFIG.format(store=seen.store))
    (place / "mine.py").write_text(MINE.format(place=str(place)))
    (place / "callbacks.py").write_text(CALLBACKS)
    for name in ("held-runs", "held-checkpoints"):
        hold(place / name, FIRST)
    (temporary := place / ("job" * 20)).mkdir()
    variables = {"TMPDIR": str(temporary), "DRIFTSTUDY_CACHE": str(config / "cache")}
    flags = ["--corpus", planted_file, "--budget", "smoke", "--config", config, "--out", "s"]
    line = command("study.tune", *flags)
    with started(line, log, place, MLFLOW_DISABLE_TELEMETRY="true", **variables) as driver:
        watch(seen, place, driver)
        seen.answer_without_token = fetch(f"{seen.url}/api/v0/tasks")[0]
        family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
        connections = [one for process in family for one in process.net_connections()]
        seen.ends = [end for one in connections for end in (one.laddr, one.raddr)]
        seen.listening = [one.laddr for one in connections if one.status == psutil.CONN_LISTEN]
        with pytest.raises(FolderError, match=r"another study\.tune is"), FolderWriter(study):
            pass
        driver.send_signal(signal.SIGINT)
        wait_for(lambda: "Saving the runs" in log.read_text(), "the signal to arrive")
        hold(place / "held-runs", "")
        seen.exit_status = driver.wait(30)
    wait_for(lambda: not any(map(is_alive, family)), "Ray's processes to end", seconds=5)
    seen.study, seen.printed = Study(study), log.read_text()
    return seen


@pytest.mark.parametrize("moment", MOMENTS)
def test_the_page_agrees_with_status(watched, moment):
    status, page = watched.moments[moment].status, watched.moments[moment].page
    assert len(status.running) == 2
    for fact in ("stages", "running", "failed", "best", "pruned"):
        assert getattr(page, fact) == getattr(status, fact)
    assert f"Running: {status.finished} of " in page.text
    for text in (status.text, page.text):
        assert re.search(r"About .* left on 2 workers|unknown while runs are stalled", text)
        assert f"cat {os.environ['RAY_AUTH_TOKEN_PATH']}" in text


@pytest.mark.parametrize("moment", MOMENTS)
def test_the_dashboard_has_one_row_for_each_run_and_agrees_with_status(watched, moment):
    status, rows = watched.moments[moment].status, watched.moments[moment].rows
    runs = [row for row in rows if re.fullmatch(RUN, row[1])]
    assert len({row[1] for row in runs}) == len(runs) == status.finished + 2
    assert {row[1] for row in rows if "RUNNING" in row} == status.running
    assert {row[1] for row in rows if "FAILED" in row} == status.failed
    assert all(any(re.fullmatch("[0-9a-f]{56}", cell) for cell in row) for row in runs)  # a node
    (signpost,) = (row for row in rows if "PENDING_ARGS_AVAIL" in row)
    assert (watched.place / "s" / "progress.html").as_uri() in signpost


def test_the_second_moment_has_a_pruned_and_a_failed_run(watched):
    status = watched.moments["the searches' end"].status
    assert status.pruned
    assert status.failed
    assert len(status.best) == 3


def test_a_pruned_runs_log_begins_with_it_and_says_how_it_ended(watched):
    ppl = f"{math.exp(watched.pruned.record['valid_loss']):.5g}"
    name = str(watched.pruned.id)
    assert re.findall(f"({RUN}): (\\w+)", watched.pruned_log)[0] == (name, "starts")
    assert re.search(f"{name}: pruned at epoch .* perplexity {ppl}", watched.pruned_log)


def test_runs_go_on_while_the_disk_hangs_and_then_save_less_often(watched):
    """The first two runs got to their first check, though their first checkpoints were held."""
    saves = Counter((watched.place / "checkpoints").read_text().split())
    assert [saves[name] for name in watched.moments["the start"].status.running] == [1, 1]


def test_the_study_is_private(watched):
    assert watched.answer_without_token == 401
    assert Path(re.search(r"cat (\S+)", watched.printed)[1]).stat().st_mode & 0o077 == 0
    assert len(watched.ends) > 20
    assert all(is_loopback(end) for end in watched.ends if end)


def test_the_study_needs_no_port_that_another_ray_on_the_machine_holds(watched):
    usual_agent_port = 52365
    assert usual_agent_port not in {end.port for end in watched.listening}


def test_ctrl_c_leaves_a_page_and_a_status_that_say_how_to_go_on(watched):
    assert watched.exit_status == 130
    assert "go on with:\n  python -m study.tune --out s\n" in watched.printed
    assert "To keep [resources] and [tracking], run the same command again" in watched.printed
    assert "Traceback" not in watched.printed
    assert "stopped" in run("study.status", watched.study.path)
    page = (watched.study.path / "progress.html").read_text()
    assert "Stopped" in page
    assert f"python -m study.tune --out {watched.study.path}" in page


def test_the_terminal_and_status_show_each_trial(watched):
    status = watched.moments["the finals"].status.text
    for trial in watched.study.trials("prediction", "mine:Latent"):
        ppl = f"{math.exp(trial.record['valid_loss']):.5g}"
        rate = f"learning_rate={trial.record['params']['learning_rate']:.3g}"
        line = f"Latent trial {trial.id.trial}: .* perplexity {ppl}, best so far .*{rate}"
        assert re.search(line, watched.printed)
        assert re.search(f"^{trial.id.trial} .* {ppl} .*{rate}", status, re.MULTILINE)
    best = f"{math.exp(watched.study.winner('prediction', 'mine:Latent').record['valid_loss']):.5g}"
    assert re.findall(r"Latent trial .* best so far (\S+);", watched.printed)[-1] == best


def curve(run, key="valid_loss", points="curve", unit=float):
    return [(point["step"], pytest.approx(unit(point[key]))) for point in run.record[points]]


def trained(watched):
    return [
        run for run in watched.study.runs if run.record.get("curve") and "error" not in run.record
    ]


def test_tensorboard_has_every_curve_and_every_searched_key(watched):
    from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
    from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
    from tensorboard.context import RequestContext
    from tensorboard.plugins.base_plugin import TBContext
    from tensorboard.plugins.hparams.backend_context import Context

    assert "tensorboard --logdir s/tensorboard" in watched.printed
    folder = str(watched.study.path / "tensorboard")
    events = EventMultiplexer().AddRunsFromDirectory(folder).Reload()

    def logged(run, tag):
        return [(e.step, e.tensor_proto.float_val[0]) for e in events.Tensors(str(run.id), tag)]

    for finished in trained(watched):
        assert logged(finished, "perplexity/validation") == curve(finished, unit=math.exp)
        training = curve(finished, "train_loss", "training_curve", math.exp)
        assert logged(finished, "training/perplexity") == training
    classifier = watched.study.winner("prediction", "tfidf")
    assert logged(classifier, "result/top1")[0][1] == pytest.approx(
        classifier.record["objective_score"]
    )
    board = Context(TBContext(data_provider=MultiplexerDataProvider(events, folder)))
    asking = RequestContext(), ""
    experiment = board.experiment_from_metadata(
        *asking, True, board.hparams_metadata(*asking), board.hparams_from_data_provider(*asking, 0)
    )
    searched = {key for search in watched.study.searches.values() for key in search.space}
    assert {"kl_weight", "learning_rate"} <= searched
    assert {key.name for key in experiment.hparam_infos} >= searched
    assert experiment.metric_infos[0].name.tag == "perplexity/validation"


def test_mlflow_has_every_run_with_its_values(watched, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    client = MlflowClient(watched.store)
    logged = client.search_runs([client.get_experiment_by_name("Planted").experiment_id])
    by_name = {entry.data.params["run"]: entry for entry in logged}
    assert by_name.keys() >= {str(finished.id) for finished in watched.study.runs}
    for finished in trained(watched):
        entry = by_name[str(finished.id)]
        rate = float(entry.data.params["params/learning_rate"])
        assert rate == finished.record["params"]["learning_rate"]
    first = watched.study.trials("prediction", "mine:Latent")[0]
    history = client.get_metric_history(by_name[str(first.id)].info.run_id, "valid_loss")
    assert sorted((point.step, point.value) for point in history) == curve(first)


def test_a_callback_that_raises_is_dropped_and_named_once(watched):
    warning = "goes on without the callback callbacks:Raises, whose on_trial_result raised KeyError"
    assert watched.printed.count(warning) == 1
