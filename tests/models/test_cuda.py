"""`make gpu-check` runs these on a real card. `test_pretend_cuda.py` runs them without one."""

import copy
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from corpora.dataset import Documents
from models import conformance
from models.batching.batches import shuffled_batches
from models.hardware import seeded
from models.recipe import Scale
from models.registry import MODELS, PAPER_MODELS
from models.scoring import ROW_TOKENS, loss_per_token, mean_loss, mean_loss_in_rows, score
from models.tasks.context_probe import probe_context
from models.tasks.generation import beam_search, completed_texts
from models.tasks.skipgram import skip_gram_features
from models.tasks.word_trends import word_trends
from models.training import Training
from models.updating import METHODS, POLICIES, choose, follow
from study.define.budgets import BUDGETS
from tests.models.building import CPU, TINY, finish, scrambled, start
from tests.planted import planted_dataset
from tests.pretrained import Hurried

DATA = planted_dataset((20,) * 5, train_timesteps=3)
every_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture(scope="module")
def device():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return torch.device("cuda")


@pytest.fixture
def full_size():
    """This gives the paper's network and its smallest vocabulary."""
    return Scale(**BUDGETS["paper"]["network"]), 5_000


def random_titles(words):
    random = np.random.default_rng(0)
    texts = [random.integers(2, words, random.integers(5, 16)).tolist() for _ in range(2 * words)]
    train = Documents.from_lists(texts, random.integers(4, size=len(texts)))
    return replace(DATA, vocabulary=("word",) * words, train=train, timesteps=6, train_timesteps=4)


def eager_backward(model):
    def backward(batch, state):
        objective, token_loss, carried = model.loss_from(batch, state)
        objective.backward()
        return token_loss, carried

    return backward


def passes(model, backward, batches):
    """List each batch's loss and gradients, under noise that differs from batch to batch."""
    found, state = [], None
    for number, batch in enumerate(batches):
        with seeded(model.device, number):
            token_loss, carried = backward(batch, state)
        state = carried if model.reads_running_text else None
        gradients = {k: w.grad for k, w in model.named_parameters() if w.grad is not None}
        rows = {key: part._nnz() for key, part in gradients.items() if part.is_sparse}
        gradients = {key: part.to_dense().to("cpu", copy=True) for key, part in gradients.items()}
        found.append((token_loss.item(), gradients, rows))
        model.zero_grad()
    return found


def assert_same_passes(found, expected, tolerance):
    for (loss, gradients, rows), (true_loss, true, true_rows) in zip(found, expected, strict=True):
        assert np.isfinite(loss)
        assert loss == pytest.approx(true_loss, rel=tolerance / 10)
        assert (gradients.keys(), rows) == (true.keys(), true_rows)
        for key in true:
            assert (gradients[key] - true[key]).norm() <= tolerance * true[key].norm(), key


@pytest.fixture
def without_sampling(monkeypatch):
    """Each device, and each shape, would draw other noise."""
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)


@pytest.mark.parametrize("name", [*PAPER_MODELS, "transformer"])
@pytest.mark.usefixtures("without_sampling")
def test_a_step_at_full_size_agrees_with_the_cpu(name, device, full_size):
    """cuDNN has other kernels for a wide LSTM than for a narrow one."""
    scale, words = full_size
    data = random_titles(words)
    model = start(name, data, scale, mixed_precision=False).model
    twin = start(name, data, scale, device=device, mixed_precision=True).model
    found, expected = (
        passes(one, backward, islice(shuffled_batches(data.train, 640, 0, one.device), 2))
        for one, backward in (
            (twin, eager_backward(twin)),
            (model, eager_backward(model)),
        )
    )
    assert_same_passes(found, expected, 0.05)


@every_model
def test_scores_and_gradients_agree_with_the_cpu(name, device):
    model = scrambled(name, DATA).eval()
    twin = copy.deepcopy(model).to(device)
    on_card, on_cpu = score(twin, DATA.test), score(model, DATA.test)
    assert_close(on_card, on_cpu, rtol=5e-3, atol=0)
    for each in (model, twin):
        each.loss(next(shuffled_batches(DATA.train, 200, 0, each.device)))[0].backward()
    for found, expected in zip(twin.parameters(), model.parameters(), strict=True):
        if expected.grad is not None:
            assert_close(found.grad.cpu(), expected.grad, rtol=0.02, atol=1e-3)
    assert_close(twin.features(DATA.test).cpu(), model.features(DATA.test), rtol=0.02, atol=1e-3)


@every_model
def test_a_step_never_waits_for_the_device(name, device):
    training = start(name, DATA, device=device, mixed_precision=True, weight_dropout=0.2)
    training.learn(next(shuffled_batches(DATA.train, 200, 0, device)))
    torch.cuda.set_sync_debug_mode("error")
    try:
        training.learn(next(shuffled_batches(DATA.train, 200, 0, device)))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert training.step == 2


