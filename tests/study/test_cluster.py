"""Real Ray nodes on this machine, with logical GPUs, whose workers cannot see the study folder."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from study.execution.cluster import kill, private_environment
from study.folder import RunId, StudyFolder
from study.rerun import rerun
from tests.browser import local_page
from tests.studies import (
    ROOT,
    command,
    environment,
    fetch,
    finished_runs,
    needs_mounts,
    started,
    wait_for,
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    settings = private_environment(home)
    line = [sys.executable, Path(__file__).with_name("nodes.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = environment(**settings, PYTHONPATH="")
    with subprocess.Popen(line, env=variables, cwd=home, **pipes) as process:

        def tell(order):
            print(order, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            head = json.loads(process.stdout.readline())
            token = Path(settings["RAY_AUTH_TOKEN_PATH"]).read_text()
            url = f"http://{head['dashboard']}"
            yield SimpleNamespace(
                address=head["address"], url=url, token=token, settings=settings, tell=tell
            )
        finally:
            family = psutil.Process(process.pid).children(recursive=True)
            process.stdin.close()
            process.wait(60)
            kill(family)


def tasks(cluster):
    time.sleep(0.5)  # listing is heavy work for the dashboard
    bearer = {"Authorization": f"Bearer {cluster.token}"}
    answer = fetch(f"{cluster.url}/api/v0/tasks?detail=1&limit=10000", **bearer)
    return json.loads(answer[1])["data"]["result"]["result"]


def working_nodes(cluster):
    done = (task for task in tasks(cluster) if task["state"] == "FINISHED")
    return {task["node_id"] for task in done if "/prediction/" in task["name"]}


@needs_mounts
def test_a_study_outlives_a_node_and_uses_one_that_joins(cluster, planted_file, tmp_path):
    hidden, store = tmp_path / "hidden", tmp_path / "store"
    hidden.mkdir()
    store.mkdir()
    (tmp_path / "study.toml").write_text("[network]\nepochs = 60")
    scope = {"models": "lstm,drlm", "settings": "prediction", "trials": 6, "seeds": 3}
    flags = ["--corpus", planted_file, "--budget", "smoke", "--config", tmp_path / "study.toml"]
    flags += [part for key, value in scope.items() for part in (f"--{key}", value)]
    flags += ["--address", cluster.address, "--out", hidden / "study"]
    # Only the driver sees anything at `hidden`.
    line = ["unshare", "-rm", "sh", "-c", f'mount --bind {store} {hidden}; exec "$@"', "sh"]
    first, log = cluster.tell("add"), tmp_path / "log"
    with started([*line, *command("study.tune", *flags)], log, **cluster.settings) as driver:
        wait_for(lambda: "Each run gets 1 CPU and 1 GPU" in log.read_text(), "the study to start")
        second = cluster.tell("add")
        wait_for(lambda: working_nodes(cluster) == {first, second}, "both nodes to work")
        before = {path: path.stat().st_mtime_ns for path in finished_runs(store / "study")}
        assert cluster.tell("kill") == first
        assert StudyFolder(store / "study").missing()
        assert driver.wait(300) == 0, log.read_text()
    assert not list(hidden.iterdir())
    assert all(path.stat().st_mtime_ns == written for path, written in before.items())
    folder = StudyFolder(store / "study")
    assert not folder.missing()
    lost = re.findall(r"(\S+) will be tried again", log.read_text())
    assert len(lost) <= 1
    for run in [*(folder.finished[RunId.parse(name)] for name in lost), folder.choice("drlm-f")]:
        again = rerun(folder, run)["record"]
        assert all(again.get(key) == run.record.get(key) for key in ("valid_loss", "choice"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_submitted_job_shows_its_runs_and_their_logs_in_the_dashboard(
    cluster, planted_file, tmp_path
):
    cluster.tell("add")
    (tmp_path / "halves.toml").write_text("[resources]\ngpus_per_run = 0.5\nworkers = 1")
    flags = ["--corpus", planted_file, "--budget", "smoke", "--models", "dt", "--until", "finals"]
    flags += ["--settings", "modeling", "--config", tmp_path / "halves.toml"]
    # Not --working-dir: nodes on one machine unpack it over each other, under the driver's feet.
    code = json.dumps({"env_vars": {"PYTHONPATH": str(ROOT)}})
    submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", cluster.url]
    line = [
        *submit,
        "--runtime-env-json",
        code,
        "--",
        *command("study.tune", *flags, "--out", tmp_path / "study"),
    ]
    with started(line, tmp_path / "log", **cluster.settings) as job:
        assert job.wait(300) == 0, (tmp_path / "log").read_text()
    assert "1 CPU and 0.5 GPU" in (tmp_path / "log").read_text()
    assert len(finished_runs(tmp_path / "study")) == 4

    name = "search/modeling/dt/trial1"
    task = next(task for task in tasks(cluster) if task["name"] == name)
    with local_page(cluster.url) as (page, _):
        page.goto(f"{cluster.url}/#/jobs/{task['job_id']}")
        page.get_by_label("Authentication Token", exact=True).fill(cluster.token)
        page.get_by_role("button", name="Submit").click()
        page.get_by_text("Task Table").click()
        page.get_by_text(re.compile(r"(search|finals)/modeling/dt/trial")).first.wait_for()
        page.goto(f"{cluster.url}/#/jobs/{task['job_id']}/tasks/{task['task_id']}")
        page.get_by_text(f"{name}: complete").first.wait_for()
        assert "validation loss" in page.inner_text("body")


@needs_mounts
def test_workers_are_sent_the_users_own_models(cluster, running_text, tmp_path):
    hidden, store = tmp_path / "hidden", tmp_path / "store"
    hidden.mkdir()
    (store / "my_package").mkdir(parents=True)
    source = "from models.lstm import LSTM\nclass MyModel(LSTM):\n    name = title = 'Mine'\n"
    (store / "my_package" / "nets.py").write_text(source)
    (store / "my_package" / "__init__.py").touch()
    (store / "single_file.py").write_text(source)
    models = ["my_package.nets:MyModel", "single_file:MyModel"]
    flags = ["--corpus", running_text, "--budget", "smoke", "--models", ",".join(models)]
    flags += ["--trials", 0, "--seeds", 1, "--until", "finals", "--address", cluster.address]
    # Only the driver sees the models' code, in its working directory.
    script = f'mount --bind {store} {hidden}; cd {hidden}; exec "$@"'
    line = ["unshare", "-rm", "sh", "-c", script, "sh", *command("study.tune", *flags)]
    cluster.tell("add")
    with started(line, tmp_path / "log", **cluster.settings) as driver:
        assert driver.wait(300) == 0, (tmp_path / "log").read_text()
    folder = StudyFolder(store / "studies" / "topics-smoke")
    assert [run.id.model for run in folder.runs if run.complete] == models
