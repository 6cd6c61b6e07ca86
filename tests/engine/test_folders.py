"""What `study.tune` makes of edited models, odd labels and a folder that others have touched."""

import os
import sys
from dataclasses import replace

import pytest

from study.plan.study import Study
from tests.planted import planted_records
from tests.studies import LEAN, outcomes, run, run_here, write_corpus

SMALL = {"models": "lstm", "settings": "modeling"}
MODEL = """
from models.lstm import LSTM
import sizes

class Mine(LSTM):
    def recipe(self, scale, data):
        return super().recipe(scale, data) | dict(units=sizes.UNITS)
"""


@pytest.mark.slow
def test_an_edited_model_is_noticed_and_its_runs_kept_or_redone(
    unlabelled_file, tmp_path, monkeypatch
):
    (tmp_path / "mine.py").write_text(MODEL)
    (tmp_path / "sizes.py").write_text("UNITS = 4")
    (tmp_path / "study.toml").write_text(LEAN + "reuse_workers = true")
    flags = ["--corpus", unlabelled_file, "--budget=smoke", "--config=study.toml", "--out=s"]
    flags += ["--models", "lstm,mine:Mine", "--settings", "modeling", "--trials", 0, "--seeds", 1]
    flags += ["--until", "finals"]
    final = "finals/modeling/mine@Mine/trial0-seed0"
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    scope = {"models": "lstm,mine:Mine", "settings": "modeling", "trials": 0, "seeds": 1}
    run_here(unlabelled_file, tmp_path / "s", "finals", **scope)
    del sys.modules["mine"], sys.modules["sizes"]

    (tmp_path / "sizes.py").write_text("# Only a comment is new.\nUNITS = 4\nUNUSED = 1")
    refusal = run("study.tune", *flags, status=2, cwd=tmp_path)
    assert "the code of mine:Mine has changed" in refusal
    assert "--changed-code redo" in refusal
    assert "the code of mine:Mine has changed" in run("study.rerun", "s", final, cwd=tmp_path)
    assert "To do: 0" in run("study.tune", *flags, "--changed-code", "keep", cwd=tmp_path)

    (tmp_path / "sizes.py").write_text("UNITS = 8")
    assert "To do: 1 of 3" in run("study.tune", *flags, "--changed-code", "redo", cwd=tmp_path)
    (redone,) = Study(tmp_path / "s").results("finals", "modeling", "mine:Mine")
    assert redone.record["recipe"]["units"] == 8
    assert (tmp_path / "s" / "set-aside" / "runs" / final / "weights.pt").exists()


def test_comments_change_no_model_but_code_warns_the_api(planted_file, tmp_path, monkeypatch):
    from study.api import open_study

    source = tmp_path / "edited_model.py"
    source.write_text("from models.lstm import LSTM\nclass Mine(LSTM): pass")
    monkeypatch.syspath_prepend(tmp_path)
    scope = SMALL | {"models": "edited_model:Mine", "trials": 0, "until": "finals"}
    before = outcomes(run_here(planted_file, tmp_path / "s", **scope))
    source.write_text("from models.lstm import LSTM\n\n\nclass Mine(LSTM):\n    pass  # for now")
    assert outcomes(run_here(planted_file, tmp_path / "s", **scope)) == before
    source.write_text("from models.lstm import LSTM\nclass Mine(LSTM): title = 'New'")
    with pytest.warns(UserWarning, match="the code of edited_model:Mine has changed"):
        open_study(tmp_path / "s").model("edited_model:Mine", setting="modeling")


def test_nothing_that_the_user_put_in_a_study_is_deleted(planted_file, tmp_path):
    folder = run_here(planted_file, tmp_path, **SMALL)
    before, final = outcomes(folder), folder.results("finals", "modeling", "lstm")[0].path
    kept = [final.with_name("my plots") / "a.txt", final.with_name("old.partial") / "a.txt"]
    kept += [tmp_path / "checkpoints" / "mine" / "a.txt", tmp_path / "checkpoints" / "best.pt"]
    for path in [*kept, final / "a.txt"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    (final / "weights.pt").write_text("damaged")
    assert outcomes(run_here(planted_file, tmp_path, **SMALL)) == before
    moved = tmp_path / "set-aside" / final.relative_to(tmp_path) / "a.txt"
    assert [path.read_text() for path in [*kept, moved]] == ["mine"] * 5


@pytest.mark.parametrize("content", ["{}", "[1]", "", "null"])
@pytest.mark.parametrize("name", ["provenance.json", "activity.json"])
def test_a_spoilt_note_is_named_and_made_again(planted_file, study_copy, name, content):
    (study_copy / name).write_text(content)
    first, second = [], []
    run_here(planted_file, study_copy, warnings=first)
    run_here(planted_file, study_copy, warnings=second)
    assert any(name in warning for warning in first)
    assert not second


def test_status_names_spoilt_notes(study_copy):
    for name in ("provenance.json", "activity.json"):
        (study_copy / name).write_text("{}")
    assert run("study.status", study_copy).count("running the study again repairs it") == 2


def test_a_folder_in_a_checkpoints_place_is_set_aside(planted_file, tmp_path):
    run_here(planted_file, tmp_path, "search", **SMALL)
    (final, *_), warnings = Study(tmp_path).missing(), []
    place = tmp_path / "checkpoints" / f"{str(final).replace('/', '_')}.checkpoint"
    place.mkdir(parents=True)
    assert not run_here(planted_file, tmp_path, warnings=warnings, **SMALL).missing()
    assert any(str(place) in warning for warning in warnings)


def test_a_disk_without_symbolic_links_will_do(planted_file, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "symlink", refuse)
    assert not run_here(planted_file, tmp_path, **SMALL).missing()
    assert "learning_rate" in (tmp_path / "journal.log").read_text()


def test_labels_in_the_test_period_alone_skip_classification_before_ray(tmp_path):
    records = planted_records((60,) * 12)
    last = max(record.year for record in records)
    late = [record if record.year == last else replace(record, label="") for record in records]
    flags = ["--corpus", write_corpus(tmp_path / "late.csv", late), "--label-column", "label"]
    flags += ["--budget", "smoke", "--models", "lstm", "--settings", "prediction", "--dry-run"]
    printed = run("study.tune", *flags, cwd=tmp_path)
    assert "classification is skipped: no training document has a label" in printed
    assert "classification" not in printed.split("To do")[1]


@pytest.mark.slow
def test_a_dry_run_survives_a_recipe_that_diverges_and_gives_the_unknown_share(tmp_path):
    (tmp_path / "wild.toml").write_text("[recipe.dt]\nlearning_rate = 1e20")
    flags = ["--corpus", "sotu", "--budget", "smoke", "--config", "wild.toml", "--dry-run"]
    printed = run("study.tune", *flags, "--models", "dt", "--settings", "modeling", cwd=tmp_path)
    assert "the estimate leaves out modeling/dt" in printed
    assert "% of the test words are outside that vocabulary" in printed
