"""The fast path against plain autograd."""

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from models import hardware, head
from models.backbones import dropout, packed_lstm, stack
from models.batching.batches import Epoch
from models.hardware import seeded
from models.optimisers.adam import Adam, scheduled
from models.optimisers.base import Group
from models.recipe import PUBLISHED_DROPOUTS
from models.registry import PAPER_MODELS
from tests.models.building import CPU, scrambled
from tests.planted import planted_dataset

DATA = planted_dataset((5,) * 4)
BATCH = Epoch(DATA.train, np.arange(len(DATA.train)), 10_000, CPU)[0]


def gradients(loss, model):
    found = torch.autograd.grad(loss, list(model.parameters()))
    return [gradient.to_dense() for gradient in found]


def textbook_loss(model, conditioned, masks):
    """One document and one position at a time."""
    word_mask, input_mask, first_weights, layer_mask, second_weights, output_mask = masks
    total = 0
    for document in range(BATCH.documents):
        places = torch.nonzero(BATCH.owners == document)[:, 0]
        values = conditioned.vectors[places] * word_mask[BATCH.words[places]] * input_mask[document]
        if conditioned.context is not None:
            values = torch.cat([values, conditioned.context[places]], dim=1)
        stages = (first_weights, layer_mask), (second_weights, output_mask)
        for layer, (weight_mask, mask_after) in zip(model.backbone.layers, stages, strict=True):
            hidden = cell = torch.zeros(model.recipe["units"])
            outputs = []
            for value in values:
                recurrent = (layer.hidden_weight * weight_mask) @ hidden
                i, f, candidate, o = (layer.input_weight @ value + recurrent + layer.bias).chunk(4)
                cell = f.sigmoid() * cell + i.sigmoid() * candidate.tanh()
                hidden = o.sigmoid() * cell.tanh()
                outputs.append(hidden)
            values = torch.stack(outputs) * mask_after[document]
        logits = values @ model.embedding.T + model.head.bias
        total += functional.cross_entropy(logits, BATCH.targets[places], reduction="sum")
    return total / len(BATCH) + (0 if conditioned.penalty is None else conditioned.penalty)


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_loss_and_gradients_match_the_textbook_under_every_dropout(name, monkeypatch):
    masks, draw = [], dropout.dropout_mask
    monkeypatch.setattr(dropout, "dropout_mask", lambda *a: masks.append(draw(*a)) or masks[-1])
    model = scrambled(name, DATA, **PUBLISHED_DROPOUTS)
    assert BATCH.rows < BATCH.documents
    with seeded(CPU, 0):
        fast = model.loss(BATCH)[0]
    with seeded(CPU, 0):
        plain = textbook_loss(model, model.conditioning(BATCH, model.embedding), masks)
    assert_close(fast, plain)
    assert_close(gradients(fast, model), gradients(plain, model), rtol=1e-4, atol=1e-6)


def test_evaluation_uses_no_dropout():
    model = scrambled("lstm", DATA, **PUBLISHED_DROPOUTS)
    ones = torch.ones(len(DATA.vocabulary), 1)
    masks = ones, ones, 1, ones, 1, ones
    plain = textbook_loss(model, model.conditioning(BATCH, model.embedding), masks)
    assert_close(model.token_losses(BATCH).mean(), plain)
    assert model.training


def test_a_document_leaves_no_trace_in_the_next_of_its_row():
    model = scrambled("lstm", DATA)
    inputs = (30 * torch.randn(len(BATCH), model.recipe["units"])).requires_grad_()
    outputs, _ = model.backbone(inputs, BATCH)
    last = BATCH.owners == BATCH.owners[BATCH.cells.argmax()]
    outputs[last].sum().backward()
    assert inputs.grad[last].any()
    assert not inputs.grad[~last].any()


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("shift", [0, 2000, -2000])
@pytest.mark.parametrize("loss", [head.SoftmaxLoss.apply, head.softmax_loss])
def test_the_softmax_loss_matches_cross_entropy_in_chunks(loss, shift, frozen, monkeypatch):
    monkeypatch.setattr(head, "LOGITS_AT_ONCE", 1)
    with seeded(CPU, 0):
        inputs = [torch.randn(shape).double() for shape in [(150, 6), (9, 6), (9,)]]
        targets = torch.randint(9, (150,))
    inputs[2] += shift
    wanted = [tensor.requires_grad_() for tensor in inputs[: 1 if frozen else 3]]
    fast = loss(*inputs, targets, torch.float64)
    plain = functional.cross_entropy(functional.linear(*inputs), targets)
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(3 * fast, wanted), torch.autograd.grad(3 * plain, wanted))


