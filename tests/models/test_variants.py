import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from corpora.dataset import END
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from models.batching.running_text import segments, window
from models.lstm import LSTM
from models.scoring import score
from models.training import Diverged
from models.updating import METHODS, choose, follow
from models.updating.cache import CachePointer
from models.updating.dynamic import EPSILON, STATISTICS_TOKENS, DynamicEvaluation
from tests.models.building import CPU, assert_identical, scrambled
from tests.planted import planted_dataset

CHOICES = {
    "cache": {"window": 90, "sharpness": 3.0, "share": 0.3},
    "dynamic": {"learning_rate": 1e-3, "decay": 0.3, "segment": 20},
}
DATED = planted_dataset((25,) * 7, train_timesteps=3)


@pytest.fixture(scope="module")
def stream(running_text):
    data = load_corpus(CorpusOptions(str(running_text))).dataset("static")
    return replace(data, valid=data.valid.take(range(40)), test=data.test.take(range(40)))


@pytest.fixture(params=["stream", "dated"])
def data(request, stream):
    return stream if request.param == "stream" else DATED


def followed_scores(kind, model, data, choice, seed):
    return follow(kind, LSTM(), model, data, choice, seed).scores


def read(model, tokens):
    """One pass over a text: the outputs, and the probability of each token after the first."""
    with model.evaluating():
        outputs, losses, _ = model.read(window(tokens[None, :-1], tokens[None, 1:], CPU))
    return outputs.double().numpy(), np.exp(-losses.double().numpy())


def mixed_loss(output, chance, target, keys, words, choice):
    weights = np.exp(choice["sharpness"] * keys @ output)
    vote = weights[words == target].sum() / weights.sum() if len(words) else chance
    return -np.log((1 - choice["share"]) * chance + choice["share"] * vote)


@pytest.mark.parametrize("size", [1, 90, 1_000])
def test_the_cache_on_a_stream_follows_its_formula(stream, size):
    model, choice, words = (
        scrambled("lstm", stream),
        CHOICES["cache"] | {"window": size},
        stream.test.tokens,
    )
    outputs, probabilities = read(model, np.append(END, words))
    losses = []
    for k, word in enumerate(words):
        seen = slice(max(0, k - size), k)
        losses.append(
            mixed_loss(outputs[k], probabilities[k], word, outputs[seen], words[seen], choice)
        )
    expected = np.add.reduceat(losses, stream.test.offsets[:-1])
    found = CachePointer(LSTM(), model, stream, 0).score(stream.test, choice)["loss"]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_cache_on_dated_text_holds_just_what_it_has_learnt():
    model, choice = scrambled("lstm", DATED), CHOICES["cache"] | {"window": 10_000}
    past = [DATED.valid.take([row]).tokens for row in range(len(DATED.valid))]
    keys = np.concatenate([read(model, tokens)[0] for tokens in past])
    words, today = np.concatenate([tokens[1:] for tokens in past]), DATED.test.take([0])
    each = zip(*read(model, today.tokens), today.tokens[1:], strict=True)
    expected = sum(mixed_loss(*token, keys, words, choice) for token in each)
    cache = CachePointer(LSTM(), model, DATED, 0)
    cache.learn(DATED.valid, 3, choice)
    assert cache.score(DATED.test, choice)["loss"][0] == pytest.approx(expected, rel=1e-4)


def gradients(model, batch, state=None):
    model.zero_grad()
    _, losses, state = model.read(batch, state)
    losses.mean().backward()
    return losses.detach(), [weight.grad.clone() for weight in model.parameters()], state


