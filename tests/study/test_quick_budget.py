"""The `quick` budget suits its text and models, and a stored study keeps its own sizes."""

import functools

import pytest

from corpora.errors import InputError
from corpora.loading import read_corpus
from corpora.options import CorpusOptions
from models.lstm import LSTM
from models.optimisers.base import Optimiser
from study.define.budgets import BUDGETS, quick_training
from study.define.configuration import overlay
from study.plan.study import Study
from tests.studies import request, run_here, store


@pytest.fixture(scope="module")
def load_sotu():
    return read_corpus(CorpusOptions("sotu"))


@pytest.fixture
def sotu(load_sotu, monkeypatch):
    """The addresses are read once for all of these tests."""
    monkeypatch.setattr("study.define.request.load_corpus", load_sotu)
    return functools.partial(quick, "sotu", settings="prediction")


def quick(corpus, out, /, **given):
    return request(corpus, out, budget="quick", **given)


def heads(asked):
    searches = asked.draft().definition.network_searches
    return {name.model: search.recipe.get("head", "tied") for name, search in searches.items()}


@pytest.mark.slow
def test_few_of_the_addresses_test_words_are_unknown(sotu, tmp_path):
    draft = sotu(tmp_path).draft()
    assert draft.corpus["settings"]["prediction"]["unknown_share"]["test"] < 0.15
    assert {search.recipe["head"] for search in draft.definition.network_searches.values()} == {
        "adaptive"
    }
    assert (draft.config.network.tokens_per_step, draft.config.network.epochs) == (1024, 2)


def test_a_study_keeps_its_sizes_when_the_budget_changes(planted_file, tmp_path, monkeypatch):
    grown = {"models": "lstm,dwe", "trials": 7}
    expected = quick(planted_file, tmp_path, **grown).draft().definition
    store(quick(planted_file, tmp_path, models="lstm"))
    later = {"network": {"units": 9}, "softmax": "tied", "corpus": {"max_vocabulary": 20}}
    monkeypatch.setitem(BUDGETS, "quick", overlay(BUDGETS["quick"], later))
    for asked in (quick(planted_file, tmp_path, **grown), request(None, tmp_path, **grown)):
        definition = asked.draft().definition
        assert (definition.config, definition.searches) == (
            expected.config,
            expected.searches,
        )
    with pytest.raises(InputError, match="softmax was 'adaptive' and is now 'tied'"):
        quick(planted_file, tmp_path, softmax="tied").draft()
    with pytest.raises(InputError, match="steps was unset and is now 9"):
        quick(planted_file, tmp_path, network={"steps": 9}).draft()


@pytest.mark.parametrize(
    ("tokens", "step", "epochs"),
    [(900, 384, 4), (100_000, 512, 4), (140_000, 768, 3), (195_000, 1024, 2), (10**7, 1024, 2)],
)
def test_less_text_gets_more_epochs_of_smaller_steps(tokens, step, epochs):
    assert quick_training(tokens) == {"tokens_per_step": step, "epochs": epochs}


@pytest.mark.parametrize("network", [{}, {"steps": 7}, {"epochs": 9, "tokens_per_step": 50}])
def test_a_small_corpus_resumes_with_the_training_that_it_got(planted_file, tmp_path, network):
    first = quick(planted_file, tmp_path, models="lstm", network=network)
    wanted = {"tokens_per_step": 384, "epochs": None if "steps" in network else 4} | network
    assert store(first).config.network.model_dump().items() >= wanted.items()
    assert quick(planted_file, tmp_path, network=network).draft().config == Study(tmp_path).config


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"models": "lstm,dt"}, {"lstm": "adaptive", "dt": "adaptive"}),
        ({"models": "lstm,mos"}, {"lstm": "tied", "mos": "mos"}),
        ({"models": "lstm,mos", "softmax": "adaptive"}, {"lstm": "adaptive", "mos": "mos"}),
        ({"models": "lstm,dt", "recipe": {"dt": {"head": "mos"}}}, {"lstm": "tied", "dt": "mos"}),
        ({"models": "lstm", "settings": "staleness"}, {"lstm": "adaptive"}),
    ],
)
def test_the_adaptive_softmax_replaces_no_other(planted_file, tmp_path, given, expected):
    assert heads(quick(planted_file, tmp_path, **given)) == expected


class WithSGD(LSTM):
    def optimiser(self, recipe, groups, length):
        return Optimiser(recipe, groups, length)


class Plain(LSTM):
    pass


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"models": f"dwe,transformer,{__name__}:Plain"}, ["adamw"] * 3),
        ({"models": "lstm,awd-lstm,melis,ngram-rnn"}, ["adamw"] * 4),
        ({"models": "lstm,melis,mos", "network": {"steps": 1000}}, ["adamw", "rmsprop", "nt-asgd"]),
        ({"models": "lstm,mos", "optimiser": "adam"}, [None, "adam"]),
        ({"models": "lstm,dt", "recipe": {"dt": {"optimiser": "sgd"}}}, ["adamw", "sgd"]),
        ({"models": f"{__name__}:WithSGD"}, [None]),
        ({"models": "lstm,drlm", "budget": "paper"}, [None, None]),
    ],
)
def test_models_share_an_optimiser_unless_they_bring_one(planted_file, tmp_path, given, expected):
    asked = request(planted_file, tmp_path, **{"budget": "quick", **given}, settings="modeling")
    searches = asked.draft().definition.network_searches.values()
    assert [search.recipe.get("optimiser") for search in searches] == expected


def test_it_runs_with_skip_grams_and_an_added_model_keeps_its_head(planted_file, tmp_path):
    small = {"trials": 0, "seeds": 1, "settings": "prediction", "network": {"units": 4}}
    folder = run_here(planted_file, tmp_path, budget="quick", models="dwe", **small)
    assert folder.results("finals", "prediction", "dwe")[0].record["recipe"]["head"] == "adaptive"
    assert folder.models["dwe"].skip_gram
    assert folder.results("classification", "prediction", "dwe-f")
    grown = quick(planted_file, tmp_path, models="lstm,mos", **small)
    assert heads(grown) == {"dwe": "adaptive", "lstm": "adaptive", "mos": "mos"}
