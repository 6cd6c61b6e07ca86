"""Studies of running text, and the kinds of model that any study can name."""

import numpy as np
import pytest

from corpora.errors import InputError
from study.api import open_study
from study.cli.status import show_status
from study.define.config_file import read_config_file
from study.define.configuration import STATIC_MODELS, resolve
from study.execution.driver import Driver
from study.runs.rerun import run_again
from study.store.ids import RunId
from tests.running import OWN, STATIC_STUDY, write_running_text
from tests.studies import drafted, outcomes, request, run_here

VARIANTS = "lstm+cache,lstm+dynamic"
SMALL = {"seeds": 1, "trials": 0, "probes": False}


def test_running_text_chooses_its_own_setting_and_models(running_text, tmp_path):
    study = drafted(running_text, tmp_path).definition
    assert study.config.settings == ["static"]
    assert study.named_models == list(STATIC_MODELS)
    assert resolve({"corpus": {"corpus": "PTB"}}, "quick").settings == ["static"]


def test_the_default_study_has_none_of_this(planted_file, tmp_path):
    study = drafted(planted_file, tmp_path).definition
    assert study.config.probes is None
    assert study.config.network.parameters is None
    assert not any(entry.base or entry.variants or entry.code for entry in study.models.values())


def test_the_cache_and_dynamic_evaluation_profit_from_a_lasting_topic(static_study):
    assert not static_study.missing()
    assert {run.id.stage for run in static_study.runs} == {
        "search",
        "finals",
        "recursive",
        "probes",
    }
    results = (
        open_study(static_study.path).results().pivot(index="seed", columns="model")["micro_ppl"]
    )
    assert set(results) == {"lstm", "lstm+cache", "lstm+dynamic", "narrow-one", OWN, "ngram"}
    assert (results["lstm+cache"] < 0.9 * results["lstm"]).all()
    assert (results["lstm+dynamic"] < 0.99 * results["lstm"]).all()


def test_a_named_variant_is_its_base_with_its_own_values(static_study):
    assert static_study.models["narrow-one"].base == "lstm"
    final = static_study.results("finals", "static", "narrow-one")[0]
    assert final.record["recipe"]["units"] == 8


def test_an_own_model_keeps_its_case_and_gets_a_portable_folder(static_study):
    final = static_study.results("finals", "static", OWN)[0]
    assert final.path.parent.name == "tests.running@MyModel"
    assert RunId.parse(f"finals/static/{OWN}/trial0-seed0") == final.id


def test_a_configuration_keeps_the_case_of_own_models_only(tmp_path):
    (tmp_path / "a.toml").write_text(
        'corpus = "ptb"\nmodels = "my_pkg:Net + Cache, AWD_LSTM"\n[Recipe."my_pkg:Net"]\nUnits = 3'
    )
    config = resolve(read_config_file(tmp_path / "a.toml"), "quick")
    assert config.models == ["my_pkg:Net+cache", "awd-lstm"]
    assert config.recipe == {"my_pkg:Net": {"units": 3}}


def test_every_kind_of_run_repeats_exactly(static_study):
    kinds = {(r.id.stage, r.id.model, r.id.seed is None): r for r in static_study.runs}
    for (stage, model, _), run in kinds.items():
        if stage == "recursive" or model in (OWN, "corpus"):
            again = run_again(static_study, run)
            assert again.files == {name: run.read(name) for name in run.record["files"]}
            assert again.record.get("choice") == run.record.get("choice")


