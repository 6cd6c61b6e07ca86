"""What `driftstudy VERB --help` names, and what it leaves unloaded to be quick."""

import re
import subprocess
import sys

import pytest
import typer.main

from models.registry import MODELS
from study.cli.app import app
from study.plan.stages import STAGES
from tests.studies import ROOT, environment

VERBS = list(typer.main.get_command(app).commands)


def help_of(verb):
    """The words of a verb's help, and the packages that it imported."""
    program = ["-X", "importtime", "-c", "from study.cli import main; main()"]
    done = subprocess.run(
        [sys.executable, *program, verb, "--help"],
        cwd=ROOT,
        env=environment(),
        capture_output=True,
        text=True,
        check=True,
    )
    return set(re.findall(r"[\w-]+", done.stdout)), set(re.findall(r"\| +(\w+)", done.stderr))


def test_tune_names_every_model_and_stage():
    assert {*MODELS, *STAGES} - help_of("tune")[0] == set()


@pytest.mark.parametrize("verb", VERBS)
def test_no_verb_loads_a_slow_library(verb):
    words, imported = help_of(verb)
    assert verb in words
    assert imported & {"typer", "torch", "ray", "optuna", "pandas", "matplotlib"} == {"typer"}
