"""Each system's defining formula, computed again one document and one position at a time."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from corpora.dataset import Documents
from models import cells, conformance
from models.batching.batches import Epoch
from models.heads import mixture
from models.recipe import Scale
from models.registry import find_model
from tests.models.building import CPU, scrambled

DATA = conformance._random_data()
TEXTS = [[2, 3], [4, 5, 6, 7, 8, 9, 10, 2], [11], [3, 3, 4, 9, 5]]
BATCH = Epoch(Documents.from_lists(TEXTS, [0] * 4), np.arange(4), 100, CPU)[0]


def built(name, **settings):
    """In double precision, with only the regularisation that is asked for."""
    quiet = conformance._regularised(find_model(name).recipe(Scale(12, 2, 96, 2), DATA), 0.0)
    return scrambled(name, DATA, **{**quiet, "layers": 1, **settings}).double()


def lstm_step(layer, x, h, c, capped=False, x_masks=(1,) * 4, h_masks=(1,) * 4):
    i, f, g, o = (
        w @ (x * x_mask) + u @ (h * h_mask) + b
        for w, u, b, x_mask, h_mask in zip(
            layer.input_weight.chunk(4),
            layer.hidden_weight.chunk(4),
            layer.bias.chunk(4),
            x_masks,
            h_masks,
            strict=True,
        )
    )
    i, f = i.sigmoid(), f.sigmoid()
    c = f * c + (torch.minimum(1 - f, i) if capped else i) * g.tanh()
    return o.sigmoid() * c.tanh(), c


def lstm(layer, inputs, **options):
    h = c = torch.zeros(layer.units).double()
    outputs = []
    for x in inputs:
        h, c = lstm_step(layer, x, h, c, **options)
        outputs.append(h)
    return outputs


def attend(scores, values):
    return torch.stack(scores).flatten().softmax(0) @ torch.stack(values)


def assert_outputs(model, formula):
    """`formula` maps a document's number, words and vectors to its outputs. Gradients too."""
    found = model(BATCH)[0]
    rows = [formula(n, text, model.embedding[text]) for n, text in enumerate(TEXTS)]
    expected = torch.stack([output for row in rows for output in row])
    assert_close(found, expected)
    parameters = [model.embedding, *model.backbone.parameters()]
    assert_close(*(torch.autograd.grad(one.sin().sum(), parameters) for one in (found, expected)))


def recorded_masks(monkeypatch, *modules):
    masks, draw = [], cells.dropout_mask

    def record(*arguments):
        masks.append(draw(*arguments))
        return masks[-1]

    for module in modules:
        monkeypatch.setattr(f"models.{module}.dropout_mask", record)
    return masks


@pytest.mark.parametrize("name", ["zaremba-medium", "zaremba-large"])
def test_zaremba_drops_afresh_outside_the_recurrence_and_is_untied(name, monkeypatch):
    masks = recorded_masks(monkeypatch, "backbones.dropout")
    model = built(name, layers=2, input_dropout=0.5, layer_dropout=0.5, output_dropout=0.5)
    loss, _ = model.loss(BATCH)
    first, between, last = (mask.split(list(map(len, TEXTS))) for mask in masks)
    lower, upper = model.backbone.layers
    outputs = []
    for n, text in enumerate(TEXTS):
        below = torch.stack(lstm(lower, model.embedding[text] * first[n]))
        outputs.append(torch.stack(lstm(upper, below * between[n])) * last[n])
    logits = torch.cat(outputs) @ model.head.weight.T + model.head.bias
    assert_close(loss, cross_entropy(logits, BATCH.targets))
    assert_close(model.head(torch.cat(outputs), model.embedding), logits.log_softmax(1))


def test_variational_dropout_locks_one_mask_for_each_gate(monkeypatch):
    masks = recorded_masks(monkeypatch, "backbones.dropout", "cells")
    model = built("variational", gate_dropout=0.5, state_dropout=0.3)

    def formula(n, words, vectors):
        *on_input, on_state = (mask[n] for mask in masks)
        return lstm(model.backbone.layers[0], vectors, x_masks=on_input, h_masks=on_state.chunk(4))

    assert_outputs(model, formula)