def test_status_and_the_dry_run_cover_it(static_study, running_text, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("study.define.estimate.MEASURED_SECONDS", 0.01)
    show_status(static_study, all_trials=False)
    Driver(request(running_text, tmp_path / "new", **STATIC_STUDY)).dry_run()
    printed = capsys.readouterr().out
    assert "search 3/3, finals 10/10, recursive 8/8, probes 4/4" in printed
    assert "(search 3, finals 10, recursive 8, probes 4)" in printed
    assert "Estimated time" in printed


@pytest.mark.parametrize("name", ["lstm", "lstm+cache", "lstm+dynamic", "narrow-one", OWN])
def test_the_api_scores_new_lines_as_the_study_scored_its_own(static_study, running_text, name):
    study = open_study(static_study.path)
    stored = study.scores(name).query("seed == 1 and split == 'test'")
    found = study.model(name, seed=1).score((running_text / "test.txt").read_text().splitlines())
    np.testing.assert_allclose(found["loss"] - found["spelling_loss"], stored["loss"], rtol=1e-5)


def test_the_api_generates_shows_probes_and_refuses_dates(static_study):
    study = open_study(static_study.path)
    model = study.model("lstm")
    assert model.generate("the w1")["text"][0].startswith("the w1")
    assert set(study.context(OWN)["change"]) == {"truncate", "shuffle", "reverse", "drop"}
    assert study.mutual_information().eval("information - shuffled")[0] > 0.3
    with pytest.raises(ValueError, match="no dates"):
        model.score("the w1", 2001)
    with pytest.raises(ValueError, match="no periods"):
        model.update("the w1", 2001)


def test_test_text_changes_no_weight_choice_or_probe(running_text, tmp_path):
    other = write_running_text(tmp_path / "other", test=["of w1 and w2"] * 50)
    given = SMALL | {"models": VARIANTS, "probes": True}
    first, second = (
        outcomes(run_here(p, tmp_path / f"{p.name}-out", **given)) for p in (running_text, other)
    )
    for run_id, (record, files) in first.items():
        if "scores.parquet" in files:
            assert files.pop("scores.parquet") != second[run_id][1].pop("scores.parquet")
        assert (record, files) == second[run_id]


def test_a_study_without_a_search_grows_into_one_with_it(running_text, tmp_path):
    plain = run_here(running_text, tmp_path / "grown", models="lstm", **SMALL)
    assert [str(run.id) for run in plain.runs] == [
        "finals/static/lstm/trial0-seed0",
        "finals/static/ngram/trial0",
    ]
    assert plain.runs[0].record["recipe"] == plain.searches["static", "lstm"].recipe
    run_here(running_text, tmp_path / "grown", models="lstm+cache")
    grown = run_here(running_text, tmp_path / "grown", trials=1)
    whole = run_here(running_text, tmp_path / "whole", models="lstm+cache", **SMALL | {"trials": 1})
    assert outcomes(grown) == outcomes(whole)
    assert len(grown.runs) == 5


def test_on_dated_text_variants_follow_time_and_the_api_does_the_same(planted_file, tmp_path):
    folder = run_here(planted_file, tmp_path, models=VARIANTS, **SMALL | {"probes": True})
    study = open_study(tmp_path)
    assert study.results().groupby("setting")["model"].agg(set).to_dict() == {
        "prediction": {"lstm", "lstm-f", "lstm+cache", "lstm+dynamic", "ngram"},
        "modeling": {"lstm", "ngram"},
    }
    assert study.context("lstm")["distance"].max() < 10
    assert study.mutual_information()["distance"].max() < 10
    facts, arrays = folder.plain_dataset("prediction")

    def texts(split):
        words = " ".join(facts["vocabulary"][token] for token in arrays[f"{split}.tokens"])
        return words.split("<eos>")[:-1]

    year = 2000 + facts["train_timesteps"]
    for name in VARIANTS.split(","):
        model, stored = study.model(name), study.scores(name).query("split == 'test'")
        model.update(texts("valid"), year)
        found = model.score(texts("test")[:5], year + 1)["loss"]
        np.testing.assert_allclose(found, stored["loss"][:5], rtol=1e-4)
        assert not np.allclose(
            found, study.model("lstm").score(texts("test")[:5], year + 1)["loss"]
        )


def test_models_can_be_given_an_equal_parameter_count(running_text, tmp_path):
    recipe = {"untied": {"base": "lstm", "head": "untied"}}
    given = SMALL | {"models": "lstm,untied,rmn", "network": {"parameters": 20_000, "epochs": 1}}
    folder = run_here(running_text, tmp_path, recipe=recipe, **given)
    records = [run.record for run in folder.runs if run.id.model != "ngram"]
    assert [record["parameters"] for record in records] == pytest.approx([20_000] * 3, rel=0.04)
    assert len({record["recipe"]["units"] for record in records}) == 3


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"models": "drlm"}, "no dates"),
        ({"settings": "prediction"}, "needs dates"),
        ({"models": "lstm+memory"}, r"lstm\+cache or lstm\+dynamic"),
        ({"models": "lstm+cache+dynamic"}, "the variants are"),
        ({"models": "gru+cache"}, "gru"),
        ({"models": "absent_package:Model"}, "absent_package"),
        ({"models": "../up:Model"}, "package:Class"),
        ({"models": "tests.running:mymodel"}, "mymodel"),
        ({"models": "lstm+cache", "settings": "modeling"}, "add the prediction setting"),
        ({"recipe": {"lstm": {"base": "dt"}}}, "is taken"),
        ({"recipe": {"corpus": {"base": "lstm"}}}, "is taken"),
        ({"recipe": {"mine-f": {"base": "lstm"}}}, "is taken"),
        ({"recipe": {"../mine": {"base": "lstm"}}}, "letters"),
        ({"recipe": {"mine": {"base": "mine"}}}, "must name a built-in"),
        ({"recipe": {"mine": {"base": "gru"}}}, "gru"),
        ({"recipe": {"lstm+cache": {"window": 5}}}, "chosen on validation"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(running_text, tmp_path, given, cause):
    with pytest.raises(InputError, match=cause):
        drafted(running_text, tmp_path, **given)
