"""`--from` starts a study of a grown corpus from an earlier study's winners."""

from dataclasses import replace

import pytest

from analysis.results import Results
from analysis.sections.common.caveats import caveats
from corpora.errors import InputError
from study.define.configuration import resolve
from study.define.warm_start import inherited
from study.plan.study import Study
from tests.planted import planted_records
from tests.studies import opened, request, run, run_here, store, write_corpus


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    place = tmp_path_factory.mktemp("earlier")
    corpus = write_corpus(place / "titles.csv", planted_records((40,) * 8))
    given = {"models": "lstm,drlm", "settings": "prediction", "network": {"units": 8}}
    space = {"all": {"learning_rate": {"low": 0.001, "high": 0.1, "log": True}}}
    recipe = {"all": {"learning_rate": 0.001}}  # so poor that another trial wins
    study = run_here(corpus, place / "study", "search", **given, space=space, recipe=recipe)
    write_corpus(corpus, planted_records((40,) * 12))
    return study


def start(earlier, out, **given):
    return replace(request(None, out, **given), earlier=earlier.path)


@pytest.mark.slow
def test_the_grown_corpus_is_studied_alike_from_the_winners(earlier, tmp_path):
    flags = ["--from", earlier.path, "--out", tmp_path / "new", "--dry-run"]
    assert "start from the winners of titles-smoke" in run("study.tune", *flags)
    new = run_here(None, store(start(earlier, tmp_path / "new")).path, "search")
    assert (len(new.corpus["timeline"]), new.config.network.units) == (12, 8)
    for model in ("lstm", "drlm"):
        winner = earlier.winner("prediction", model)
        assert winner.id.trial > 0
        assert new.trials("prediction", model)[0].record["params"] == winner.record["params"]
    assert start(earlier, new.path).draft().definition.searches == new.searches


def test_without_trials_the_finals_use_the_winners_and_a_cold_start_is_named(earlier, tmp_path):
    with opened(start(earlier, tmp_path, trials=0, models="lstm,forecast")) as (dispatcher, _):
        job = dispatcher.claim()
    winner = earlier.winner("prediction", "lstm").record
    assert job.recipe["learning_rate"] == winner["recipe"]["learning_rate"] != 0.001
    said = " ".join(caveats(Results(Study(tmp_path), "lstm")))
    assert "It had none for prediction/forecast" in said


def test_another_budget_replaces_the_earlier_sizes(earlier):
    config = resolve(inherited(earlier, {"budget": "standard"}), "quick")
    assert (config.trials, config.network.units, config.corpus.max_tokens) == (20, 128, None)
    assert config.models == ["lstm", "drlm"]


def test_a_winners_weight_decay_is_not_handed_to_another_optimiser(earlier, tmp_path):
    def handed_on(**given):
        definition = start(earlier, tmp_path, **given).draft().definition
        return set(definition.search("prediction", "drlm").start)

    assert handed_on() - handed_on(optimiser="adam") == {"learning_rate", "weight_decay"}


def test_another_seed_is_refused_where_it_would_move_validation_text_into_the_test(
    planted_file, tmp_path
):
    given = {"models": "lstm", "settings": "modeling", "trials": 1, "network": {"units": 4}}
    earlier = run_here(planted_file, tmp_path / "earlier", "search", **given)
    assert start(earlier, tmp_path / "same").draft().definition.started_from
    with pytest.raises(InputError, match="Give --seed 0"):
        start(earlier, tmp_path / "other", seed=1).draft()


def test_what_cannot_start_from_it_is_refused(earlier, tmp_path):
    with pytest.raises(InputError, match="test text begins in 2005"):
        start(earlier, tmp_path, corpus={"train_until": "2003"}).draft()
    with pytest.raises(InputError, match="no winner for any"):
        start(earlier, tmp_path, models="dt").draft()
    with pytest.raises(InputError, match="give --out a new folder"):
        start(earlier, earlier.path).draft()
    assert "is not a study folder" in run("study.tune", "--from", tmp_path, status=2)
