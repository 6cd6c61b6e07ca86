"""Running text, and the optimisers' schedules."""

from itertools import islice

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from corpora.dataset import END, Documents
from models import conformance, scoring
from models.batching.running_text import Windows, segments
from models.optimisers.adam import RMSProp
from models.optimisers.base import Group, RunLength
from models.optimisers.sgd import SGD, AveragedSGD
from models.recipe import Scale
from models.registry import find_model
from models.toolbox.published import SYSTEMS
from tests.models.building import CPU, assert_identical, finish, scrambled, start

DATA = conformance._random_data(running_text=True)


def counting(tokens):
    return Documents.from_lists([list(range(2, tokens + 1))], [0])


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize(("tokens", "size", "window"), [(1003, 60, 10), (7, 3, 1), (5, 64, 35)])
def test_an_epoch_of_windows_continues_each_row(tokens, size, window, varies):
    text = counting(tokens)
    windows = Windows(text, {"tokens_per_step": size, "window": window, "variable_windows": varies})
    epoch = list(islice(windows.batches(0, CPU), -(-tokens // size)))
    words, targets = (
        np.hstack([batch.host[field].reshape(batch.rows, -1) for batch in epoch]).ravel()
        for field in (0, 1)
    )
    assert tokens - len(targets) < epoch[0].rows
    assert targets.tolist() == text.tokens[: len(targets)].tolist()
    assert words.tolist() == [END, *targets[:-1]]


def test_variable_windows_follow_awd_lstm_and_weigh_the_rate_by_length():
    recipe = {"tokens_per_step": 70, "window": 70, "variable_windows": True}
    windows = Windows(counting(140_000), recipe)
    batches = list(islice(windows.batches(0, CPU), 2000))
    lengths = np.array([batch.columns for batch in batches])
    short = lengths < 53
    assert short.mean() == pytest.approx(0.05, abs=0.015)
    assert lengths[short].mean() / lengths[~short].mean() == pytest.approx(0.5, abs=0.03)
    assert lengths[~short].std() == pytest.approx(5, abs=0.4)
    assert_close(np.array([windows.weight(batch) for batch in batches]), lengths / 70)


@pytest.mark.parametrize("reset", [0.0, 1.0])
def test_training_carries_a_detached_state_within_an_epoch_only(reset, monkeypatch):
    training = start("melis", DATA, Scale(8, 1, 64, epochs=2), window=16, state_reset=reset)
    given, returned, loss_from = [], [], training.model.loss_from

    def watched(batch, state):
        result = loss_from(batch, state)
        given.append(state)
        returned.append(result[2])
        return result

    monkeypatch.setattr(training.model, "loss_from", watched)
    finish(training)
    assert [n for n, state in enumerate(given) if state is None] == [0, training.steps // 2]
    assert_identical(given[1], tuple((1 - reset) * part for part in returned[0]))
    assert not any(part.requires_grad for part in given[1])


def test_a_stream_scores_the_same_in_segments_as_torch_lstm_gives_whole(monkeypatch):
    model = scrambled("lstm", DATA, layers=1).eval()
    layer, reference = model.backbone.layers[0], torch.nn.LSTM(12, 12)
    weights = layer.input_weight, layer.hidden_weight, layer.bias, 0 * layer.bias
    reference.load_state_dict(dict(zip(reference.state_dict(), weights, strict=True)))
    whole = next(segments(DATA.test, 10_000, CPU))
    logits = reference(model.embedding[whole.words])[0] @ model.embedding.T + model.head.bias
    losses = torch.nn.functional.cross_entropy(logits, whole.targets, reduction="none")
    lines = [line.sum().item() for line in losses.split(DATA.test.lengths.tolist())]
    monkeypatch.setattr(scoring, "SEGMENT_TOKENS", 7)
    assert scoring.score(model, DATA.test)["loss"] == pytest.approx(lines, rel=1e-5)


def test_every_system_takes_the_same_steps_and_checks():
    runs = [start(name, DATA) for name in ("lstm", *SYSTEMS)]
    assert {(run.steps, run.checks) for run in runs} == {(2 * -(-len(DATA.train.tokens) // 96), 2)}


def make_optimiser(kind, system, length, **settings):
    recipe = find_model(system).recipe(Scale(400, 2, 640, steps=47_500), DATA) | settings
    weight = torch.nn.Parameter(torch.tensor([1.0, -2.0]))
    return kind(recipe, [Group([weight], decays=True)], length), weight


@pytest.mark.parametrize(
    ("kind", "system", "reference"),
    [
        (SGD, "zaremba-medium", lambda p: torch.optim.SGD(p, 0.1, weight_decay=0.01)),
        (RMSProp, "melis", lambda p: torch.optim.Adam(p, 0.1, (0.0, 0.999), weight_decay=0.01)),
    ],
)
def test_clipped_updates_match_torch(kind, system, reference):
    settings = {"learning_rate": 0.1, "weight_decay": 0.01, "clip": 3.0}
    ours, weight = make_optimiser(kind, system, RunLength(1000, 10), **settings)
    twin = torch.nn.Parameter(weight.detach().clone())
    theirs = reference([twin])
    for done in range(6):
        for one in (weight, twin):
            one.square().sum().backward()
        ours.step(done, 1.0)
        twin.grad *= min(1, 3 / twin.grad.norm())
        theirs.step()
        theirs.zero_grad()
    assert_close(weight, twin)


@pytest.mark.parametrize(
    ("system", "epochs", "steady", "factor"),
    [
        ("zaremba-medium", 39, 6, 1.2),
        ("zaremba-large", 55, 14, 1.15),
        ("variational", 55, 10, 1.15),
    ],
)
def test_the_published_number_of_epochs_gives_the_published_rates(system, epochs, steady, factor):
    sgd, _ = make_optimiser(SGD, system, RunLength(7 * epochs, 7))
    expected = [35 / factor ** max(0, done // 7 + 1 - steady) for done in range(7 * epochs)]
    assert [sgd.rate(done) for done in range(7 * epochs)] == pytest.approx(expected)


def rates_after(optimiser, losses):
    for epoch, loss in enumerate(losses, 1):
        assert optimiser.wants_review(10 * epoch)
        optimiser.review(10 * epoch, loss)
        yield optimiser.rate(10 * epoch)


def test_rates_fall_when_validation_stalls():
    sgd, _ = make_optimiser(SGD, "lstmn", RunLength(100, 10), learning_rate=1.0)
    assert list(rates_after(sgd, [5, 6, 4, 4])) == pytest.approx([1, 0.85, 0.85, 0.85**2])
    melis, _ = make_optimiser(RMSProp, "melis", RunLength(100, 10), learning_rate=1.0, patience=2)
    assert [melis.rate(89), melis.rate(90)] == [1, 0.1]
    assert list(rates_after(melis, [5, 6, 4, 4, 4, 3])) == [1, 1, 1, 1, 0.1, 0.1]


def averaged_run(losses, **settings):
    """One step an epoch, each of which adds 1 to a weight that starts at 0. Gives the trained
    and the judged weight after each."""
    plain = {"learning_rate": 1.0, "clip": 0, "weight_decay": 0, "average_share": 0}
    recipe = {**plain, "fine_tune_share": 0, **settings}
    optimiser, weight = make_optimiser(AveragedSGD, "awd-lstm", RunLength(len(losses), 1), **recipe)
    weight.data.zero_()
    trained, judged = [], []
    for done, loss in enumerate(losses):
        weight.grad = -torch.ones(2)
        optimiser.step(done, 1.0)
        with optimiser.judged_weights():
            judged.append(weight[0].item())
        trained.append(weight[0].item())
        if optimiser.wants_review(done + 1):
            optimiser.review(done + 1, loss)
    return trained, judged


def test_nt_asgd_averages_once_worse_than_the_best_before_the_latest_five():
    # Epoch 7 is worse than recent ones only; epoch 8 is worse than epoch 2.
    trained, judged = averaged_run([9, 8, 5, 4, 3, 2, 8.5, 8.5, 1, 1, 1])
    assert trained == list(range(1, 12))
    assert judged == [*range(1, 9), 9, 9.5, 10]


def test_nt_asgd_averages_the_end_of_a_run_that_never_triggers():
    assert averaged_run([4, 3, 2, 1], average_share=0.5)[1] == [1, 2, 3, 3.5]


def test_fine_tuning_restarts_from_the_best_average():
    settings = {"average_share": 1, "fine_tune_share": 1 / 3, "fine_tune_rate": 2}
    trained, judged = averaged_run([5, 3, 4, 4, 1, 1], **settings)
    assert trained == [1, 2, 3, 4, 3.5, 5.5]
    assert judged == [1, 1.5, 2, 2.5, 3.5, 4.5]


def test_an_averaged_run_resumes_exactly_and_ends_on_the_weights_that_were_judged():
    settings = {"average_share": 0.8, "fine_tune_share": 0.3, "epochs": 4, "window": 8}
    whole, resumed = finish(start("awd-lstm", DATA, **settings)), None
    while not (resumed and resumed.finished):
        state = resumed and conformance._through_a_file(resumed.state_dict())
        resumed = start("awd-lstm", DATA, **settings)
        if state:
            resumed.load_state_dict(state)
        next(resumed.run())
    assert_identical(resumed.model.state_dict(), whole.model.state_dict())
    assert scoring.mean_loss(whole.model, DATA.valid) == whole.valid_loss
