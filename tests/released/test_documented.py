"""Everything that the manual of release 0.1 offers still works.

`frozen/` holds that manual's examples as they were. Never edit them to suit a change.
"""

import pkgutil
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import torch
import typer.core

from models.conformance import CHECKS
from models.recipe import Scale
from models.tasks.classification import classify
from models.tasks.floors import floor_predictions
from models.tasks.skipgram import skip_gram_features
from study.define.config_file import read_config_file
from study.define.configuration import overlay, resolve
from study.define.draft import new_draft
from tests.planted import planted_dataset

FROZEN = Path(__file__).with_name("frozen")
COMMANDS = (FROZEN / "commands.txt").read_text().splitlines()

PATHS = """
    analysis.report corpora.bench corpora.inspect
    models.cells:scan models.conditioning:Conditioned models.conditioning:Conditioning
    models.conformance:CHECKS models.head:SoftmaxHead
    models.language_model:LanguageModel models.recipe:DROPOUT models.recipe:Range
    models.recipe:Scale models.scoring:score models.spec:ModelSpec models.training:Training
    study.api:Study study.api:TrainedModel study.api:open_study study.bench study.rerun
    study.scaling study.search_bench study.status study.tune
    tests.analysis.simulation tests.corpora.mirror tests.faults
""".split()  # noqa: SIM905


def run_example(name, replacements=(), **names):
    code = (FROZEN / f"{name}.txt").read_text()
    for old, new in dict(replacements).items():
        assert old in code
        code = code.replace(old, new)
    exec(code, names)
    return names


@pytest.mark.parametrize("path", PATHS)
def test_a_documented_path_can_be_imported(path):
    assert pkgutil.resolve_name(path)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("line", COMMANDS)
def test_a_documented_command_is_accepted(line, monkeypatch):
    """The command parses and converts its arguments, and is stopped before it acts on them."""
    module, *arguments = shlex.split(line)
    accepted = []
    monkeypatch.setattr(typer.core.TyperCommand, "invoke", lambda _, call: accepted.append(call))
    monkeypatch.setattr(sys, "argv", [module, *arguments])
    with pytest.raises(SystemExit) as ending:
        runpy.run_module(module, run_name="__main__")
    assert (ending.value.code, len(accepted)) == (0, 1)


@pytest.mark.parametrize("file", sorted(FROZEN.glob("*.toml")), ids=lambda file: file.stem)
def test_a_documented_configuration_defines_its_study(file, planted_file, running_text):
    given = read_config_file(file)
    corpus = running_text if file.stem == "ptb" else planted_file
    study = new_draft(resolve(overlay(given, {"corpus": {"corpus": str(corpus)}}), "smoke")).study
    assert {name for name in given.get("models", ["lstm"]) if "+" not in name} <= {*study["models"]}
    for name, search in study["searches"].items():
        fixed = given.get("recipe", {}).get(name.partition("/")[2], {})
        assert all(search.recipe[key] == fixed[key] for key in fixed.keys() - {"base"})


def test_the_examples_of_the_python_api_run(smoke_study, capsys):
    names = run_example("api", {'"studies/my-study"': repr(str(smoke_study))})
    assert len(names["before"]) == 2
    assert "log_probability" in capsys.readouterr().out


def test_the_example_of_running_text_runs(static_study):
    names = run_example("running-text", {'"studies/ptb-quick"': repr(str(static_study.path))})
    assert set(names["study"].mutual_information()) >= {"distance", "information", "shuffled"}


def test_the_example_of_classification_runs():
    names = {call.__name__: call for call in (classify, floor_predictions, skip_gram_features)}
    data = planted_dataset((20,) * 4)
    names = run_example("classification", data=data, Scale=Scale, cpu=torch.device("cpu"), **names)
    assert names["features"][0].shape == (len(data.train), 48)


def test_the_example_of_an_own_model_passes_its_test(tmp_path, monkeypatch):
    (tmp_path / "mypackage.py").write_text((FROZEN / "own-model.txt").read_text())
    monkeypatch.syspath_prepend(tmp_path)
    try:
        names = run_example("own-model-test")
    finally:
        sys.modules.pop("mypackage", None)
    for check in CHECKS:
        names["test_my_model"](check)
