"""A pretrained model goes through a whole study, the report and the API like any other."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from corpora.errors import InputError
from study import api, hardware
from study.execution.driver import Driver
from study.plan.study import Study
from study.runs.payloads import load_tensors
from tests.planted import planted_records
from tests.pretrained import write_tiny_encoder
from tests.studies import LEAN, ROOT, drafted, request, run, run_here, write_corpus

pytestmark = pytest.mark.slow

COMMIT = "c0ffee" * 6 + "abcd"
TEXTS = [record.text for record in planted_records((5,), seed=1)]


@pytest.fixture(scope="module")
def small_file(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("small") / "small.csv", planted_records((8,) * 8))


@pytest.fixture(scope="module")
def given(tiny_model):
    variant = {"base": "pretrained", "source": tiny_model}
    recipe = {
        "pretrained": {"source": tiny_model},
        "timed": variant | {"conditioning": "drlm"},
        "untouched": variant | {"adaptation": "None"},
    }
    return {"models": list(recipe), "recipe": recipe, "settings": "prediction", "seeds": 1}


@pytest.fixture(scope="module")
def folder(small_file, given, tmp_path_factory):
    return run_here(small_file, tmp_path_factory.mktemp("pretrained") / "study", **given)


def test_every_stage_runs_and_only_learnt_weights_are_stored(folder):
    assert not folder.missing()
    assert all(run.complete for run in folder.runs)
    stages = {run.id.stage for run in folder.runs if run.id.parent == "timed"}
    assert stages == {"search", "finals", "recursive", "classification", "generation"}
    [final] = folder.results("finals", "prediction", "pretrained")
    assert all(
        "lora" in key or key == "head.bias" for key in load_tensors(final.read("weights.pt"))
    )


def test_the_api_scores_generates_classifies_updates_and_saves(folder, tmp_path):
    for name in ("pretrained", "timed"):
        model = api.open_study(folder.path).model(name)
        before = model.update(TEXTS, 2006)
        after = model.score(TEXTS, 2007)
        assert before["tokens"].tolist() == [len(text.split()) for text in TEXTS]
        assert not np.allclose(before["loss"], after["loss"], rtol=1e-7)
        model.save(tmp_path / "model.pt")
        assert api.load_model(tmp_path / "model.pt").score(TEXTS, 2007).equals(after)
    assert model.generate("the ambering", 2003)["text"][0].startswith("the ambering")
    assert set(model.classify(TEXTS, 2003)["label"]) <= set(folder.corpus["labels"])
    assert model.vector("zebra", 2003).shape == (16,)


def test_a_cutoff_can_be_stated_after_the_runs(folder, small_file, given, tmp_path):
    out = shutil.copytree(folder.path, tmp_path / "study")
    stated = given | {"recipe": given["recipe"] | {"all": {"cutoff": "Feb 2004"}}}
    again = run_here(small_file, out, **stated)
    assert folder.models["timed"].pretrained.cutoff is None
    assert again.models["timed"].pretrained.cutoff == "2004-02-29"
    assert [run.record for run in again.runs] == [run.record for run in folder.runs]


def test_staleness_and_the_policies_work(small_file, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("models.updating.policy.MOST_MOVES", 0)
    recipe = {"pretrained": {"source": tiny_model, "conditioning": "forecast", "epochs": 1}}
    scope = {"models": "pretrained", "settings": "staleness", "trials": 0, "seeds": 1}
    folder = run_here(small_file, tmp_path / "study", recipe=recipe, **scope)
    assert not folder.missing()
    assert {"cutoffs", "policies", "retraining"} <= {run.id.stage for run in folder.runs}
    assert all(run.complete for run in folder.runs)


def test_the_command_takes_a_model_from_the_users_cache(small_file, tiny_model, tmp_path):
    """Ray's workers have another home, and the cache is under the user's."""
    cached = tmp_path / ".cache" / "huggingface" / "hub" / "models--acme--tiny"
    shutil.copytree(tiny_model, cached / "snapshots" / COMMIT)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(COMMIT)
    config = LEAN + '[recipe.pretrained]\nsource = "acme/tiny"'
    config += f'\n[recipe.encoder]\nsource = "{write_tiny_encoder(tmp_path / "encoder")}"'
    (tmp_path / "study.toml").write_text(config)
    flags = ["--corpus", small_file, "--budget=smoke", "--config=study.toml", "--trials=0"]
    flags += ["--models=transformer,pretrained", "--settings=prediction", "--until=finals"]
    flags += ["--classifiers=encoder"]
    offline = {"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "HF_HOME": str(cached.parents[1])}
    printed = run("study.tune", *flags, cwd=tmp_path, **offline)
    assert "GB of memory" in printed  # which only a large model asks for
    folder = Study(tmp_path / "studies" / "small-smoke-subwords")
    assert {run.id.model for run in folder.runs} >= {"transformer", "pretrained", "encoder"}
    assert all(run.complete for run in folder.runs)
    assert folder.models["pretrained"].pretrained.revision == COMMIT

    shutil.rmtree(cached)
    printed = run("study.tune", *flags, "--out=other", cwd=tmp_path, status=2, **offline)
    assert len(printed.splitlines()) <= 2
    assert "HF_HUB_OFFLINE" in printed
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"adaptation": "partly"}, "adaptation must be one of none, lora, full"),
        ({"conditioning": "dwe"}, "conditioning must be one of none, date"),
        ({"cutoff": "03/04/2019"}, "several ways"),
        ({"cutoff": "last spring"}, "is not a date"),
        ({"source": str(ROOT)}, "has no config.json"),
        ({"head": "adaptive"}, "unknown configuration key"),
    ],
)
def test_a_wrong_setting_is_named(changes, message, small_file, tiny_model, tmp_path):
    recipe = {"pretrained": {"source": tiny_model, **changes}}
    with pytest.raises(InputError, match=message):
        drafted(small_file, tmp_path, models="pretrained", recipe=recipe)


def test_what_cannot_be_compared_is_refused(small_file, running_text, given, study_copy, tmp_path):
    for corpus, out, changes, message in (
        (small_file, study_copy, {}, "closed vocabulary"),
        (small_file, tmp_path, {"models": "pretrained+cache"}, "a cache needs"),
        (running_text, tmp_path, {"settings": "static"}, "running text"),
    ):
        with pytest.raises(InputError, match=message):
            drafted(corpus, out, **given | changes)


def test_a_missing_extra_or_too_little_memory_is_told_before_ray_starts(
    small_file, given, tmp_path, monkeypatch
):
    monkeypatch.setattr(hardware, "memory", lambda: 2**20)
    with pytest.raises(InputError, match="choose a smaller one"):
        Driver(request(small_file, tmp_path, **given)).run()
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(InputError, match=r"pip install .*\[pretrained\]"):
        Driver(request(small_file, tmp_path, models="pretrained")).run()


def test_a_test_text_that_is_too_long_is_found_before_anything_is_written(given, tmp_path):
    records = planted_records((8,) * 8)
    records[-1] = replace(records[-1], text="unheard " * 60)  # 7 tokens a word
    asked = request(write_corpus(tmp_path / "long.csv", records), tmp_path / "study", **given)
    with pytest.raises(InputError, match=r"can read 128\. Set max_length = 17 under"):
        Driver(asked).run()
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("name", ["transformer", "pretrained"])
def test_a_variant_cannot_take_a_built_in_models_name(small_file, tmp_path, name):
    with pytest.raises(InputError, match="is taken"):
        drafted(small_file, tmp_path, models=name, recipe={name: {"base": "drlm"}})


def test_the_default_study_does_not_import_the_extra():
    code = "import sys, study.execution.driver; print({'transformers', 'peft'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
