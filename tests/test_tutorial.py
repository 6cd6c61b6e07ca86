"""The tutorial's commands, run as a reader would type them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.studies import ROOT, environment

pytestmark = pytest.mark.slow

TUTORIAL = (ROOT / "docs/tutorial.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL, re.DOTALL | re.MULTILINE)


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=environment(PATH=path),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, script + done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The reader's folder, and all that the commands printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    return folder, "".join(shell(script, folder) for script in blocks("sh"))


def test_the_commands_print_and_write_what_the_tutorial_says(followed):
    folder, printed = followed
    assert set("".join(blocks("text")).splitlines()) <= set(printed.splitlines())
    pages = {name: (folder / name).read_text() for name in re.findall(r"`(\S+\.html)`", TUTORIAL)}
    assert len(pages) == 3
    for heading in re.findall(r'"([A-Z][^"\n]*\?)"', TUTORIAL):
        assert f"<h2>{heading}</h2>" in pages["studies/speeches-smoke/report/index.html"]
    assert "This is a placebo" in pages["both/index.html"]
    results = pd.read_csv(folder / "both/results.csv").query("metric == 'micro_ppl'")
    assert results.groupby("corpus")["model"].agg(set).to_dict() == {
        "speeches-smoke": {"lstm", "drlm", "lstm-f", "drlm-f", "ngram"},
        "placebo": {"lstm", "drlm", "ngram"},
    }
    assert not (folder / "studies/speeches-standard").exists()


@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs LaTeX")
def test_the_paper_compiles_with_the_studys_figures(followed):
    folder, _ = followed
    (folder / "paper.tex").write_text(*blocks("latex"))
    assert "Overfull" not in shell("pdflatex -halt-on-error paper.tex < /dev/null", folder)
    results = pd.read_csv(folder / "studies/speeches-smoke/report/results.csv")
    drlm = results.set_index(["model", "metric"])["mean"]["drlm", "micro_ppl"]
    assert f"{drlm:.1f}" in shell("pdftotext paper.pdf -", folder)
