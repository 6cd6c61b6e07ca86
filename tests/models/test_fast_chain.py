"""DRLM's fused draw of its states and their penalty, against autograd."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from models.hardware import seeded
from models.temporal.drlm import LatentChain
from models.temporal.gaussian import sample
from tests.models.building import CPU
from tests.models.test_fast_path import BATCH, DATA

RECIPE = {"latent_units": 3, "initial_variance": 0.5, "kl_weight": 40}
DRIFTS = {
    "none": lambda: None,
    "usual": lambda: nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 3)),
    "tanh": lambda: nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 3)),
    "no bias": lambda: nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 3, bias=False)),
}


class Stricter(LatentChain):
    def penalty(self, states):
        return 2 * super().penalty(states)


@pytest.mark.parametrize("timesteps", [1, 6])
@pytest.mark.parametrize("drift", DRIFTS)
@pytest.mark.parametrize("kind", [LatentChain, Stricter])
def test_states_penalty_and_gradients_match_autograd(kind, drift, timesteps):
    with seeded(CPU, 0):
        chain = kind(RECIPE, DATA, DRIFTS[drift]()).double()
        chain.mean.data, chain.log_variance.data = torch.randn(2, timesteps, 3).double()
        chain.prior_log_variance.data.normal_()
    with seeded(CPU, 1):
        fast = chain._draw()
    with seeded(CPU, 1):
        plain = (states := sample(chain.mean, chain.log_variance)), chain.penalty(states)
    found = [
        (states, penalty, torch.autograd.grad(states.sin().sum() + 3 * penalty, chain.parameters()))
        for states, penalty in (fast, plain)
    ]
    assert_close(*found, rtol=1e-10, atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_a_chain_that_has_diverged_gives_a_penalty_that_is_not_finite_without_warning():
    chain = LatentChain(RECIPE, DATA, DRIFTS["usual"]())
    chain.log_variance.data.fill_(1e3)
    penalty = chain(BATCH, torch.zeros(len(DATA.vocabulary), 1)).penalty
    penalty.backward()
    assert penalty.dtype == torch.float32
    assert not penalty.isfinite()
