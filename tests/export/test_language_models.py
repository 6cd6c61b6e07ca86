"""What `driftstudy export` trains and writes, and what opens the folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from markdown_it import MarkdownIt

from analysis.results import Results
from analysis.sections.common.caveats import standing
from study.api import load_model, open_study
from study.execution.driver import Driver
from study.plan.study import Study
from study.runs.rerun import compare, run_again
from study.runs.stages import steps_of
from study.runs.work import Work
from tests.export.helpers import (
    IN_TORCH,
    IN_TRANSFORMERS,
    OURS,
    SMALL,
    TEXTS,
    export,
    in_a_process_without_us,
)
from tests.planted import planted_records
from tests.pretrained import write_tiny_model
from tests.studies import run_here, write_corpus
from tests.study.stored import STORED

pytestmark = pytest.mark.slow


def stored(kind, tmp_path, state="finished"):
    """A study of the last release. Dated text runs from 2000 to 2007, and trains up to 2005."""
    shutil.unpack_archive(STORED / f"18e995f-{kind}.tar.xz", tmp_path / kind)
    return tmp_path / kind / state


@pytest.fixture
def dated(tmp_path):
    return stored("dated", tmp_path)


@pytest.fixture(scope="module")
def small_file(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("small") / "small.csv", planted_records((8,) * 6))


def losses(model, date=2012):
    """The study's own kind of loss. Running text would be read as one text, so each goes alone."""
    rows = [model.score(text, date).iloc[0] for text in TEXTS]
    return [row["loss"] - row["spelling_loss"] for row in rows]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_winner_learns_the_periods_that_the_tested_final_never_saw(study_copy, out):
    before = Study(study_copy)
    assert not [run for run in before.plan if run.stage == "export"]
    assert "trained on every period" in export(study_copy, "LSTM", out)
    after, winner = Study(study_copy), before.winner("prediction", "lstm")
    [run] = [run for run in after.runs if run.id not in before.finished]
    assert (run.id.stage, run.record["recipe"]) == ("export", winner.record["recipe"])
    assert not after.missing()
    assert set(compare(run, run_again(after, run)).values()) == {"identical"}

    tested = open_study(study_copy).model("lstm")
    shutil.rmtree(study_copy)
    exported = load_model(out)
    assert (tested.learnt_until, exported.learnt_until) == ("2008", "2011")
    latest = [record.text for record in planted_records((60,) * 12, seed=9) if record.year == 2011]
    assert exported.score(latest, 2011)["loss"].sum() < tested.score(latest, 2011)["loss"].sum()


def test_a_finished_export_and_a_tested_final_leave_the_study_alone(dated, out, tmp_path):
    before = contents(dated)
    export(dated, "drlm", out, "--tested")
    assert contents(dated) == before
    assert losses(load_model(out)) == losses(open_study(dated).model("drlm"))
    export(dated, "drlm", tmp_path / "first")
    before = contents(dated)
    export(dated, "drlm", tmp_path / "second")
    assert contents(dated) == before
    assert [*contents(tmp_path / "first").values()] == [*contents(tmp_path / "second").values()]


