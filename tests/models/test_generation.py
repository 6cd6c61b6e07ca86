"""Beam search and word trends: the two ways of asking a model what it expects at each date."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from corpora.dataset import END, SPECIAL_WORDS, Dataset, Documents
from models.recipe import Scale
from models.registry import PAPER_MODELS, find_model
from models.scoring import score
from models.tasks.generation import beam_search, frequent_openings, generate_table
from models.tasks.word_trends import word_probabilities, word_trends
from models.training import Training

SCALE = Scale(units=16, layers=2, tokens_per_step=256, epochs=6)
CPU = torch.device("cpu")
PROMPT, TIMESTEPS = [2, 4], range(6)


def tiny_dataset(texts, words=("a", "b", "c")):
    train = Documents.from_lists(texts, [0] * len(texts))
    return Dataset("modeling", (*SPECIAL_WORDS, *words), 6, 6, (), False, train, train, train)


@cache
def random_model(name):
    """Weights so large that the best word depends on the history and the date."""
    data, spec = tiny_dataset([[2, 3, 4]]), find_model(name)
    torch.manual_seed(0)
    model = spec.build(spec.recipe(SCALE, data), data).requires_grad_(False)
    for parameter in model.parameters():
        parameter.normal_(std=0.7)
    model.embedding *= 4
    model.head.bias[:2] = torch.tensor([3.0, -15.0])
    return model


@cache
def trained(name):
    """On "we study the X": "new" and "!" rise, "old" falls, and the lesser two do so by less."""
    words = ("we", "study", "the", "steady", "old", "older", "new", "newer", "!")
    random, timesteps = np.random.default_rng(0), np.repeat(TIMESTEPS, 300)
    early, late = np.array([[15, 60, 22, 1, 1, 1], [15, 1, 1, 44, 14, 25]]) / 100
    texts = [[2, 3, 4, 5 + random.choice(6, p=early + t / 5 * (late - early))] for t in timesteps]
    train = Documents.from_lists(texts, timesteps)
    data, spec = replace(tiny_dataset(texts, words), train=train, valid=train), find_model(name)
    training = Training(spec, spec.recipe(replace(SCALE, layers=1), data), data, 0, CPU)
    list(training.run())
    return training.model, data


def log_probabilities(model, completions, timestep):
    """By the scorer, which shares no carried state with the search."""
    texts = [PROMPT + list(words) for words in completions]
    total = -score(model, Documents.from_lists(texts, [timestep] * len(texts)))["loss"]
    given = model.next_words(torch.tensor([PROMPT[:1]]), [timestep])[0][0, PROMPT[1]]
    return total - float(given)


@pytest.mark.parametrize("normalise", [False, True])
def test_a_wide_beam_equals_exhaustive_search(normalise):
    every = [words for size in range(5) for words in itertools.product((2, 3, 4), repeat=size)]
    winners = set()
    for model in map(random_model, PAPER_MODELS):
        found = beam_search(model, PROMPT, TIMESTEPS, width=110, max_words=4, normalise=normalise)
        for timestep, completion in enumerate(found):
            totals = log_probabilities(model, every, timestep)
            best = np.argmax(totals / [len(words) + 1 if normalise else 1 for words in every])
            assert completion.words == list(every[best])
            assert completion.log_probability == pytest.approx(totals[best], abs=1e-3)
            winners.add(every[best])
    assert len(winners) > 2


def test_a_beam_of_one_is_greedy():
    model = random_model("drlm")
    for timestep, found in enumerate(beam_search(model, PROMPT, TIMESTEPS, width=1, max_words=6)):
        text = list(PROMPT)
        while len(text) < 8:
            word = 1 + int(model.next_words(torch.tensor([text]), [timestep])[0][0, 1:].argmax())
            if word == END:
                break
            text.append(word)
        assert PROMPT + found.words == text


def test_searching_together_or_apart_is_the_same(monkeypatch):
    model = random_model("drlm")
    together = beam_search(model, PROMPT, TIMESTEPS, width=3)
    monkeypatch.setattr("models.tasks.generation.LOGITS_AT_ONCE", 1)
    for one, other in zip(together, beam_search(model, PROMPT, TIMESTEPS, width=3), strict=True):
        assert one.words == other.words
        assert one.log_probability == pytest.approx(other.log_probability, abs=1e-4)


def test_a_tie_goes_to_the_lower_word_id():
    data, spec = tiny_dataset([[2, 3, 4]]), find_model("lstm")
    model = spec.build(spec.recipe(SCALE, data), data).requires_grad_(False)
    model.embedding.zero_()
    model.head.bias[:] = torch.tensor([9.0, -9.0, 0.0, 1.0, 1.0])
    assert beam_search(model, PROMPT, [0], width=2, max_words=3)[0].words == [3, 3, 3]


def test_prompts_avoid_punctuation_and_then_unknown_words():
    words = ("a", "b", ",")
    texts = [[2, 0, 3]] * 9 + [[2, 4, 3]] * 8 + [[2, 2]] * 7 + [[3, 3, 2, 4]] * 2 + [[2, 3, 3]]
    assert frequent_openings(tiny_dataset(texts, words)) == [[3, 3, 2], [2, 3, 3], [2, 4, 3]]
    assert frequent_openings(tiny_dataset([[2], [3, 2]], words)) == [[3, 2]]


def test_the_table_follows_planted_drift():
    table = generate_table(*trained("drlm"))
    assert (table["prompt"], table["timestep"]) == (["we study the"] * 6, list(TIMESTEPS))
    assert (table["text"][0], table["text"][-1]) == ("we study the old", "we study the new")
    assert np.exp(table["log_probability"][0]) == pytest.approx(0.6, abs=0.12)


def test_trends_find_the_planted_words():
    table = word_trends(*trained("drlm"))
    words, probabilities = table["word"][::6], np.reshape(table["probability"], (-1, 6))
    rose = probabilities[:, -2:].sum(1) > probabilities[:, :2].sum(1)
    assert set(words[:2]) == {"new", "newer"}
    assert set(words[rose.sum() :][:2]) == {"old", "older"}
    assert "!" not in words
    # The word is one of a document's four targets.
    new = probabilities[words.index("new")]
    np.testing.assert_allclose(4 * new, np.linspace(0.01, 0.44, 6), atol=0.1)


def test_trends_leave_out_rare_words():
    train = Documents.from_lists([[2, 3]] * 10 + [[4]] * 9, [0] * 10 + [5] * 9)
    table = word_trends(random_model("drlm"), replace(tiny_dataset([[2]]), train=train))
    assert set(table["word"]) == {"a", "b"}


def test_a_model_without_time_has_no_trends():
    data = replace(tiny_dataset([[2]]), train=Documents.from_lists([[2, 3], [4]] * 10, [0, 5] * 10))
    assert word_trends(random_model("drlm"), data)["word"]
    assert word_trends(random_model("lstm"), data) == {
        "word": [],
        "timestep": [],
        "probability": [],
    }


def test_word_probabilities_average_over_every_position():
    model, _ = trained("drlm")
    texts = [[2, 7, 3], [4, 10]]
    found = word_probabilities(model, Documents.from_lists(texts, [5, 0]), 6)
    histories = [text[:size] for text in texts for size in range(1, len(text) + 1)]
    expected = sum(model.next_words(torch.tensor([h]), [3])[0][0].exp() for h in histories) / 5
    np.testing.assert_allclose(found[3], expected, rtol=1e-4)