def test_melis_caps_the_input_gate_sums_its_layers_and_projects(monkeypatch):
    masks = recorded_masks(monkeypatch, "cells")
    model = built("melis", layers=2, state_dropout=0.4, embedding_ratio=0.5)
    lower, upper = model.backbone.layers

    def formula(n, words, vectors):
        below = lstm(lower, vectors, capped=True, h_masks=[masks[0][n]] * 4)
        above = lstm(upper, below, capped=True, h_masks=[masks[1][n]] * 4)
        return (torch.stack(below) + torch.stack(above)) @ model.backbone.projection.weight.T

    assert_outputs(model, formula)


def test_awd_lstm_penalises_dropped_activations_and_undropped_changes(monkeypatch):
    masks = recorded_masks(monkeypatch, "backbones.dropout")
    penalties = {"activation_penalty": 2.0, "change_penalty": 3.0}
    model = built("awd-lstm", layers=3, hidden_ratio=1.5, output_dropout=0.4, **penalties)
    objective, token_loss = model.loss(BATCH)
    assert [layer.units for layer in model.backbone.layers] == [18, 18, 12]
    raw = []
    for text in TEXTS:
        values = model.embedding[text]
        for layer in model.backbone.layers:
            values = torch.stack(lstm(layer, values))
        raw.append(values)
    dropped = torch.cat([values * mask for values, mask in zip(raw, masks[0], strict=True)])
    changes = torch.cat([values[1:] - values[:-1] for values in raw])
    expected = cross_entropy(dropped @ model.embedding.T + model.head.bias, BATCH.targets)
    assert_close(token_loss, expected)
    assert_close(objective, expected + 2 * (dropped**2).mean() + 3 * (changes**2).mean())


def test_the_mixture_mixes_probabilities(monkeypatch):
    monkeypatch.setattr(mixture, "_tokens_at_once", lambda *_: 5)
    masks = recorded_masks(monkeypatch, "backbones.dropout")
    model = built("mos", components=3, output_ratio=1.5, mixture_dropout=0.3)
    head, loss = model.head, model.loss(BATCH)[0]
    hidden = model(BATCH)[0]

    def mixed(mask):
        priors = (hidden @ head.prior.weight.T).softmax(1)
        latents = (head.latent(hidden).tanh() * mask).chunk(3, dim=1)
        each = [(latent @ model.embedding.T + head.bias).softmax(1) for latent in latents]
        return sum(priors[:, [m]] * each[m] for m in range(3)).log()

    expected = -mixed(masks[0][BATCH.owners])[range(len(BATCH)), BATCH.targets].mean()
    assert_close(loss, expected)
    parameters = list(model.parameters())
    assert_close(*(torch.autograd.grad(one, parameters) for one in (loss, expected)))
    assert_close(model.log_probabilities(BATCH), mixed(1))


def test_only_the_mixture_escapes_the_softmax_bottleneck():
    hidden = torch.randn(40, 3, generator=torch.Generator().manual_seed(0)).double()
    tied, mixture = built("awd-lstm", units=3), built("mos", units=3)
    ranks = [torch.linalg.matrix_rank(m.head(3 * hidden, m.embedding)) for m in (tied, mixture)]
    assert ranks[0] == 3 + 2 < ranks[1]


@pytest.mark.parametrize("lag", [1, 3])
def test_rit_feeds_an_earlier_output_back_in_the_top_layer(lag):
    model = built("rit", layers=2, residual_weight=0.6, residual_lag=lag)
    lower, top = model.backbone.layers

    def formula(n, words, vectors):
        c = torch.zeros(12).double()
        outputs = [c] * lag
        for x in lstm(lower, vectors):
            h, c = lstm_step(top, x, outputs[-1], c)
            outputs.append(h + 0.6 * outputs[-lag])
        return outputs[lag:]

    assert_outputs(model, formula)


def test_rit_without_its_residual_is_awd_lstm():
    rit, awd = built("rit", layers=3, residual_weight=0.0), built("awd-lstm", layers=3)
    assert_close(rit.log_probabilities(BATCH), awd.log_probabilities(BATCH))


def test_rmn_attends_to_recent_words_and_gates_them_in():
    model = built("rmn", memory=3)
    block = model.backbone

    def formula(n, words, vectors):
        for k, h in enumerate(lstm(block.stack.layers[0], vectors)):
            ages = range(min(3, k + 1))
            s = attend(
                [(block.keys[words[k - age]] + block.key_places[age]) @ h for age in ages],
                [block.values[words[k - age]] + block.value_places[age] for age in ages],
            )
            z, r = block.gates(torch.cat([s, h])).sigmoid().chunk(2)
            yield (1 - z) * h + z * block.candidate(torch.cat([s, r * h])).tanh()

    assert_outputs(model, formula)


