"""Forecast and its rivals: LSTM-Recent, LSTM-Time and DRLM-Norm."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from corpora.errors import InputError
from models.batching.batches import batch_count, ordered_batches, shuffled_batches
from models.recipe import Scale
from models.registry import find_model
from models.scoring import mean_loss
from models.temporal.drlm import NORM_SIZE
from tests.models.building import CPU, assert_identical, finish, scrambled, start
from tests.planted import planted_dataset

DATA = planted_dataset((40,) * 8)
SMALL = Scale(units=12, layers=1, tokens_per_step=256, epochs=6)


def batch_at(timestep):
    documents = DATA.train.take(range(5))
    return next(ordered_batches(replace(documents, timesteps=np.full(5, timestep)), CPU))


@pytest.mark.parametrize(("drift", "least", "most"), [(True, 0.05, 1), (False, -0.02, 0.02)])
@pytest.mark.slow
def test_they_gain_on_planted_drift_and_not_without_it(drift, least, most):
    data = planted_dataset((150,) * 8, drift)
    lstm, *others = (
        mean_loss(finish(start(name, data, SMALL)).model, data.test)
        for name in ("lstm", "forecast", "lstm-recent", "lstm-time", "drlm-norm")
    )
    assert all(least < lstm - loss < most for loss in others), (lstm, others)


@pytest.mark.parametrize("name", ["forecast", "lstm-time"])
def test_the_future_is_held_at_the_last_training_timestep(name):
    model, last = scrambled(name, DATA), DATA.train_timesteps - 1
    earlier, latest, future = (model.token_losses(batch_at(t)) for t in (last - 1, last, last + 50))
    assert_identical(latest, future)
    assert not torch.allclose(earlier, latest)


def test_forecast_is_the_lstm_with_a_bias_that_depends_on_time():
    model, lstm = scrambled("forecast", DATA), scrambled("lstm", DATA)
    lstm.load_state_dict(model.state_dict(), strict=False)
    fading = np.exp(-(5 - np.arange(6))[:, None] / (6 * np.array([0.08, 0.25, 0.8])))
    terms = torch.tensor(fading[2] - fading.mean(0), dtype=torch.float32)  # timesteps are equal
    logits = lstm.log_probabilities(batch_at(2)) + model.conditioning.drifts @ terms
    torch.testing.assert_close(model.log_probabilities(batch_at(2)), logits.log_softmax(1))


def test_forecasts_penalty_is_a_gaussian_prior_per_training_token():
    model = scrambled("forecast", DATA, drift_sd=0.5)
    targets = np.delete(DATA.train.tokens, DATA.train.offsets[:-1])
    counts = torch.tensor(np.bincount(targets, minlength=len(DATA.vocabulary)))
    prior = torch.distributions.Normal(0, 0.5 * (50 / (counts[:, None] + 1)) ** 0.2)
    drifts = model.conditioning.drifts
    expected = (prior.log_prob(0 * drifts) - prior.log_prob(drifts)).sum() / len(targets)
    objective, token_loss = model.loss(batch_at(0))
    torch.testing.assert_close(objective - token_loss, expected)


@pytest.mark.parametrize("head", ["untied", "mos"])
def test_forecast_refuses_a_head_that_cannot_take_its_bias(head):
    spec = find_model("forecast", {"head": head})
    with pytest.raises(InputError, match="Forecast extends"):
        spec.check(spec.recipe(SMALL, DATA))


def test_a_timesteps_share_of_training_halves_with_each_half_life():
    weights = find_model("lstm-recent").document_weights({"half_life": 2}, DATA)
    batches = shuffled_batches(DATA.train, 96, 0, CPU, weights=weights)
    seen = Counter()
    for batch in islice(batches, 40 * batch_count(DATA.train, 96)):
        seen.update(
            batch.host_timesteps[np.unique(batch.host_owners, return_index=True)[1]].tolist()
        )
    shares = 0.5 ** (np.arange(5, -1, -1) / 2)
    expected = 40 * len(DATA.train) * shares / shares.sum()
    np.testing.assert_allclose([seen[t] for t in range(6)], expected, rtol=0.06)


def test_the_state_sets_the_scale_and_shift_of_a_layer_norm():
    model, batch = scrambled("drlm-norm", DATA).eval(), batch_at(3)
    norm = model.conditioning
    scale, shift = (0.3 * norm.affine.weight @ norm.chain.mean[3]).chunk(2)
    expected = torch.layer_norm(model.embedding[batch.words], [12], NORM_SIZE * (1 + scale), shift)
    torch.testing.assert_close(norm(batch, model.embedding).vectors, expected)
