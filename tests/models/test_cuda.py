"""`make gpu-check` runs these on a real card. `test_pretend_cuda.py` runs them without one."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from models import conformance
from models.batching.batches import shuffled_batches
from models.registry import MODELS
from models.scoring import loss_per_token, mean_loss, score
from models.tasks.context_probe import probe_context
from models.tasks.generation import beam_search
from models.tasks.skipgram import skip_gram_features
from models.tasks.word_trends import word_trends
from models.updating import METHODS, choose, follow
from tests.models.building import TINY, finish, scrambled, start
from tests.planted import planted_dataset

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

DATA = planted_dataset((20,) * 5, train_timesteps=3)
every_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture
def device():
    return torch.device("cuda")


@every_model
def test_scores_and_gradients_agree_with_the_cpu(name, device):
    model = scrambled(name, DATA).eval()
    twin = copy.deepcopy(model).to(device)
    assert_close(score(twin, DATA.test), score(model, DATA.test), rtol=5e-3, atol=0)
    for each in (model, twin):
        each.loss(next(shuffled_batches(DATA.train, 200, 0, each.device)))[0].backward()
    for found, expected in zip(twin.parameters(), model.parameters(), strict=True):
        if expected.grad is not None:
            assert_close(found.grad.cpu(), expected.grad, rtol=0.02, atol=1e-3)
    assert_close(twin.features(DATA.test).cpu(), model.features(DATA.test), rtol=0.02, atol=1e-3)


@every_model
def test_a_step_never_waits_for_the_device(name, device):
    training = start(name, DATA, device=device, mixed_precision=True, weight_dropout=0.2)
    batches = shuffled_batches(DATA.train, 200, 0, device)
    training.learn(next(batches))
    torch.cuda.set_sync_debug_mode("error")
    try:
        training.learn(next(batches))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert training.step == 2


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


@pytest.mark.parametrize("name", ["lstm", "dwe", "drlm"])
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


@pytest.mark.parametrize("name", ["dt", "dwe"])
def test_skip_gram_vectors_and_word_trends_are_found(name, device):
    features = torch.cat(skip_gram_features(MODELS[name], DATA, TINY, 0, device, filtering=True))
    assert features.isfinite().all()
    assert features.std(0).min() > 0
    trends = word_trends(scrambled(name, DATA).to(device), DATA)
    assert 0 < min(trends["probability"]) < max(trends["probability"]) < 1


@pytest.mark.parametrize("name", ["lstm", "melis", "mos"])
def test_running_text_is_learnt_updated_on_and_probed(name, device):
    text = conformance._random_data(running_text=True)
    model = finish(start(name, text, device=device)).model
    for method in ("cache", "dynamic"):
        choice = choose(method, MODELS[name], model, text, 0)
        losses = follow(method, MODELS[name], model, text, choice, 0).scores["loss"]
        assert losses[: len(text.valid)].sum() <= 1.001 * score(model, text.valid)["loss"].sum()
    assert np.isfinite(probe_context(model, text, 0)["loss"]).all()