def test_bfloat16_stays_close_to_float32_and_keeps_float32_gradients(monkeypatch):
    model, results = scrambled("drlm", DATA, mixed_precision=True), []
    for precision in (torch.float32, torch.bfloat16):
        for module in (stack, head):
            monkeypatch.setattr(module, "fast_precision", lambda _, chosen=precision: chosen)
        with seeded(CPU, 0):
            loss = model.loss(BATCH)[0]
        results.append((loss, torch.cat([g.flatten() for g in gradients(loss, model)])))
    (loss, exact), (mixed_loss, mixed) = results
    assert_close(mixed_loss, loss, rtol=0.01, atol=0)
    assert mixed.dtype == torch.float32
    assert 0 < (mixed - exact).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize("documents", [1, 7, len(DATA.train)])
def test_in_bfloat16_spare_rows_round_each_multiply_and_change_no_gradient(documents, monkeypatch):
    batch = Epoch(DATA.train, np.arange(documents), 10_000, CPU)[0]
    model = scrambled("drlm", DATA, mixed_precision=True)
    for module in (stack, head):
        monkeypatch.setattr(module, "fast_precision", lambda _: torch.bfloat16)

    def outcome():
        with seeded(CPU, 0), torch.profiler.profile(record_shapes=True) as profile:
            found = [loss := model.loss(batch)[0], *gradients(loss, model)]
        multiplies = (e for e in profile.events() if e.name in ("aten::mm", "aten::addmm"))
        return found, {size for e in multiplies for shape in e.input_shapes for size in shape}

    padded, padded_sizes = outcome()
    for module in (packed_lstm, head):
        monkeypatch.setattr(module, "kernel_rows", lambda rows, _: rows)
    exact, exact_sizes = outcome()
    assert len(batch) in exact_sizes - padded_sizes
    for found, expected in zip(padded, exact, strict=True):
        assert (found - expected).norm() <= 0.005 * expected.norm()


@pytest.mark.parametrize(
    ("features", "precision"),
    [
        ({"avx2": True, "avx512_bf16": False, "amx_bf16": False}, torch.float32),
        ({"avx512_bf16": True}, torch.bfloat16),
        ({"amx_bf16": True}, torch.bfloat16),
    ],
)
def test_precision_follows_the_hardware(features, precision, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert hardware.fast_precision(CPU) == precision


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9])
def test_a_mask_drops_its_share_in_every_column_and_keeps_the_mean(rate):
    with seeded(CPU, 0):
        mask = dropout.dropout_mask(40_001, 4, rate, torch.zeros(1))
    assert_close((mask == 0).float().mean(0), torch.full((4,), rate), rtol=0, atol=0.01)
    assert mask.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-3)


def test_adam_matches_torch_for_dense_and_sparse_gradients():
    with seeded(CPU, 0):
        ours = [torch.randn(6, 3, requires_grad=True) for _ in range(3)]
    theirs = [tensor.detach().clone().requires_grad_() for tensor in ours]
    adam = Adam([Group(ours[:1], decays=True), Group(ours[1:], rate=0.5)], weight_decay=0.3)
    references = [
        torch.optim.Adam(theirs[:1], 0.1, weight_decay=0.3),
        torch.optim.Adam(theirs[1:2], 0.05),
        torch.optim.SparseAdam(theirs[2:], 0.05),
    ]
    for rows in ([0, 2], [4, 2, 1], [0]):
        for first, second, table in (ours, theirs):
            looked_up = functional.embedding(torch.tensor(rows), table, sparse=True)
            (first.sin().sum() + second.cos().sum() + looked_up.exp().sum()).backward()
        adam.step(0.1)
        for reference in references:
            reference.step()
            reference.zero_grad()
    assert_close(ours, theirs)


def test_the_rate_is_constant_and_then_falls_linearly():
    assert [scheduled(4, step, 6, 2 / 3) for step in range(6)] == [4, 4, 4, 3, 2, 1]
    assert [scheduled(4, step, 3, 0) for step in range(3)] == [4, 4, 4]
