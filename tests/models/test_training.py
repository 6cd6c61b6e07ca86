import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from corpora.dataset import UNKNOWN, Documents
from corpora.errors import InputError
from models.batching.batches import ordered_batches
from models.recipe import Scale
from models.registry import PAPER_MODELS, find_model
from models.scoring import mean_loss, score
from models.training import Diverged, Training
from tests.models.building import CPU, TINY, assert_identical, finish, scrambled, start
from tests.planted import planted_dataset

DATA = planted_dataset((15,) * 8)


@pytest.mark.parametrize("setting", ["prediction", "modeling"])
@pytest.mark.slow
def test_drlm_beats_the_lstm_on_planted_drift_and_not_without_it(setting):
    def gain(drift):
        data = planted_dataset((150,) * 8, drift, setting=setting)
        runs = (start(name, data, Scale(16, 1, 128, epochs=4)) for name in ("lstm", "drlm"))
        lstm, drlm = (mean_loss(finish(run).model, data.test) for run in runs)
        return lstm - drlm

    assert gain(drift=True) > 0.03
    assert gain(drift=False) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_the_latent_state_does_not_collapse_in_a_short_run(seed):
    data = planted_dataset((200,) * 4, setting="modeling")
    model = finish(start("drlm", data, Scale(16, 1, 128, epochs=4), seed)).model
    misdated = replace(data.test, timesteps=3 - data.test.timesteps)
    assert mean_loss(model, misdated) > mean_loss(model, data.test) + 0.5


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_a_run_depends_on_its_seed_and_not_on_test_text_or_global_state(name):
    first = finish(start(name, DATA))
    torch.rand(1)
    outside = torch.get_rng_state()
    second = finish(start(name, replace(DATA, test=None)))
    assert_identical(torch.get_rng_state(), outside)
    assert_identical(first.model.state_dict(), second.model.state_dict())
    assert first.curve == second.curve != finish(start(name, DATA, seed=1)).curve


def test_every_model_sees_the_same_batches_and_checks(monkeypatch):
    seen, learn = {}, Training.learn

    def recording(training, batch):
        seen.setdefault(training, []).append(batch.host.tolist())
        learn(training, batch)

    monkeypatch.setattr(Training, "learn", recording)
    first, *others = (finish(start(name, DATA)) for name in PAPER_MODELS)
    for other in others:
        assert seen[other] == seen[first]
        assert [check["epoch"] for check in other.curve] == [1, 2]


@pytest.mark.parametrize(
    ("epochs", "steps", "expected"), [(None, 45, (45, 20)), (3, 2, (2, 2)), (3, 900, (21, 3))]
)
def test_training_ends_at_the_sooner_limit(epochs, steps, expected):
    training = start("lstm", DATA, replace(TINY, layers=1, epochs=epochs, steps=steps))
    progress = [training.progress for _ in training.run()]
    assert (len(progress), training.checks) == expected
    assert len(training.curve) == training.checks
    assert progress[-1] == 1


def test_the_best_check_is_kept_even_across_a_checkpoint():
    data, scale = planted_dataset((3,) * 8), Scale(32, 1, 32, epochs=30)
    first, second = (start("lstm", data, scale) for _ in range(2))
    for _ in first.run():
        if first.step == first.steps - 1:
            state = first.state_dict()
    second.load_state_dict(state)
    finish(second)
    assert first.valid_loss < first.curve[-1]["valid_loss"] - 0.1
    assert mean_loss(first.model, data.valid) == first.valid_loss
    assert_identical(second.model.state_dict(), first.model.state_dict())


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_a_hopeless_rate_diverges(name):
    with pytest.raises(Diverged, match="not finite"):
        finish(start(name, DATA, learning_rate=1e30))


@pytest.mark.parametrize("name", PAPER_MODELS)
@pytest.mark.parametrize(
    ("counts", "known"), [((0, 20, 0, 1, 0, 5, 0, 1), 5), ((20, 1, 5), 1), ((1, 1, 1), 1)]
)
def test_empty_thin_and_single_timesteps(name, counts, known):
    data = planted_dataset(counts, train_timesteps=known)
    model = finish(start(name, data)).model
    assert math.isfinite(mean_loss(model, data.test))
    assert model.features(data.test).isfinite().all()
    assert len(model.features(data.test.take([]))) == 0


def test_scores_count_targets_and_set_unknown_ones_apart():
    model = scrambled("drlm", DATA)
    documents = Documents.from_lists([[UNKNOWN, 4, UNKNOWN], [5]], [0, 7])
    scores, losses = score(model, documents), model.token_losses(*ordered_batches(documents, CPU))
    assert scores["tokens"].tolist() == [3, 1]
    assert scores["known_tokens"].tolist() == [2, 1]
    np.testing.assert_allclose(scores["loss"], [losses[:3].sum(), losses[3]], rtol=1e-6)
    np.testing.assert_allclose(scores["known_loss"], [losses[[0, 2]].sum(), losses[3]], rtol=1e-6)


def test_the_paper_size_gives_the_published_recipe():
    recipe = find_model("drlm").recipe(Scale(400, 2, 640, steps=47_500), DATA)
    published = {
        "learning_rate": 0.003,
        "weight_decay": 5e-5,
        "word_dropout": 0.2,
        "input_dropout": 0.4,
        "layer_dropout": 0.2,
        "weight_dropout": 0.2,
        "output_dropout": 0.5,
        "latent_units": 10,
        "drift_units": 32,
        "kl_weight": 20,
        "initial_variance": 1,
        "drift_rate": 1,
    }
    assert recipe.items() >= published.items()
    assert recipe["decay_share"] == pytest.approx(10_000 / 47_500, abs=0.001)
    assert json.loads(json.dumps(recipe)) == recipe


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input_dropout": 1.5}, "input_dropout must be .* below 1, not 1.5"),
        ({"units": 0}, "units must be"),
        ({"units": 2.5}, "whole number"),
        ({"layers": True}, "layers must be"),
        ({"learning_rate": "fast"}, "learning_rate must be"),
        ({"weight_decay": math.inf}, "weight_decay must be"),
        ({"kl_weight": -1}, "kl_weight must be"),
        ({"epochs": 0}, "needs an end"),
        ({"dropout": 0.1}, "no setting 'dropout'.*input_dropout"),
    ],
)
def test_impossible_settings_are_named(settings, message):
    spec = find_model("drlm")
    with pytest.raises(InputError, match=message):
        spec.check({**spec.recipe(TINY, DATA), **settings})


def test_an_unknown_model_lists_the_choices():
    with pytest.raises(InputError, match="lstm, dt, dwe, drlm-id, drlm"):
        find_model("gpt")


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_the_memory_estimate_covers_the_weights_and_allocates_nothing(name):
    data = replace(DATA, vocabulary=tuple(map(str, range(20_000))))
    spec = find_model(name)
    recipe = spec.recipe(replace(TINY, units=64), data)
    with torch.device("meta"):
        weights = 4 * spec.build(recipe, data).parameter_count
    assert 4 * weights < spec.memory(recipe, data) < 40 * weights
    assert spec.memory({**recipe, "units": 10**7}, data) > 10**15
