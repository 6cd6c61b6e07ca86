"""The packed Transformer equals a padded one, keeps to its span, and takes every conditioning."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from models import conformance
from models.backbones.transformer import Transformer
from models.batching.batches import Epoch
from models.optimisers.base import Group, Optimiser, RunLength
from models.registry import find_model
from models.toolbox.composition import CONDITIONINGS
from study.bench.padded import PaddedTransformer
from study.bench.plain import padded
from tests.models.building import CPU, scrambled
from tests.planted import planted_dataset

DATA = planted_dataset((10,) * 5, train_timesteps=3)


def test_the_loss_and_gradients_equal_a_padded_transformers():
    model, documents = scrambled("transformer", DATA), DATA.train
    [batch] = Epoch(documents, np.arange(len(documents)), 10**6, CPU)
    assert batch.rows < batch.documents  # so documents share rows
    words, targets, _ = padded(documents, CPU)
    logits = PaddedTransformer(model)(words.T).flatten(0, 1)
    losses = model.loss(batch)[0], torch.nn.functional.cross_entropy(logits, targets.T.flatten())
    assert_close(*losses)
    assert_close(*(torch.autograd.grad(loss, list(model.parameters())) for loss in losses))


@pytest.mark.parametrize("at_once", [4, 256])
def test_a_prediction_reaches_back_its_span_in_each_layer_wherever_the_text_is_cut(
    at_once, monkeypatch
):
    monkeypatch.setattr("models.backbones.transformer.QUERIES_AT_ONCE", at_once)
    model, words = scrambled("transformer", DATA, span=4), torch.arange(2, 22)[None]
    whole, state = model.next_words(words, [0])[0], None
    for part in words.split([1, 9, 2, 8], dim=1):
        following, state = model.next_words(part, [0], state)
    assert_close(following, whole)
    assert state[1].shape[2] == 3
    # Two layers that each see three tokens back see seven in all.
    assert_close(model.next_words(words[:, -7:], [0])[0], whole)
    assert not torch.allclose(model.next_words(words[:, -6:], [0])[0], whole, atol=1e-4)
    zeros = tuple(map(torch.zeros_like, state))
    assert_close(
        model.next_words(words[:, :2], [0], zeros)[0], model.next_words(words[:, :2], [0])[0]
    )


@pytest.mark.parametrize("conditioning", [name for name in CONDITIONINGS if name != "none"])
def test_every_conditioning_works_by_configuration(conditioning):
    spec = find_model("transformer", {"conditioning": conditioning})
    assert spec.needs_dates
    conformance.is_causal(spec)
    conformance.carries_its_state(spec)


def test_small_word_vectors_count_as_much_beside_a_context_as_large_ones():
    """Otherwise DRLM's state drowns the words, and the model learns only their frequencies."""
    recipe = scrambled("transformer", DATA).recipe
    [batch] = Epoch(DATA.train, np.arange(len(DATA.train)), 10**6, CPU)
    backbone = Transformer(recipe, recipe["units"] + 3, len(DATA.vocabulary)).eval()
    vectors, context = torch.randn(len(batch), recipe["units"]), torch.randn(len(batch), 3)

    def outputs(vector_scale, context_scale):
        return backbone(torch.cat([vectors * vector_scale, context * context_scale], 1), batch)[0]

    assert_close(outputs(0.05, 1), outputs(1, 1), rtol=0, atol=0.01)
    assert not torch.allclose(outputs(1, 0.05), outputs(1, 1), atol=0.01)


def test_the_rate_warms_up():
    weight = torch.zeros(1, requires_grad=True)
    recipe = {"learning_rate": 1.0, "weight_decay": 0, "warm_up_share": 0.4}
    optimiser, moves = Optimiser(recipe, [Group([weight])], RunLength(10, 10)), []
    for step in range(5):
        weight.data.zero_()
        weight.grad = -torch.ones(1)
        optimiser.step(step, 1.0)
        moves.append(weight.item())
    assert moves == [0.25, 0.5, 0.75, 1, 1]
