"""The manual's commands, configurations, paths and examples work as they are written."""

import pkgutil
import re
import shlex
import sys

import pytest
import typer.core
from typer.testing import CliRunner

from models.conformance import CHECKS
from study.cli.app import app
from study.define.config_file import read_config_file
from study.define.configuration import overlay, running_options
from study.define.request import Request
from tests.studies import ROOT

PAGES = {
    path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
MANUAL = "\n".join(PAGES[name] for name in sorted(PAGES))


def blocks(language, text):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands():
    """Gives the arguments of each command, from its verb on. A sentence ends in a full stop."""
    command = r"^ *(?:driftstudy |python -m (?:study|analysis|corpora)\.)(.*[^.\n])$"
    return sorted(set(re.findall(command, MANUAL.replace("\\\n", ""), re.MULTILINE)))


@pytest.mark.parametrize("line", commands())
def test_a_command_is_accepted(line, monkeypatch):
    """The command parses and converts its arguments, and is stopped before it acts on them."""
    accepted = []
    monkeypatch.setattr(typer.core.TyperCommand, "invoke", lambda _, call: accepted.append(call))
    # `bench` alone is a group's callback, and would run its benchmark.
    monkeypatch.setattr("study.bench.measures.measure", lambda *call: accepted.append(call))
    monkeypatch.setattr("study.bench.training.show", lambda _: None)
    result = CliRunner().invoke(app, shlex.split(line, comments=True))
    assert (result.exit_code, len(accepted)) == (0, 1), result.output


def test_every_link_and_path_leads_somewhere():
    for name, text in PAGES.items():
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = (ROOT if name == "README.md" else ROOT / "docs") / (target or name)
            assert path.exists(), f"{name} links to {target}"
            if heading:
                titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert heading in anchors, f"{name} links to {target}#{heading}"
        for path in re.findall(r"`((?:analysis|corpora|models|study|tests)/[\w/]+\.py)`", text):
            assert (ROOT / path).exists(), f"{name} names {path}"


def test_every_name_can_be_imported():
    names = re.findall(r"`((?:analysis|corpora|models|study)(?:\.\w+)+)`", MANUAL)
    names = {name for name in names if not re.search(r"\.(py|json|toml)$", name)}
    assert len(names) >= 5
    for name in names:
        assert pkgutil.resolve_name(name)


def configurations():
    files = {
        str(path.relative_to(ROOT)): path.read_text() for path in ROOT.glob("configs/**/*.toml")
    }
    for name, text in PAGES.items():
        files |= {f"{name} {number}": block for number, block in enumerate(blocks("toml", text))}
    # A pretrained model would be downloaded, and has tests of its own.
    return {name: files[name] for name in sorted(files) if "pretrained" not in files[name]}


@pytest.mark.parametrize("name", configurations())
def test_a_configuration_defines_its_study(name, planted_file, running_text, tmp_path):
    (path := tmp_path / "study.toml").write_text(configurations()[name])
    given = overlay({"budget": "smoke"}, read_config_file(path))
    running_options(given)
    is_running_text = given.pop("corpus", {}).get("corpus") == "ptb"
    given["corpus"] = {"corpus": str(running_text if is_running_text else planted_file)}
    definition = Request(given, tmp_path / "study").draft().definition
    for name, search in definition.searches.items():
        fixed = given.get("recipe", {}).get(name.model, {})
        assert all(search.recipe[key] == fixed[key] for key in fixed.keys() - {"base"})


def test_the_example_of_an_own_model_passes_its_test(tmp_path, monkeypatch):
    model, test = blocks("python", PAGES["own-model.md"])
    (tmp_path / "mypackage.py").write_text(model)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        exec(test, names := {})
    finally:
        sys.modules.pop("mypackage", None)
    for check in CHECKS:
        names["test_my_model"](check)