@pytest.mark.parametrize(
    ("adaptation", "conditioning"), [("lora", "drlm"), ("full", "forecast"), ("lora", "date")]
)
def test_a_pretrained_model_learns_scores_and_generates(
    adaptation, conditioning, device, tiny_model
):
    chosen = {"source": tiny_model, "adaptation": adaptation, "conditioning": conditioning}
    spec = Hurried().given(chosen)
    recipe = spec.recipe(replace(TINY, steps=4), DATA)
    training, on_cpu = (Training(spec, recipe, DATA, 0, each) for each in (device, CPU))
    untrained = mean_loss(on_cpu.model, DATA.valid)
    assert finish(training).valid_loss < untrained
    on_cpu.load_state_dict(training.state_dict())
    assert_close(
        score(training.model, DATA.test), score(on_cpu.model, DATA.test), rtol=5e-3, atol=0
    )
    [(_, log_probability)] = completed_texts(training.model, DATA, [2], [1])
    assert np.isfinite(log_probability)


def test_running_text_read_in_rows_has_nearly_its_exact_loss(device):
    text = conformance._random_data(running_text=True)
    model = finish(start("lstm", text, device=device)).model
    long = text.train.take(np.arange(2_500) % len(text.train))
    assert mean_loss_in_rows(model, long) == pytest.approx(mean_loss(model, long), rel=1e-3)
    assert len(long.tokens) > 3 * ROW_TOKENS


@every_model
def test_a_run_moves_between_devices_and_generates(name, device):
    first = start(name, DATA, mixed_precision=True)
    next(first.run())
    training = start(name, DATA, device=device, mixed_precision=True)
    training.load_state_dict(first.state_dict())
    assert finish(training).valid_loss == pytest.approx(finish(first).valid_loss, rel=0.05)
    on_cpu = start(name, DATA)
    on_cpu.load_state_dict(training.state_dict())
    assert mean_loss(on_cpu.model, DATA.valid) == pytest.approx(training.valid_loss, rel=5e-3)
    [found] = beam_search(training.model, [2], [1])
    assert np.isfinite(found.log_probability)


@pytest.mark.parametrize("name", ["lstm", "dwe", "drlm", "transformer"])
def test_mixed_precision_learns(name, device):
    data = planted_dataset()
    training = start(name, data, device=device, mixed_precision=True)
    untrained = mean_loss(training.model, data.valid)
    assert finish(training).valid_loss < untrained - 0.1


@pytest.mark.parametrize("name", ["lstm", "dwe", "drlm"])
@pytest.mark.parametrize("method", METHODS)
def test_updating_agrees_with_the_cpu(method, name, device):
    spec, model = MODELS[name], finish(start(name, DATA)).model
    twin = copy.deepcopy(model).to(device)
    choice = choose(method, spec, twin, DATA.without_test(), 0)
    found, expected = (follow(method, spec, one, DATA, choice, 0).scores for one in (twin, model))
    assert loss_per_token(found) == pytest.approx(loss_per_token(expected), rel=0.05)


@pytest.mark.parametrize("name", ["forecast", "dwe"])
@pytest.mark.parametrize("policy", POLICIES)
def test_a_policy_agrees_with_the_cpu_and_its_state_moves_there(policy, name, device):
    spec, model, kind = MODELS[name], start(name, DATA).model.eval(), POLICIES[policy]
    on_card, on_cpu, moved = (
        kind(spec, one, DATA, 0) for one in (copy.deepcopy(model).to(device), model, model)
    )
    for each in (on_card, on_cpu):
        each.learn(
            DATA.valid, DATA.train_timesteps, {"every": 1, "trained_epochs": 2, **kind.starts}
        )
    moved.load_state_dict(on_card.state_dict())
    found, expected, loaded = (mean_loss(one.model, DATA.test) for one in (on_card, on_cpu, moved))
    assert found == pytest.approx(expected, rel=0.05)
    assert found == pytest.approx(loaded, rel=5e-3)


@pytest.mark.parametrize("name", ["dt", "dwe"])
def test_skip_gram_vectors_and_word_trends_are_found(name, device):
    features = torch.cat(skip_gram_features(MODELS[name], DATA, TINY, 0, device, filtering=True))
    assert features.isfinite().all()
    assert features.std(0).min() > 0
    trends = word_trends(scrambled(name, DATA).to(device), DATA)
    assert 0 < min(trends["probability"]) < max(trends["probability"]) < 1


@pytest.mark.parametrize("name", ["lstm", "melis", "mos", "transformer"])
def test_running_text_is_learnt_updated_on_and_probed(name, device):
    text = conformance._random_data(running_text=True)
    model = finish(start(name, text, device=device)).model
    for method in ("cache", "dynamic"):
        choice = choose(method, MODELS[name], model, text, 0)
        losses = follow(method, MODELS[name], model, text, choice, 0).scores["loss"]
        assert losses[: len(text.valid)].sum() <= 1.001 * score(model, text.valid)["loss"].sum()
    assert np.isfinite(probe_context(model, text, 0)["loss"]).all()
