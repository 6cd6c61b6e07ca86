"""Update policies: what each learns from, and that none sees the text that it predicts."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from corpora.splits.staleness import all_text
from models.recipe import Scale
from models.registry import MODELS
from models.scoring import loss_per_token, score
from models.tasks.refitting import refitted_predictions
from models.updating import POLICIES
from tests.models.building import assert_identical, finish, scrambled, start
from tests.planted import VOCABULARY, planted_dataset

SMALL = Scale(units=12, layers=1, tokens_per_step=192, epochs=3)
FIXED = {"every": 1, "trained_epochs": 3}
OF_TIME = ["dt", "dwe", "drlm-id", "drlm", "drlm-norm", "lstm-time", "forecast"]


def three_part(data):
    """Four periods of training, three of validation and three of test."""
    text = all_text(data)
    parts = (text.take(np.digitize(text.timesteps, [4, 7]) == part) for part in range(3))
    return replace(
        data, train_timesteps=4, **dict(zip(("train", "valid", "test"), parts, strict=True))
    )


DATA = three_part(planted_dataset((60,) * 10))
FUTURE = DATA.valid.followed_by(DATA.test)


@pytest.fixture(scope="module")
def forecast():
    return finish(start("forecast", DATA, SMALL)).model


def policy_of(name, model, data=DATA, spec="forecast"):
    return POLICIES[name](MODELS[spec], model, data, 0, FIXED)


def choice_of(name, **changes):
    return {**FIXED, **POLICIES[name].starts, **changes}


def rewritten(timestep):
    """The dataset with other words and labels in one test period."""
    test = DATA.test
    words = (np.repeat(test.timesteps, test.lengths) == timestep) & (test.tokens > 1)
    tokens = np.where(words, 2 + (test.tokens + 7) % (len(VOCABULARY) - 2), test.tokens)
    labels = np.where(test.timesteps == timestep, (test.labels + 3) % 6, test.labels)
    return replace(DATA, test=replace(test, tokens=tokens, labels=labels))


@pytest.mark.parametrize("name", POLICIES)
def test_a_period_changes_later_scores_and_nothing_that_predicts_it(name, forecast):
    before, data = copy.deepcopy(forecast.state_dict()), rewritten(8)
    # Half of the period keeps its words, so its scores show the model that predicts it.
    kept = (DATA.test.timesteps != 8) | (DATA.test.ids % 2 == 0)
    tokens = np.where(np.repeat(kept, DATA.test.lengths), DATA.test.tokens, data.test.tokens)
    data = replace(data, test=replace(data.test, tokens=tokens))
    one, other = (
        policy_of(name, forecast, each).follow(choice_of(name)).scores["loss"]
        for each in (DATA, data)
    )
    same = (FUTURE.timesteps < 8) | ((FUTURE.timesteps == 8) & (FUTURE.ids % 2 == 0))
    np.testing.assert_allclose(one[same], other[same], rtol=1e-5)
    assert np.abs(one / other - 1)[FUTURE.timesteps == 9].mean() > 1e-3
    assert_identical(forecast.state_dict(), before)
    assert one.sum() < 0.99 * score(forecast, FUTURE)["loss"].sum()


def test_labels_change_later_predictions_and_not_their_own(forecast):
    relabelled = replace(DATA, test=replace(DATA.test, labels=rewritten(8).test.labels))
    one, other = (refitted_predictions(forecast, d, [1, 2], 4, 0) for d in (DATA, relabelled))
    last = np.searchsorted(FUTURE.timesteps, 9)
    assert one[1][:last] == other[1][:last]
    assert one[1][last:] != other[1][last:]
    assert (one[0], one[2]) == (other[0], other[2])  # every 2 periods, it last learnt period 7
    hits = {every: np.mean(np.array(one[every])[:, 0] == FUTURE.labels) for every in one}
    assert hits[1] > hits[2] > hits[0]


def test_an_interval_gathers_its_periods(forecast):
    policy = policy_of("replay", forecast)
    losses = policy.follow(choice_of("replay", every=2)).scores["loss"]
    assert [update["timestep"] for update in policy.updates] == [5, 7]
    assert sorted(policy.seen.ids) == list(range(8 * 60))
    waiting = FUTURE.timesteps < 6
    np.testing.assert_allclose(losses[waiting], score(forecast, FUTURE)["loss"][waiting], 1e-5)


def test_the_bias_policy_moves_nothing_else(forecast):
    policy = policy_of("bias", forecast)
    policy.follow(choice_of("bias"))
    before, after = forecast.state_dict(), policy.model.state_dict()
    assert [name for name in before if not torch.equal(before[name], after[name])] == ["head.bias"]


def test_replay_and_the_window_add_old_text_to_the_new(forecast):
    new = FUTURE.take(FUTURE.timesteps == 4)
    found = {}
    for name in ("replay", "window"):
        policy = policy_of(name, forecast)
        policy.seen = DATA.train.followed_by(new)
        found[name] = np.bincount(policy.text(new, {"replay": 0.5, "periods": 2}).timesteps)
    assert list(found["window"]) == [0, 0, 60, 60, 60]
    assert (found["replay"][:4].sum(), found["replay"][4]) == (30, 60)
    assert found["replay"].all()


def test_tuning_climbs_to_a_planted_best_setting(forecast, monkeypatch):
    def loss(_, past, held_out, choice):
        assert (set(past.timesteps), set(held_out.timesteps)) == ({4}, {5, 6})
        return np.log(choice["learning_rate"] / 0.001) ** 2 + np.log(choice["epochs"] / 4) ** 2

    monkeypatch.setattr(POLICIES["fine-tune"], "loss_after", loss)
    choice = policy_of("fine-tune", forecast).choose()
    assert (choice["learning_rate"], choice["epochs"]) == (0.001, 4)


def test_keep_current_takes_under_a_fifth_of_retrainings_steps():
    model = start("forecast", DATA, replace(SMALL, tokens_per_step=48, epochs=6)).model
    steps = {}
    for name in ("keep-current", "retrain"):
        policy = policy_of(name, model)
        policy.learn(DATA.valid, 6, choice_of(name, trained_epochs=6))
        steps[name] = policy.updates[0]["steps"]
    assert 0.15 < steps["keep-current"] / steps["retrain"] < 0.2


@pytest.mark.parametrize("name", OF_TIME)
def test_a_longer_timeline_starts_near_the_model_that_it_continues(name):
    model = scrambled(name, DATA).eval()
    grown = replace(DATA, train=DATA.train.followed_by(DATA.valid), train_timesteps=7)
    longer, last = copy.deepcopy(model), DATA.train.take(DATA.train.timesteps == 3)
    # Forecast, DT and LSTM-Time measure time from the timeline's ends, which have moved.
    dated = replace(last, timesteps=np.full(len(last), 6))
    longer.conditioning = start(name, grown).model.conditioning
    untaught = score(longer, dated)["loss"]
    longer.conditioning.carry_over(model.conditioning)
    expected = score(model, last)["loss"]
    gaps = [np.abs(found - expected).mean() for found in (score(longer, dated)["loss"], untaught)]
    assert gaps[0] <= 0.5 * gaps[1]


@pytest.mark.parametrize("spec", ["dt", "dwe", "drlm", "awd-lstm"])
@pytest.mark.parametrize("name", ["fine-tune", "bias", "keep-current"])
def test_every_kind_of_model_learns_and_is_restored(name, spec):
    model = start(spec, DATA, SMALL).model.eval()
    policy, twin = policy_of(name, model, spec=spec), policy_of(name, model, spec=spec)
    policy.learn(DATA.valid, 6, choice_of(name, trained_epochs=10))
    twin.load_state_dict(policy.state_dict())
    losses = [loss_per_token(score(one, DATA.test)) for one in (policy.model, twin.model, model)]
    assert losses[0] == losses[1] < losses[2]
