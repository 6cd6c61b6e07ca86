"""The `quick` budget suits its text and models, and a stored study keeps its own sizes."""

import functools

import pytest

from corpora.errors import InputError
from corpora.loading import read_corpus
from corpora.options import CorpusOptions
from study.config.budgets import quick_training
from study.config.definition import define
from study.config.earlier import inherited
from study.execution import assignment
from study.folder import FolderWriter, StudyFolder
from tests.studies import open_dispatcher, request, run_here

FIRST_RELEASE = {
    "corpus": {"max_tokens": 100_000, "max_vocabulary": 1_000},
    "network": {"tokens_per_step": 384, "epochs": 4},
    "softmax": "tied",
}


@pytest.fixture(scope="module")
def load_sotu():
    return read_corpus(CorpusOptions("sotu"))


@pytest.fixture
def sotu(load_sotu, monkeypatch):
    """The addresses are read once for all of these tests."""
    monkeypatch.setattr(assignment, "load_corpus", load_sotu)
    monkeypatch.setattr(assignment, "define", lambda config, load=load_sotu: define(config, load))
    return functools.partial(assigned, "sotu", settings="prediction")


def assigned(corpus, out, /, **given):
    return assignment.assign(request(corpus, out, budget="quick", **given), gpu=False)


def stored(study):
    with FolderWriter(study.path) as writer:
        open_dispatcher(writer, study, [])
    return StudyFolder(study.path)


def heads(study):
    searches = study.definition.study["searches"].items()
    return {name.split("/")[1]: search["recipe"].get("head", "tied") for name, search in searches}


def test_few_of_the_addresses_test_words_are_unknown(sotu, tmp_path):
    study = sotu(tmp_path)
    assert study.definition.corpus["settings"]["prediction"]["unknown_share"]["test"] < 0.15
    assert set(heads(study).values()) == {"adaptive"}
    assert (study.config.network.tokens_per_step, study.config.network.epochs) == (1024, 2)


def test_a_study_of_the_first_release_grows_by_its_own_sizes(sotu, tmp_path):
    folder = stored(sotu(tmp_path / "old", models="lstm", **FIRST_RELEASE))
    assert "softmax" not in folder.config  # as that release stored it
    grown = sotu(folder.path, models="lstm,dwe", trials=7)
    fresh = sotu(tmp_path / "new", models="lstm,dwe", trials=7, **FIRST_RELEASE)
    assert grown.definition.study == fresh.definition.study
    assert grown.definition.corpus == fresh.definition.corpus
    assert len(grown.definition.datasets["prediction"].vocabulary) == 1_000
    assert inherited(folder, {})["softmax"] == "tied"
    with pytest.raises(InputError, match="softmax was 'tied' and is now 'adaptive'"):
        sotu(folder.path, softmax="adaptive")
    with pytest.raises(InputError, match="steps was unset and is now 9"):
        sotu(folder.path, network={"steps": 9})


@pytest.mark.parametrize(
    ("tokens", "step", "epochs"),
    [(900, 384, 4), (100_000, 512, 4), (140_000, 768, 3), (195_000, 1024, 2), (10**7, 1024, 2)],
)
def test_less_text_gets_more_epochs_of_smaller_steps(tokens, step, epochs):
    assert quick_training(tokens) == {"tokens_per_step": step, "epochs": epochs}


@pytest.mark.parametrize("network", [{}, {"steps": 7}, {"epochs": 9, "tokens_per_step": 50}])
def test_a_small_corpus_resumes_with_the_training_that_it_got(planted_file, tmp_path, network):
    first = assigned(planted_file, tmp_path, models="lstm", network=network)
    wanted = {"tokens_per_step": 384, "epochs": None if "steps" in network else 4} | network
    assert stored(first).config["network"].items() >= wanted.items()
    assert assigned(planted_file, tmp_path, network=network).config == first.config


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"models": "lstm,dt"}, {"lstm": "adaptive", "dt": "adaptive"}),
        ({"models": "lstm,mos"}, {"lstm": "tied", "mos": "mos"}),
        ({"models": "lstm,mos", "softmax": "adaptive"}, {"lstm": "adaptive", "mos": "mos"}),
        ({"models": "lstm,dt", "recipe": {"dt": {"head": "mos"}}}, {"lstm": "tied", "dt": "mos"}),
        ({"models": "lstm", "settings": "staleness"}, {"lstm": "tied"}),
    ],
)
def test_the_adaptive_softmax_replaces_no_other(planted_file, tmp_path, given, expected):
    assert heads(assigned(planted_file, tmp_path, **given)) == expected


def test_it_runs_with_skip_grams_and_an_added_model_keeps_its_head(planted_file, tmp_path):
    small = {"trials": 0, "seeds": 1, "settings": "prediction", "network": {"units": 4}}
    folder = run_here(planted_file, tmp_path, budget="quick", models="dwe", **small)
    assert folder.results("finals", "prediction", "dwe")[0].record["recipe"]["head"] == "adaptive"
    assert folder.models["dwe"]["skip_gram"]
    assert folder.results("classification", "prediction", "dwe-f")
    grown = assigned(planted_file, tmp_path, models="lstm,mos", **small)
    assert heads(grown) == {"dwe": "adaptive", "lstm": "adaptive", "mos": "mos"}
