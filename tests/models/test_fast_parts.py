"""The adaptive softmax and averaged Adam, against torch's own."""

import numpy as np
import pytest
import torch

from models import conformance
from models.batching.batches import Batch
from models.hardware import seeded
from models.heads.adaptive import AdaptiveHead
from models.optimisers.adam import AveragedAdam
from models.optimisers.base import Group, RunLength
from models.recipe import Scale
from models.registry import find_model
from models.scoring import mean_loss
from models.training import Training
from tests.models.building import CPU, assert_identical, finish
from tests.planted import planted_dataset

WORDS, UNITS = 30, 5
RECIPE = {"units": UNITS, "mixed_precision": False}


def scrambled_head(shortlist):
    with seeded(CPU, 0):
        head = AdaptiveHead({**RECIPE, "shortlist": shortlist}, torch.arange(WORDS, 0, -1))
        head.band_vectors.data.normal_()
        return head, *(torch.randn(n, UNITS, requires_grad=True) for n in (40, WORDS))


def test_the_adaptive_softmax_is_torchs():
    head, hidden, embedding = scrambled_head(4)
    theirs = torch.nn.AdaptiveLogSoftmaxWithLoss(UNITS, WORDS, [4, 8, 16], 1.0, head_bias=True)
    theirs.head.weight.data = torch.cat([embedding[:4], head.band_vectors])
    theirs.head.bias.data = torch.cat([head.bias[:4], head.band_bias])
    for n, band in enumerate([slice(4, 8), slice(8, 16), slice(16, 30)]):
        theirs.tail[n] = torch.nn.Linear(UNITS, len(embedding[band]))
        theirs.tail[n].weight.data, theirs.tail[n].bias.data = embedding[band], head.bias[band]
    torch.testing.assert_close(head(hidden, embedding), theirs.log_prob(hidden))


@pytest.mark.parametrize("shortlist", [1, 4, 100])
@pytest.mark.parametrize("targets", [np.arange(40) % WORDS, np.zeros(40, int), np.full(40, 29)])
def test_its_short_cuts_give_the_whole_distributions_losses_and_gradients(shortlist, targets):
    head, hidden, embedding = scrambled_head(shortlist)
    batch = Batch.from_rows(targets[None], np.zeros(1, int), CPU)
    expected = -head(hidden, embedding).gather(1, batch.targets[:, None])[:, 0]
    torch.testing.assert_close(head.token_losses(hidden, embedding, batch.targets), expected)
    ours, plain = (
        torch.autograd.grad(loss, [hidden, embedding, *head.parameters()], materialize_grads=True)
        for loss in (head.mean_loss(hidden, embedding, batch), expected.mean())
    )
    torch.testing.assert_close(ours, plain)


def test_further_columns_move_words_as_a_flat_softmax_would_to_first_order():
    head = AdaptiveHead({**RECIPE, "shortlist": 4}, torch.arange(WORDS, 0, -1))
    shifts = 0.01 * torch.linspace(-1, 1, WORDS)[:, None]
    table = torch.cat([torch.zeros(WORDS, UNITS), shifts], dim=1)
    flat = (head.bias + shifts.T).log_softmax(1)
    torch.testing.assert_close(head(torch.ones(1, UNITS + 1), table), flat, atol=1e-5, rtol=0)


def test_averaged_adam_judges_a_moving_mean_of_adamw():
    ours, theirs = (torch.nn.Parameter(torch.arange(6.0).view(2, 3)) for _ in range(2))
    recipe = {"learning_rate": 0.1, "weight_decay": 0.3, "average_share": 0.25}
    optimiser = AveragedAdam(recipe, [Group([ours], decays=True)], RunLength(20, 10))
    adamw, mean = torch.optim.AdamW([theirs], 0.1, weight_decay=0.3), 0
    for done in range(20):
        ours.grad, theirs.grad = ours.detach().sin(), theirs.detach().sin()
        optimiser.step(done, 1.0)
        adamw.step()
        mean += (theirs.detach() - mean) * min(1, 4 / (done + 1))
    with optimiser.judged_weights():
        torch.testing.assert_close(ours.detach(), mean)
    torch.testing.assert_close(ours, theirs)


def test_a_run_ends_at_the_first_small_gain_and_resumes_as_ended():
    data, spec = planted_dataset(), find_model("lstm", {"optimiser": "averaged-adam"})
    recipe = spec.recipe(Scale(12, 1, 256, epochs=20), data)
    training = finish(Training(spec, recipe, data, 0, CPU))
    gains = -np.diff([check["valid_loss"] for check in training.curve])
    assert training.step < training.steps
    assert gains[-1] < 0.005 <= gains[:-1].min()
    assert mean_loss(training.model, data.valid) == training.valid_loss
    resumed = Training(spec, recipe, data, 0, CPU)
    resumed.load_state_dict(training.state_dict())
    assert not list(resumed.run())
    assert_identical(resumed.model.state_dict(), training.model.state_dict())


@pytest.mark.parametrize("check", conformance.CHECKS)
@pytest.mark.parametrize("name", ["lstm", "dwe", "forecast"])
def test_models_conform_with_both_parts(name, check):
    spec = find_model(name, {"head": "adaptive", "optimiser": "averaged-adam"})
    usual = spec.recipe
    spec.recipe = lambda *arguments: usual(*arguments) | {"shortlist": 4, "least_gain": 0.0}
    check(spec)