def test_lstmn_steps_from_an_attended_state():
    model = built("lstmn", memory=4)
    layer = model.backbone.layers[0]

    def formula(n, words, vectors):
        summary = torch.zeros(layer.units).double()
        hs, cs = [summary], [summary]
        for x in vectors:
            query = layer.input_query(x) + layer.summary_query(summary)
            scores = [layer.score((layer.key(h) + query).tanh()) for h in hs[-4:]]
            summary = attend(scores, hs[-4:])
            h, c = lstm_step(layer, x, summary, attend(scores, cs[-4:]))
            hs, cs = [*hs, h], [*cs, c]
        return hs[1:]

    assert_outputs(model, formula)


@pytest.mark.parametrize("order", [2, 4])
def test_the_ngram_rnn_joins_one_part_of_each_recent_output(order):
    model = built("ngram-rnn", order=order)
    block = model.backbone

    def formula(n, words, vectors):
        hs = [h.chunk(order - 1) for h in lstm(block.stack.layers[0], vectors)]
        for k in range(len(hs)):
            parts = [hs[k - j][j] if j <= k else torch.zeros(12) for j in range(order - 1)]
            yield (block.join.weight @ torch.cat(parts)).tanh()

    assert_outputs(model, formula)


@pytest.mark.parametrize("combined", [False, True])
def test_the_attentive_model_reads_a_zero_vector_and_earlier_outputs(combined):
    model = built("attentive", memory=3, combined_score=combined)
    block = model.backbone

    def formula(n, words, vectors):
        hs = lstm(block.stack.layers[0], vectors)
        for k, h in enumerate(hs):
            memory = [torch.zeros_like(h), *hs[max(0, k - 3) : k]]
            query = block.query(h) if combined else 0
            scores = [block.score((block.key(one) + query).tanh()) for one in memory]
            yield block.join(torch.cat([h, attend(scores, memory)]))

    assert_outputs(model, formula)


PAPER = Scale(units=400, layers=2, tokens_per_step=640, steps=47_500)
PTB_SIZED = replace(conformance._random_data(running_text=True), vocabulary=("w",) * 10_000)


@pytest.mark.parametrize(
    ("name", "millions", "digits"),
    [
        ("zaremba-medium", 20, 0),
        ("zaremba-large", 66, 0),
        ("variational", 51, 0),
        ("melis", 24, 0),
        ("awd-lstm", 24.2, 1),
        ("rit", 24.2, 1),
        ("mos", 21.5, 1),  # the paper rounds this up to 22
        ("attentive", 14.5, 1),
    ],
)
def test_the_paper_budget_gives_the_published_size(name, millions, digits):
    spec = find_model(name)
    with torch.device("meta"):
        model = spec.build(spec.recipe(PAPER, PTB_SIZED), PTB_SIZED)
    assert round(model.parameter_count / 1e6, digits) == millions


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("zaremba-medium", {"learning_rate": 35, "clip": 5 / 35, "output_dropout": 0.5}),
        ("zaremba-large", {"initial_range": 0.04, "input_dropout": 0.65, "weight_dropout": 0}),
        ("melis", {"learning_rate": 0.00396, "state_dropout": 0.64, "layers": 4}),
        ("awd-lstm", {"learning_rate": 30, "clip": 0.25, "weight_decay": 1.2e-6, "window": 70}),
        ("mos", {"components": 15, "layer_dropout": 0.225, "activation_penalty": 2}),
        ("rmn", {"units": 128, "layers": 1, "memory": 15, "output_dropout": 0}),
        ("lstmn", {"units": 150, "output_ratio": 2, "stall_factor": 0.85, "decay_share": 0}),
    ],
)
def test_the_paper_budget_gives_the_published_settings(name, values):
    recipe = find_model(name).recipe(PAPER, PTB_SIZED)
    assert {key: recipe[key] for key in values} == values


def test_weights_start_in_the_published_range_but_for_the_forget_bias():
    spec = find_model("attentive")
    model = spec.build(spec.recipe(PAPER, DATA) | {"units": 8}, DATA)
    layer = model.backbone.stack.layers[0]
    assert layer.bias[8:16].tolist() == [1] * 8
    for weight in (model.embedding, layer.hidden_weight, model.backbone.join.weight):
        assert 0.04 < weight.abs().max() <= 0.05