def test_a_stopped_export_goes_on_from_its_checkpoint(dated, out, tmp_path, monkeypatch):
    def stop(driver, dispatcher, _):
        job = dispatcher.claim()
        work = Work(job, driver._draft.datasets["prediction"], torch.device("cpu"))
        next(steps_of(work))
        dispatcher.writer.save_checkpoint(job.id, work.checkpoint())
        raise SystemExit(130)

    export(shutil.copytree(dated, tmp_path / "twin"), "lstm", tmp_path / "unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(Driver, "_work", stop)
        export(dated, "lstm", out, status=130)
    [run_id] = Study(dated).missing()
    assert not out.exists()
    assert "Unfinished" not in standing(Results(Study(dated), "lstm"))
    export(dated, "lstm", out)
    assert Study(dated).finished[run_id].record["resumed_at"] > 0
    assert losses(load_model(out)) == losses(load_model(tmp_path / "unbroken"))


@pytest.mark.parametrize("name", ["lstm", "dwe", "drlm", "lstm+cache"])
def test_an_export_holds_no_text_and_does_all_that_a_saved_model_does(name, dated, out, tmp_path):
    def has_text(folder):
        arrays = safetensors.numpy.load_file(folder / "driftstudy.safetensors").values()
        return any(a.dtype.kind == "i" and (np.diff(a.ravel()) < 0).sum() > 3 for a in arrays)

    export(dated, name, out)
    export(dated, name, full := tmp_path / "full", "--with-text")
    assert (has_text(out), has_text(full)) == (False, True)
    assert "shares the corpus" in (full / "README.md").read_text()
    written = b"".join(contents(out).values())
    assert not [row for row in planted_records((8,) * 8) if row.text.encode() in written]
    assert b".csv" not in written
    model, twin = load_model(out), load_model(full)
    assert losses(model) == losses(twin)
    if "+" not in name:
        assert model.classify(TEXTS, 2007).equals(twin.classify(TEXTS, 2007))
    for one in (model, twin):
        one.update(TEXTS, 2008)
    assert losses(model) == losses(twin) != losses(load_model(out))


def test_an_export_of_staleness_follows_its_policy_with_the_studys_text(tmp_path, out, monkeypatch):
    study = stored("staleness", tmp_path)
    replay = Study(study).results("policies", "staleness", "forecast")
    [choice] = [r.record["choice"] for r in replay if (r.id.part, r.id.seed) == ("replay", None)]
    monkeypatch.setattr("study.api.origin._policy", lambda *_: ("replay", choice | {"every": 1}))
    export(study, "forecast", out)
    export(study, "forecast", tmp_path / "full", "--with-text")
    model, twin = load_model(out, study=study), load_model(tmp_path / "full")
    for one in (model, twin):
        one.update(TEXTS, 2008)
    assert losses(model) == losses(twin) != losses(load_model(out))


def test_the_card_gives_the_span_the_recipe_and_the_tested_scores(study_copy, out, tmp_path):
    export(study_copy, "drlm", out)
    export(study_copy, "drlm", tmp_path / "tested", "--tested")
    card, tested = ((folder / "README.md").read_text() for folder in (out, tmp_path / "tested"))
    study = Study(study_copy)
    assert f"{study.corpus['documents']} documents of 2000 to 2011" in card
    assert "documents of 2000 to 2008" in tested
    assert ("was not tested" in card, "was not tested" in tested) == (True, False)
    assert "future text: 120 documents of 2010 to 2011" in card
    results = open_study(study_copy).results().query("setting == 'prediction' and model == 'drlm'")
    row = next(line for line in card.splitlines() if line.startswith("| DRLM "))
    assert f"{results['micro_ppl'].mean():.1f}" in row.split("|")[2]
    assert str(study.winner("prediction", "drlm").record["params"]["kl_weight"]) in card
    assert "opens only in driftstudy" in card


def test_a_name_stays_text_in_the_card(small_file, tmp_path, out):
    name = "<b>x [a](b) *c* | d"
    run_here(small_file, tmp_path / "s", "finals", models="lstm", corpus={"name": name}, **SMALL)
    export(tmp_path / "s", "lstm", out, "--tested")
    page = MarkdownIt().render((out / "README.md").read_text())
    assert "<h1>LSTM on &lt;b&gt;x [a](b) *c* | d</h1>" in page
    assert not any(tag in page for tag in ("<b>", "<a ", "<em>"))


def test_nothing_of_the_users_is_replaced(dated, out, tmp_path):
    out.mkdir()
    export(dated, "lstm", out, "--tested")
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    before = contents(tmp_path)
    for place in (out, dated, tmp_path / "notes.txt", tmp_path / "link"):
        assert "is not an empty folder" in export(dated, "lstm", place, status=2)
    assert "Cannot write" in export(dated, "lstm", tmp_path / "notes.txt" / "model", status=2)
    assert contents(tmp_path) == before  # so nothing was trained either


def test_a_full_disk_leaves_no_part_of_an_export(dated, out, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    assert "No space left" in export(dated, "lstm", out, "--tested", status=2)
    assert not any(out.iterdir())


def test_what_cannot_be_exported_is_named(dated, out, tmp_path, monkeypatch):
    assert "has no model 'gru'. It has: lstm" in export(dated, "gru", out, status=2)
    assert "no weights of its own" in export(dated, "lstm-f", out, status=2)
    assert "has no setting 'static'" in export(dated, "lstm", out, "--setting=static", status=2)
    assert "is not a study folder" in export(tmp_path, "lstm", out, status=2)
    monkeypatch.setattr("models.training.Training._validate", lambda _: float("nan"))
    assert "diverged, so there is no model" in export(dated, "lstm", out, status=1)
    shutil.rmtree(Study(dated).results("finals", "prediction", "drlm")[0].path)
    assert "are unfinished" in export(dated, "drlm", out, status=2)
    weights = Study(dated).results("finals", "prediction", "dwe")[0].path / "weights.pt"
    weights.write_bytes(weights.read_bytes()[::-1])
    assert "needs repair first" in export(dated, "dwe", out, status=1)
    assert not out.exists()


def test_damage_to_an_export_is_noticed(dated, out):
    export(dated, "lstm", out, "--tested")
    for file in (out / "driftstudy.safetensors", out / "driftstudy.json"):
        intact = file.read_bytes()
        for changed in (intact.replace(b"1", b"2"), intact[:-9], b""):
            file.write_bytes(changed)
            with pytest.raises(ValueError, match="is damaged"):
                load_model(out)
        file.write_bytes(intact)
    with pytest.raises(ValueError, match="is not an exported model"):
        load_model(dated)


def test_plain_torch_gives_our_scores(small_file, dated, tmp_path, monkeypatch):
    recipe = {
        "banded": {"base": "lstm", "head": "adaptive", "shortlist": 40},
        "untied": {"base": "lstm", "head": "untied", "layers": 3, "hidden_ratio": 1.5},
    }
    subwords = {"models": list(recipe), "recipe": recipe, "corpus": {"subwords": 300}}
    run_here(small_file, pieces := tmp_path / "pieces", "finals", **subwords, **SMALL)
    cases = [
        (dated, "lstm", 2012),
        (pieces, "banded", 2012),
        (pieces, "untied", 2012),
        (stored("running", tmp_path), "lstm", None),
    ]
    folders, ours = [tmp_path / str(number) / "my-model" for number in range(len(cases))], []
    for (study, name, date), folder in zip(cases, folders, strict=True):
        export(study, name, folder)
        ours.append(losses(load_model(folder), date))
    np.testing.assert_allclose(
        in_a_process_without_us(dict.fromkeys(folders, IN_TORCH)), ours, rtol=1e-5
    )
    monkeypatch.chdir(folders[0].parent)
    exec(OURS, {})


def test_plain_transformers_and_peft_give_our_scores(small_file, tiny_model, tmp_path):
    # Granite scales its logits, and Phi has an output bias of its own.
    granite, phi = (write_tiny_model(tmp_path / kind, kind) for kind in ("granite", "phi"))
    recipe = {
        "lora": {"source": tiny_model, "conditioning": "date"},
        "full": {"source": tiny_model, "adaptation": "full"},
        "scaled": {"source": granite, "whole_first_word": False},
        "biased": {"source": phi, "adaptation": "full"},
        "timed": {"source": tiny_model, "conditioning": "drlm"},
    }
    learning = {"base": "pretrained", "learning_rate": 0.02, "epochs": 2}
    recipe = {name: learning | keys for name, keys in recipe.items()}
    run_here(small_file, tmp_path / "s", "finals", models=list(recipe), recipe=recipe, **SMALL)
    folders = {name: tmp_path / name / "my-model" for name in recipe}
    for name, folder in folders.items():
        export(tmp_path / "s", name, folder)
    ours = [losses(load_model(folder)) for folder in folders.values()]
    assert len({file.stat().st_mode for file in folders["full"].iterdir()}) == 1
    assert "opens only in driftstudy" in (folders.pop("timed") / "README.md").read_text()
    theirs = in_a_process_without_us(dict.fromkeys(folders.values(), IN_TRANSFORMERS))
    np.testing.assert_allclose(theirs, ours[:-1], rtol=1e-5)


def test_counts_score_as_in_the_study_and_are_saved_only_as_text_is(study_copy, out, tmp_path):
    study, path = open_study(study_copy), tmp_path / "counts.pt"
    data, model = Study(study_copy).dataset("prediction"), study.model("ngram")
    rows = np.split(data.test.tokens, data.test.offsets[1:-1])
    texts = [" ".join(data.vocabulary[word] for word in row[:-1]) for row in rows]
    scored, stored = model.score(texts, 2011), study.scores("ngram").query("split == 'test'")
    np.testing.assert_allclose(scored["loss"] - scored["spelling_loss"], stored["loss"])

    with pytest.raises(ValueError, match="can spell out its training text"):
        model.save(path)
    assert "--with-text" in export(study_copy, "ngram", out, status=2)
    assert (path.exists(), out.exists(), Study(study_copy).definition.exports) == (False, False, [])
    model.save(path, with_text=True)
    assert losses(load_model(path)) == losses(model)
    export(study_copy, "ngram", out, "--with-text")
    assert "shares the corpus" in (out / "README.md").read_text()
    exported = load_model(out)
    assert (model.learnt_until, exported.learnt_until) == ("2008", "2011")
    assert exported.score(texts, 2011)["loss"].sum() < scored["loss"].sum()
