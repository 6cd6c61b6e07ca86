"""`study.api.tune` and the inline report, through the real commands and in a real kernel."""

import html
import io
import os
import shutil
import sys
import tomllib
from contextlib import redirect_stdout
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest

from study.api import open_study, tune
from study.api.subprocesses import _as_toml
from tests.studies import ROOT, environment, finished_runs

pytestmark = pytest.mark.slow


def test_the_example_notebook_runs_in_a_kernel_that_has_imported_ray(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "analysis.py").write_text("raise SystemExit('the user keeps this script here')")
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("import ray"))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = {cell.source: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}
    [progress] = (shown for source, shown in outputs.items() if "tune(" in source)
    printed = "".join(output.text for output in progress)
    assert len(progress) > 1  # it came piece by piece
    assert "Finished" in printed
    assert "\x1b" not in printed
    page = html.unescape(outputs["study"][0].data["text/html"])
    assert page.startswith("<iframe")
    assert "<table" in page
    assert "addresses" in page
    study = open_study(tmp_path / "studies" / "addresses")
    assert set(study.results()["model"]) == {"lstm", "dt", "ngram"}
    assert not (study.path / "report").exists()


def test_the_default_folder_is_the_commands(smoke_study, planted_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(smoke_study, tmp_path / "studies" / "planted-smoke")
    assert tune(planted_file, config={"budget": "smoke", "seeds": np.int64(2)}).path == folder
    assert tune(out=folder).path == folder


def test_an_interrupt_stops_the_command_and_keeps_what_is_finished(study_copy, planted_file):
    class Impatient(io.StringIO):
        def write(self, text):
            if text.startswith("To do"):
                raise KeyboardInterrupt

    finished, children = finished_runs(study_copy), psutil.Process().children(recursive=True)
    with redirect_stdout(Impatient()), pytest.raises(KeyboardInterrupt):
        tune(planted_file, out=study_copy, seeds=50)
    assert set(psutil.Process().children(recursive=True)) <= set(children)
    assert finished_runs(study_copy) == finished


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        ("sotu", {"trails": 3}, "^No such option.*--trials"),
        ("sotu", {"dry_run": True}, "makes no study"),
        (["a text"], {}, "must be a pandas DataFrame, not list"),
        (pd.DataFrame({"text": ["a text"], "year": [2000]}), {"time_column": "when"}, "'when'"),
    ],
)
def test_a_mistake_is_named(corpus, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        tune(corpus, out=tmp_path / "study", **options)


def test_a_configuration_is_the_same_as_a_dict_and_as_a_file():
    config = {
        "models": ["lstm", "my.package:Model"],
        "corpus": {"data": 'C:\\texts\\"naïve" 🙂.csv', "shuffle_dates": True},
        "space": {"my.package:Model": {"leak": {"low": 1e-5, "high": 1}}},
    }
    assert tomllib.loads(_as_toml(config | {"seed": None})) == config
