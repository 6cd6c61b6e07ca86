"""The package works where the checkout is out of reach."""

import json
import subprocess
import sys

import pytest

from tests.studies import LEAN, ROOT, environment, run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout"),
]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def test_a_wheel_built_from_a_git_url_runs_a_study_and_its_report(unlabelled_file, tmp_path):
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{ROOT.as_uri()}")
    site = tmp_path / "site"
    pip("install", "--no-deps", "--target", site, *tmp_path.glob("driftstudy-*.whl"))
    packages = {path.parent.name for path in site.glob("*/__init__.py")}
    assert packages == {"analysis", "corpora", "models", "study"}

    (tmp_path / "models").mkdir()  # a user's own folder of that name must not get in the way
    elsewhere = {"cwd": tmp_path, "PYTHONPATH": str(site)}
    (tmp_path / "lean.toml").write_text(LEAN)
    flags = ["--budget=smoke", "--models=lstm,drlm", "--settings=prediction", "--config=lean.toml"]
    run("study.tune", "--corpus", unlabelled_file, *flags, **elsewhere)
    (tmp_path / "analysis.py").write_text("raise SystemExit('the wrong module was run')")
    script = [site / "bin" / "driftstudy", "report"]
    subprocess.run(script, cwd=tmp_path, env=environment(PYTHONPATH=str(site)), check=True)
    study = tmp_path / "studies" / "planted-smoke"
    assert "DRLM-F" in (study / "report" / "index.html").read_text()
    (provenance,) = json.loads((study / "provenance.json").read_text())
    assert provenance["version"]
    assert provenance["commit"] is None  # the checkout's code would have found its commit