def test_the_statistics_are_the_root_mean_square_gradient():
    few = replace(DATED, train=DATED.train.take([0] * 3 * (STATISTICS_TOKENS // 2)))
    model, tokens = scrambled("lstm", few).eval(), few.train.take([0]).tokens
    expected = gradients(model, window(tokens[None, :-1], tokens[None, 1:], CPU))[1]
    found = DynamicEvaluation(LSTM(), model, few, 0).rms
    torch.testing.assert_close(found, [gradient.abs() for gradient in expected])


def test_dynamic_evaluation_follows_its_formula(stream):
    trained, choice = scrambled("lstm", stream).eval(), CHOICES["dynamic"]
    method, model = DynamicEvaluation(LSTM(), trained, stream, 0), copy.deepcopy(trained)
    mean = np.mean([float(rms.mean()) for rms in method.rms])
    assert max(rms.max() for rms in method.rms) > mean / choice["decay"]  # the cap acts
    parts, state = [], None
    for batch in segments(stream.test, choice["segment"], CPU):
        losses, found, state = gradients(model, batch, state)
        parts.append(losses)
        each = zip(model.parameters(), trained.parameters(), found, method.rms, strict=True)
        for weight, origin, gradient, rms in each:
            pull = choice["decay"] * (rms / mean).clamp(max=1 / choice["decay"])
            step = choice["learning_rate"] * gradient / (rms + EPSILON)
            weight.data += pull * (origin.data - weight.data) - step
    expected = np.add.reduceat(torch.cat(parts).numpy(), stream.test.offsets[:-1])
    for _ in range(2):  # each stream starts from the trained weights
        np.testing.assert_allclose(method.score(stream.test, choice)["loss"], expected, rtol=1e-4)


@pytest.mark.parametrize(("kind", "key"), [("cache", "share"), ("dynamic", "learning_rate")])
def test_a_variant_at_zero_is_its_parent_and_leaves_it_alone(data, kind, key):
    model = scrambled("lstm", data)
    before = copy.deepcopy(model.state_dict())
    followed_scores(kind, model, data, CHOICES[kind], 0)
    assert_identical(model.state_dict(), before)
    found = followed_scores(kind, model, data, CHOICES[kind] | {key: 0.0}, 0)
    parts = score(model, data.valid), score(model, data.test)
    for column, values in found.items():
        np.testing.assert_allclose(values, np.concatenate([p[column] for p in parts]), rtol=1e-5)


def rewritten(documents, rows):
    chosen = np.repeat(rows, documents.lengths) & (documents.tokens != END)
    return replace(documents, tokens=np.where(chosen, 2, documents.tokens))


@pytest.mark.parametrize("kind", CHOICES)
def test_later_text_of_a_stream_changes_no_earlier_score(stream, kind):
    model, lines = scrambled("lstm", stream), np.arange(len(stream.test))
    changed = replace(stream, test=rewritten(stream.test, lines == 20))
    first, second = (
        followed_scores(kind, model, d, CHOICES[kind], 0)["loss"] for d in (stream, changed)
    )
    np.testing.assert_array_equal(first[:60], second[:60])
    assert (first[60:66] != second[60:66]).all()


@pytest.mark.parametrize("kind", CHOICES)
@pytest.mark.parametrize("name", ["lstm", "dwe", "drlm"])
def test_a_document_changes_only_the_scores_of_later_timesteps(name, kind):
    model, choice = scrambled(name, DATED), CHOICES[kind] | {"window": 1_000}
    row = int(np.flatnonzero(DATED.test.timesteps == 5)[0])
    changed = replace(DATED, test=rewritten(DATED.test, np.arange(len(DATED.test)) == row))
    first, second = (followed_scores(kind, model, d, choice, 0)["loss"] for d in (DATED, changed))
    expected = DATED.valid.followed_by(DATED.test).timesteps > 5
    expected[len(DATED.valid) + row] = True
    np.testing.assert_array_equal(first != second, expected)


@pytest.mark.parametrize("kind", CHOICES)
def test_the_choice_is_the_best_on_validation_text(stream, kind):
    model = scrambled("lstm", stream)
    choice = choose(kind, LSTM(), model, stream.without_test(), 0)
    scores = METHODS[kind](LSTM(), model, stream, 0).score(stream.valid, choice)
    loss = scores["loss"].sum() / scores["tokens"].sum()
    assert loss == pytest.approx(min(tried["loss"] for tried in choice["tried"]), rel=1e-5)
    assert scores["loss"].sum() < score(model, stream.valid)["loss"].sum()


def test_unstable_learning_counts_as_diverged(stream):
    choice = CHOICES["dynamic"] | {"learning_rate": 10.0}
    with pytest.raises(Diverged):
        followed_scores("dynamic", scrambled("lstm", stream), stream, choice, 0)
