"""Real Ray nodes on this machine, with logical GPUs, whose workers cannot see the study folder."""

import json
import ntpath
import os
import posixpath
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from study.execution.cluster import CHECKED_RAY, private_environment
from study.execution.stopping import kill
from study.plan.study import Study
from study.store.ids import RunId
from tests.engine import faulty
from tests.studies import (
    ROOT,
    command,
    environment,
    fetch,
    needs_mounts,
    run,
    started,
    wait_for,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    settings = private_environment(home)
    line = [sys.executable, Path(__file__).with_name("nodes.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = environment(**settings, PYTHONPATH=str(home))
    with subprocess.Popen(line, env=variables, cwd=home, **pipes) as process:

        def tell(order):
            print(order, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            head = json.loads(process.stdout.readline())
            token = Path(settings["RAY_AUTH_TOKEN_PATH"]).read_text()
            url = f"http://{head['dashboard']}"
            yield SimpleNamespace(
                address=head["address"],
                url=url,
                token=token,
                settings=settings,
                tell=tell,
                home=home,
            )
        finally:
            family = psutil.Process(process.pid).children(recursive=True)
            process.stdin.close()
            process.wait(60)
            kill(family)


def only_node(cluster, cpus, gpus, removal="stop"):
    while cluster.tell(removal):
        pass
    return cluster.tell(f"add {cpus} {gpus}")


def tasks(cluster):
    time.sleep(0.5)  # listing is heavy work for the dashboard
    bearer = {"Authorization": f"Bearer {cluster.token}"}
    answer = fetch(f"{cluster.url}/api/v0/tasks?detail=1&limit=10000", **bearer)
    return json.loads(answer[1])["data"]["result"]["result"]


@needs_mounts
def test_a_study_waits_for_nodes_asks_for_more_and_outlives_one(cluster, unlabelled_file, tmp_path):
    hidden, store, hold = tmp_path / "hidden", tmp_path / "store", tmp_path / "hold"
    hidden.mkdir()
    store.mkdir()
    hold.touch()
    faulty.write_models(store, hold)
    config = "[network]\nepochs = 30\n[search]\nlag = 3\n[resources]\ncheckpoint_seconds = 0.5"
    (tmp_path / "study.toml").write_text(config)
    scope = {"models": "mine:Dawdles", "settings": "prediction", "trials": 3, "seeds": 2}
    flags = ["--corpus", unlabelled_file, "--budget", "smoke", "--config", tmp_path / "study.toml"]
    flags += [part for key, value in scope.items() for part in (f"--{key}", value)]
    flags += ["--until", "finals", "--address", cluster.address, "--out", "study"]
    # Only the driver sees anything at `hidden`.
    script = f'mount --bind {store} {hidden}; cd {hidden}; exec "$@"'
    line = ["unshare", "-rm", "sh", "-c", script, "sh", *command("study.tune", *flags)]
    log, study = tmp_path / "log", store / "study"
    with started(line, log, **cluster.settings) as driver:
        wait_for(lambda: cluster.tell("demand") == [1, 0], "a first node to be asked for")
        assert "Waiting for a node with 1 CPU" in log.read_text()
        assert "running" in run("study.status", study).splitlines()[0]
        first = cluster.tell("add")
        wait_for(lambda: cluster.tell("demand") == [0, 3], "two trials and ngram to ask for nodes")
        assert "Ray counts a GPU that torch cannot use" in log.read_text()
        assert "Each run gets 1 CPU\n" in log.read_text()
        cluster.tell("add")
        wait_for(lambda: len(list(study.glob("checkpoints/*.checkpoint"))) == 2, "both to work")
        assert cluster.tell("kill") == first
        wait_for(lambda: "will be tried again" in log.read_text(), "the run to be missed")
        hold.unlink()
        assert driver.wait(300) == 0, log.read_text()
    assert not list(hidden.iterdir())
    folder = Study(study)
    assert len(folder.runs) == 6
    (lost,) = re.findall(r"(\S+) will be tried again: its worker died", log.read_text())
    assert folder.finished[RunId.parse(lost)].record["resumed_at"] > 0
    assert "matches the record" in run("study.rerun", study, lost, cwd=store)


def test_a_submitted_job_shows_each_run_on_its_node(cluster, planted_file, tmp_path):
    node = only_node(cluster, 1, 1)
    (tmp_path / "halves.toml").write_text("[resources]\ngpus_per_run = 0.5\nworkers = 1")
    flags = ["--corpus", planted_file, "--budget", "smoke", "--models", "dt", "--until", "finals"]
    flags += ["--settings", "modeling", "--config", tmp_path / "halves.toml"]
    # Not --working-dir: nodes on one machine unpack it over each other, under the driver's feet.
    code = json.dumps({"env_vars": {"PYTHONPATH": environment()["PYTHONPATH"]}})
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
    shown = [task for task in tasks(cluster) if "/modeling/dt/" in task["name"]]
    assert len({task["name"] for task in shown}) == len(shown) == 4
    assert {(task["state"], task["node_id"]) for task in shown} == {("FINISHED", node)}


@needs_mounts
def test_workers_are_sent_the_users_own_models_and_a_pretrained_ones_files(
    cluster, unlabelled_file, tiny_model, tmp_path
):
    """The GPU of a node that has just been killed is still counted, and must not be waited for."""
    hidden, store = tmp_path / "hidden", tmp_path / "store"
    hidden.mkdir()
    (store / "my_package").mkdir(parents=True)
    source = "from models.lstm import LSTM\nclass MyModel(LSTM):\n    name = title = 'Mine'\n"
    (store / "my_package" / "nets.py").write_text(source)
    (store / "my_package" / "__init__.py").touch()
    (store / "single_file.py").write_text(source)
    shutil.copytree(tiny_model, store / "tiny")
    (store / "study.toml").write_text('[recipe.pretrained]\nsource = "tiny"')
    models = ["my_package.nets:MyModel", "single_file:MyModel", "pretrained"]
    flags = ["--corpus", unlabelled_file, "--budget", "smoke", "--config", "study.toml"]
    flags += ["--models", ",".join(models), "--settings", "modeling", "--trials", 0, "--seeds", 1]
    flags += ["--until", "finals", "--address", cluster.address, "--out", "study"]
    # Only the driver sees the models' code and files, in its working directory.
    script = f'mount --bind {store} {hidden}; cd {hidden}; exec "$@"'
    line = ["unshare", "-rm", "sh", "-c", script, "sh", *command("study.tune", *flags)]
    only_node(cluster, 1, 0, removal="kill")
    with started(line, tmp_path / "log", **cluster.settings) as driver:
        assert driver.wait(300) == 0, (tmp_path / "log").read_text()
    complete = {run.id.model for run in Study(store / "study").runs if run.complete}
    assert complete == {*models, "ngram"}


def pretending_ray_is(version, folder):
    """Give the variables under which Ray says that it has another version."""
    module = f"types.SimpleNamespace(version={version!r}, commit='')"
    (folder / "sitecustomize.py").write_text(
        f"import sys, types\nsys.modules['ray._version'] = {module}"
    )
    return {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}


def test_a_cluster_on_another_ray_is_named_with_the_remedy(cluster, planted_file, tmp_path):
    flags = ["--corpus", planted_file, "--budget", "smoke", "--address", cluster.address]
    variables = cluster.settings | pretending_ray_is("2.70.0", tmp_path)
    printed = " ".join(run("study.tune", *flags, cwd=tmp_path, status=2, **variables).split())
    assert re.search(r"has Ray 2\.61\.\d+ and Python 3.*this command has Ray 2\.70\.0", printed)
    assert 'pip install "ray[tune,default]==2.61.' in printed


def test_a_study_starts_only_the_ray_that_is_known_to_stay_private(planted_file, tmp_path):
    flags, variables = (
        ["--corpus", planted_file, "--budget", "smoke"],
        pretending_ray_is("2.70.0", tmp_path),
    )
    printed = " ".join(run("study.tune", *flags, cwd=tmp_path, status=2, **variables).split())
    assert "only Ray 2.61 is known to stay on this machine" in printed
    assert f'"ray[tune,default]>={CHECKED_RAY},' in (ROOT / "pyproject.toml").read_text()


def test_rays_private_home_is_also_the_one_that_windows_reads(tmp_path, monkeypatch):
    for name, value in private_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    assert ntpath.expanduser("~") == posixpath.expanduser("~") == str(tmp_path)


def test_runs_spread_over_the_cards_of_a_node(cluster, unlabelled_file, tmp_path):
    """Ray would put both runs of an eighth on the first card."""
    only_node(cluster, 2, 2)
    (hold := tmp_path / "hold").touch()
    faulty.write_models(tmp_path, hold)
    (tmp_path / "eighths.toml").write_text("[resources]\ngpus_per_run = 0.125")
    flags = ["--corpus", unlabelled_file, "--budget", "smoke", "--config", "eighths.toml"]
    flags += ["--models", "mine:NotesItsCard", "--settings", "modeling", "--trials", 0]
    line = command("study.tune", *flags, "--address", cluster.address)
    with started(line, tmp_path / "log", cwd=tmp_path, **cluster.settings):
        wait_for(lambda: len(hold.read_text().split()) == 2, "both finals")
    assert sorted(hold.read_text().split()) == ["0", "1"]


def test_a_dry_run_shows_the_budget_that_the_cluster_would_get(cluster, planted_file, tmp_path):
    """The driver sees no GPU, but the cluster's workers are made to."""
    only_node(cluster, 1, 1)
    (cluster.home / "sitecustomize.py").write_text(faulty.PRETEND_CARD)
    (tmp_path / "small.toml").write_text("[network]\nunits = 8")
    flags = ["--corpus", planted_file, "--config", "small.toml", "--models", "lstm", "--dry-run"]
    flags += ["--address", cluster.address]
    assert "at the paper budget" in run("study.tune", *flags, cwd=tmp_path, **cluster.settings)
