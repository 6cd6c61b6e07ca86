"""The packed LSTM against `nn.LSTM` and against the fused kernel."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from models import conformance
from models.backbones import fused_lstm
from models.backbones.fused_lstm import Layer, packing_pays
from models.batching.batches import Batch, Epoch
from models.hardware import seeded
from models.registry import find_model
from tests.models.building import CPU
from tests.planted import planted_dataset

INPUTS, UNITS = 5, 7
TRAIN = planted_dataset((5,) * 4).train


def rectangle(rows, columns):
    return Batch.from_rows(np.zeros((rows, columns), int), np.zeros(rows, int), CPU)


DOCUMENTS = Epoch(TRAIN, np.arange(len(TRAIN)), 10_000, CPU)[0]
BATCHES = {"documents": DOCUMENTS, "window": rectangle(3, 6), "one word": rectangle(2, 1)}


@pytest.fixture
def choose(monkeypatch):
    return lambda packed: monkeypatch.setattr(fused_lstm, "packing_pays", lambda *_: packed)


def outcome(results, leaves):
    """The results, and the gradients of a random sum of them."""
    with seeded(CPU, 1):
        total = sum((part * torch.randn(part.shape)).sum() for part in results)
    return [*results, *torch.autograd.grad(total, leaves)]


def parts(batch, dtype=torch.float32):
    with seeded(CPU, 0):
        shapes = (len(batch), INPUTS), (batch.rows, UNITS), (batch.rows, UNITS)
        tensors = (torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes)
        return Layer(INPUTS, UNITS).to(dtype), *tensors


@pytest.mark.parametrize("batch", BATCHES.values(), ids=BATCHES)
def test_it_matches_torchs_lstm_on_each_document(batch, choose):
    choose(True)
    layer, inputs, *_ = parts(batch, torch.float64)
    plain = torch.nn.LSTM(INPUTS, UNITS).double()
    weights = {"weight_ih_l0": layer.input_weight, "weight_hh_l0": layer.hidden_weight}
    weights |= {"bias_ih_l0": layer.bias, "bias_hh_l0": torch.zeros_like(layer.bias)}
    documents = inputs.split(batch.owners.bincount().tolist())
    expected = torch.cat([torch.func.functional_call(plain, weights, d)[0] for d in documents])
    found, _ = layer(inputs, batch, layer.start(batch, inputs), 0)
    leaves = [inputs, *layer.parameters()]
    assert_close(outcome([found], leaves), outcome([expected], leaves), rtol=0, atol=1e-12)


@pytest.mark.parametrize("learnt_start", [False, True])
@pytest.mark.parametrize("batch", BATCHES.values(), ids=BATCHES)
def test_a_state_enters_and_leaves_as_on_the_grid(batch, learnt_start, choose):
    layer, inputs, *state = parts(batch)
    state = [(0 * part if learnt_start else part).detach() for part in state]
    leaves = [inputs, *layer.parameters(), *(p.requires_grad_() for p in state if learnt_start)]
    found = []
    for packed in (True, False):
        choose(packed)
        with seeded(CPU, 0):
            outputs, last = layer(inputs, batch, state, 0.5)
        found.append(outcome([outputs, *last], leaves))
    assert_close(*found)


def test_frozen_weights_and_a_second_backward_pass_leave_the_inputs_gradient_alone(choose):
    choose(True)
    layer, inputs, *state = parts(DOCUMENTS)
    expected = torch.autograd.grad(layer(inputs, DOCUMENTS, state, 0)[1][1].sum(), inputs)
    total = layer.requires_grad_(False)(inputs, DOCUMENTS, state, 0)[1][1].sum()
    assert expected[0].any()
    for _ in range(2):
        assert_close(torch.autograd.grad(total, inputs, retain_graph=True), expected)


def test_in_bfloat16_the_cell_still_adds_up_small_steps():
    """With 8 bits of precision, a cell would stop growing at 256 times its step."""
    batch, layer = rectangle(1, 600), Layer(1, 1)
    layer.hidden_weight.data.zero_()
    layer.bias.data = torch.tensor([20, 20, 2**-8, 0])
    inputs = torch.zeros(len(batch), 1, dtype=torch.bfloat16)
    outputs, (_, cell) = layer(inputs, batch, layer.start(batch, inputs), 0)
    assert outputs.dtype == torch.bfloat16
    assert_close(cell, torch.tensor([[600 * 2**-8]]), rtol=1e-3, atol=0)


def test_it_serves_bfloat16_and_wide_batches_of_documents_when_there_are_gradients():
    inputs = torch.zeros(1)
    assert packing_pays(inputs, DOCUMENTS, 400)
    assert not packing_pays(inputs, DOCUMENTS, 48)
    assert not packing_pays(inputs, rectangle(20, 35), 400)
    assert packing_pays(inputs.bfloat16(), rectangle(20, 35), 48)
    with torch.no_grad():
        assert not packing_pays(inputs, DOCUMENTS, 400)


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_drlm_conforms_when_packed(check, choose):
    choose(True)
    check(find_model("drlm"))
