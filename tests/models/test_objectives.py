"""Each model's defining formula, against torch.distributions and the full-batch value."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from corpora.dataset import Documents
from models.batching.batches import Epoch, scored_tokens
from models.hardware import seeded
from models.temporal import drlm, dwe, gaussian
from tests.models.building import CPU, assert_identical, scrambled, start
from tests.planted import planted_dataset

DATA = planted_dataset((30, 0, 25, 35, 10, 10), train_timesteps=4)
TOKENS = scored_tokens(DATA.train)


def epoch(documents, size=10**6, seed=0):
    return Epoch(documents, np.random.default_rng(seed).permutation(len(documents)), size, CPU)


def normal(mean, log_variance):
    return Normal(mean, (log_variance / 2).exp())


def diffused(previous, spread):
    """The product of two densities, by adding their natural parameters."""
    variance = 1 / (1 / (previous.variance + spread) + 1)
    return Normal(variance * previous.mean / (previous.variance + spread), variance.sqrt())


def dwe_posteriors(chain):
    shape = (len(chain.shared), chain.train_timesteps, -1)
    means = chain.shared[:, None] + chain.offsets.view(shape)
    pairs = zip(means.unbind(1), chain.log_variances.view(shape).unbind(1), strict=True)
    return [normal(*pair) for pair in pairs]


def dwe_kl_per_word(chain):
    posteriors = dwe_posteriors(chain)
    steps = zip([Normal(0.0, 1.0), *posteriors], posteriors, strict=False)
    return sum(kl_divergence(now, diffused(last, chain.diffusion)).sum(1) for last, now in steps)


def test_gaussian_kl_and_samples():
    with seeded(CPU, 0):
        parts = 2 * torch.randn(4, 50, dtype=torch.float64)
        drawn = gaussian.sample(torch.full((50_000,), 3.0), torch.tensor(4.0).log())
    expected = kl_divergence(normal(*parts[:2]), normal(*parts[2:]))
    assert_close(gaussian.kl_divergence(*parts), expected)
    assert (drawn.mean(), drawn.std()) == pytest.approx((3, 2), abs=0.03)


@pytest.mark.parametrize("name", ["drlm-id", "drlm"])
def test_the_latent_penalty_is_the_chains_kl_at_the_sample_that_the_text_sees(name):
    model = scrambled(name, DATA, kl_weight=7.0)
    chain, batch = model.conditioning, epoch(DATA.train)[0]
    with seeded(CPU, 0):
        _, context, penalty = chain(batch, model.embedding)
    with seeded(CPU, 0):
        states = normal(chain.mean, chain.log_variance).rsample()
    assert_close(context, states[batch.timesteps])
    before = torch.cat([chain.origin, states[:-1]])
    drift = chain.drift(before) if name == "drlm" else torch.zeros_like(before)
    prior = normal(before + drift, chain.prior_log_variance)
    kl = kl_divergence(normal(chain.mean, chain.log_variance), prior).sum()
    expected = 7 * kl / TOKENS + 1e-3 * (chain.mean**2).mean() + 1e-3 * (drift**2).mean()
    expected += 2 * ((drift[1:] - drift[:-1]) ** 2).mean()
    assert_close(penalty, expected)
    parameters = list(chain.parameters())
    found = torch.autograd.grad(penalty, parameters)
    assert_close(found, torch.autograd.grad(expected, parameters))


@pytest.mark.parametrize("name", ["drlm-id", "drlm"])
def test_minibatches_average_to_the_full_batch_elbo(name):
    model = scrambled(name, DATA)

    def objective(size):
        model.zero_grad()
        total = 0
        for batch in epoch(DATA.train, size):
            with seeded(CPU, 0):  # the same latent sample
                total += model.loss(batch)[0] * len(batch) / TOKENS
        total.backward()
        return total, [parameter.grad for parameter in model.parameters()]

    assert_close(objective(50), objective(TOKENS))


def test_the_future_rolls_the_last_mean_through_the_transition():
    model = scrambled("drlm", DATA)
    chain, path = model.conditioning, torch.tensor(model.trajectory(7)["mean"])
    assert_identical(path[:4], chain.mean.detach())
    assert_close(path[4:], path[3:-1] + chain.drift(path[3:-1]))
    features = model.features(Documents.from_lists([[2, 5, 9]], [6]))
    assert_close(features[0], torch.cat([model.embedding[[2, 5, 9]].mean(0), path[6]]))
    still = scrambled("drlm-id", DATA).trajectory(7)
    assert (still["mean"][4:] == still["mean"][3]).all()
    assert (np.diff(still["sd"][3:], axis=0) > 0).all()
    assert scrambled("lstm", DATA).trajectory(7) is None


def test_dt_equals_its_formula_and_holds_the_last_training_time():
    model = scrambled("dt", DATA)
    dt, batch = model.conditioning, epoch(DATA.train.followed_by(DATA.test))[0]
    codes = dt.time_code(batch.timesteps.clamp(max=3)[:, None] / 4)
    weight = dt.word_weight.view(len(dt.word_weight), model.recipe["units"], -1)
    matrices = torch.einsum("cur,nu->nrc", weight, model.embedding[batch.words]) + dt.word_bias.T
    expected = dt.output((matrices @ codes[:, :, None])[:, :, 0])
    assert_close(dt(batch, model.embedding).vectors, expected)


def test_dwe_on_the_full_batch_has_the_exact_kl_and_its_gradients():
    model = scrambled("dwe", DATA, kl_weight=1.0, tokens_per_step=TOKENS)
    chain, batch = model.conditioning, epoch(DATA.train)[0]
    penalty = chain(batch, model.embedding).penalty
    expected = dwe_kl_per_word(chain)[batch.words.unique()].sum() / TOKENS
    assert_close(penalty, expected)
    parameters = list(chain.parameters())
    found = [gradient.to_dense() for gradient in torch.autograd.grad(penalty, parameters)]
    assert_close(found, list(torch.autograd.grad(expected, parameters)))


def test_dwe_minibatches_estimate_the_whole_vocabularys_kl():
    model = scrambled("dwe", DATA, kl_weight=1.0, tokens_per_step=40)
    batches = [batch for seed in range(8) for batch in epoch(DATA.train, 40, seed)]
    with torch.no_grad():
        estimates = [model.conditioning(batch, model.embedding).penalty for batch in batches]
        whole = dwe_kl_per_word(model.conditioning)[2:].sum() / TOKENS
    assert np.mean([len(batch.words.unique()) for batch in batches]) < 20  # of 34 words
    assert np.mean(estimates) == pytest.approx(whole.item(), rel=0.03)


def test_dwe_draws_once_for_each_word_and_timestep_and_evaluates_at_the_mean():
    model = scrambled("dwe", DATA)
    chain, posteriors = model.conditioning, dwe_posteriors(model.conditioning)
    batch = epoch(Documents.from_lists([[7], [7], [7]], [0, 2, 2]))[0]
    with seeded(CPU, 0), torch.no_grad():
        draws = torch.stack([chain(batch, model.embedding).vectors for _ in range(300)])
    assert_identical(*draws[:, batch.timesteps == 2].unbind(1))
    for token, timestep in enumerate(batch.timesteps):
        scores = (draws[:, token] - posteriors[timestep].mean[7]) / posteriors[timestep].stddev[7]
        assert (scores.mean().item(), scores.std().item()) == pytest.approx((0, 1), abs=0.06)
    features = model.features(Documents.from_lists([[7], [7]], [2, 5]))
    assert_close(features, torch.stack([posteriors[2].mean[7], posteriors[3].mean[7]]))


def test_a_dwe_step_moves_only_the_rows_that_its_kl_terms_involve():
    training = start("dwe", DATA)
    training.learn(epoch(DATA.train)[0])
    tables = training.model.conditioning.offsets, training.model.conditioning.log_variances
    before = [table.clone() for table in tables]
    training.learn(epoch(Documents.from_lists([[3], [4]], [2, 3]))[0])
    for table, old in zip(tables, before, strict=True):
        moved = (table != old).any(1).view(-1, 4)
        # Timestep 2 answers for the empty timestep 1, whose prior comes from timestep 0.
        assert torch.nonzero(moved).tolist() == [[3, 0], [3, 1], [3, 2], [4, 2], [4, 3]]


def test_drlm_f_starts_at_its_prior_and_scales_the_kl_by_the_new_tokens(monkeypatch):
    monkeypatch.setattr(drlm, "sample", lambda mean, log_variance: mean + log_variance)
    model = scrambled("drlm", DATA, kl_weight=3.0)
    chain = model.conditioning
    posterior = chain.next_posterior(DATA.valid, 40)
    assert_close(posterior.gaussian[0], chain.transition(chain.mean[-1]))
    assert_close(posterior.gaussian[1], chain.prior_log_variance)
    prior = normal(chain.transition(chain.mean + chain.log_variance)[-1], chain.prior_log_variance)
    kl = kl_divergence(normal(*posterior.gaussian), prior).sum()
    penalty = posterior(epoch(DATA.valid, 40)[0], model.embedding).penalty
    assert_close(penalty, 3 * kl / scored_tokens(DATA.valid))


def test_dwe_f_starts_at_its_prior_and_scales_the_kl_by_the_new_tokens():
    model = scrambled("dwe", DATA, kl_weight=1.0)
    chain, batch = model.conditioning, epoch(DATA.valid)[0]
    prior = diffused(dwe_posteriors(chain)[-1], chain.diffusion)
    posterior = chain.next_posterior(DATA.valid, 10**6)
    assert isinstance(posterior, dwe.NextWords)
    assert_close([posterior.means, posterior.log_variances.exp()], [prior.mean, prior.variance])
    posterior.means.data += 0.3
    kl = kl_divergence(normal(posterior.means, posterior.log_variances), prior)
    expected = kl[batch.words.unique()].sum() / len(batch)
    assert_close(posterior(batch, model.embedding).penalty, expected)
