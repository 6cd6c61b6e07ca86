import copy
import json
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import torch

from corpora.dataset import END, Documents
from corpora.errors import InputError
from models import updating
from models.recipe import Scale
from models.registry import find_model
from models.scoring import mean_loss, score
from models.training import Diverged
from models.updating.recursive import RecursiveInference
from tests.models.building import assert_identical, finish, start
from tests.planted import planted_dataset

DATA = planted_dataset((40, 40, 40, 40, 40, 30, 0, 30, 1, 30), train_timesteps=4)
FUTURE = DATA.valid.followed_by(DATA.test)
CHOICE = {"learning_rate": 0.02, "steps": 4, "epochs": 2}
adapting = pytest.mark.parametrize("name", ["lstm", "dwe", "drlm"])
filtering = pytest.mark.parametrize("name", ["dwe", "drlm"])
choose, follow = partial(updating.choose, "recursive"), partial(updating.follow, "recursive")


@cache
def _trained(name):
    return finish(start(name, DATA, Scale(16, 1, 128, epochs=3))).model


def trained(name):
    return find_model(name), copy.deepcopy(_trained(name))


def updated(spec, model, documents, timestep):
    method = RecursiveInference(spec, model, DATA, 0)
    method.learn(documents, timestep, CHOICE)
    return method.model


def at(timestep):
    return FUTURE.take(FUTURE.timesteps == timestep)


@adapting
def test_rewriting_a_timestep_changes_nothing_that_predicts_it(name):
    spec, model = trained(name)
    test = DATA.test
    kept = np.flatnonzero(test.timesteps == 7)[0]
    rewritten = (test.timesteps == 7) & (np.arange(len(test)) != kept)
    words = np.repeat(rewritten, test.lengths) & (test.tokens != END)
    changed = replace(DATA, test=replace(test, tokens=np.where(words, 6, test.tokens)))
    first, second = (follow(spec, model, data, CHOICE, 0) for data in (DATA, changed))
    same = (FUTURE.timesteps <= 7) & ~np.concatenate([np.zeros(len(DATA.valid), bool), rewritten])
    assert same[len(DATA.valid) + kept]
    assert_identical(first.scores["loss"][same], second.scores["loss"][same])
    assert_identical(first.features[same], second.features[same])
    after = FUTURE.timesteps == 8
    assert (first.scores["loss"][after] != second.scores["loss"][after]).all()
    if name == "drlm":
        assert_identical(first.trajectory["mean"][:7], second.trajectory["mean"][:7])
        assert first.trajectory["sd"].shape == (10, 10)


@adapting
def test_following_starts_as_the_parent_and_leaves_it_unchanged(name):
    spec, model = trained(name)
    choice = choose(spec, model, replace(DATA, test=None), 0)
    followed = follow(spec, model, DATA, choice, 0).scores["loss"]
    assert_identical(model.state_dict(), _trained(name).state_dict())
    assert_identical(followed[: len(DATA.valid)], score(model, DATA.valid)["loss"])
    best = min(choice["tried"], key=lambda tried: tried["loss"])
    assert (choice["learning_rate"], choice["steps"]) == (best["learning_rate"], best["steps"])
    assert json.loads(json.dumps(choice)) == choice


@adapting
def test_following_catches_up_with_a_change_that_the_parent_misses(name):
    past = planted_dataset((250,) * 3, setting="modeling")
    model = finish(start(name, past, Scale(16, 1, 128, epochs=5))).model
    # The oldest topics come back, and stay.
    old = planted_dataset((240, 0, 0), seed=1).train
    old = replace(old, timesteps=3 + np.arange(240) // 80)
    valid, test = old.take(old.timesteps == 3), old.take(old.timesteps > 3)
    data, spec = replace(past, timesteps=6, valid=valid, test=test), find_model(name)
    choice = choose(spec, model, data.without_test(), 0)
    followed = follow(spec, model, data, choice, 0).scores
    loss = followed["loss"][80:].sum() / followed["tokens"][80:].sum()
    assert loss < mean_loss(model, test) - 0.05


def test_rows_keep_the_order_of_the_documents():
    spec, model = trained("drlm")
    backwards = replace(DATA, test=DATA.test.take(np.argsort(-DATA.test.timesteps, kind="stable")))
    first, second = (follow(spec, model, data, CHOICE, 0) for data in (DATA, backwards))
    order = np.argsort(backwards.valid.followed_by(backwards.test).ids)
    assert_identical(first.scores["loss"], second.scores["loss"][order])
    assert_identical(first.features, second.features[order])


@filtering
def test_frozen_weights_and_earlier_timesteps_stay_bit_identical(name):
    spec, model = trained(name)
    model = updated(spec, model, at(4), 4)
    scores = score(model, at(4))
    model = updated(spec, model, at(7), 7)
    after, before = model.state_dict(), _trained(name).state_dict()
    assert (len(after.pop("conditioning.later")), len(before.pop("conditioning.later"))) == (4, 0)
    assert_identical(after, before)
    assert_identical(score(model, at(4)), scores)
    assert_identical(score(model, DATA.train), score(_trained(name), DATA.train))
    assert all(p.requires_grad and p.grad is None for p in model.parameters())


def test_words_absent_from_a_timestep_keep_their_prior():
    spec, model = trained("dwe")
    _, untouched = trained("dwe")
    model = updated(spec, model, Documents.from_lists([[3, 9]], [4]), 4)
    untouched = updated(spec, untouched, at(6), 4)
    moved = (model.conditioning.later != untouched.conditioning.later)[0].any(2).any(0)
    assert torch.nonzero(moved)[:, 0].tolist() == [3, 9]


@adapting
def test_an_adapted_model_saves_and_loads_whole(name):
    spec, model = trained(name)
    model = updated(spec, model, at(7), 12)
    loaded = spec.build(model.recipe, DATA)
    loaded.load_state_dict(model.state_dict())
    later = replace(at(9), timesteps=at(9).timesteps + 5)
    assert_identical(score(loaded, later), score(model, later))
    assert score(loaded, later)["loss"].sum() != score(_trained(name), later)["loss"].sum()


@filtering
def test_a_period_is_never_revised(name):
    with pytest.raises(InputError, match="already learnt"):
        updated(*trained(name), at(4), 3)


def test_a_model_without_a_variant_is_refused():
    with pytest.raises(InputError, match="DT has no way"):
        choose(find_model("dt"), start("dt", DATA).model, DATA, 0)


def test_a_hopeless_rate_diverges():
    with pytest.raises(Diverged):
        follow(*trained("drlm"), DATA, {**CHOICE, "learning_rate": 1e30}, 0)


@adapting
@pytest.mark.parametrize("documents", [1, 2])
def test_a_thin_validation_timestep_of_one_source_is_enough(name, documents):
    data = planted_dataset((5, documents, 2), train_timesteps=1)
    data = replace(data, valid=replace(data.valid, clusters=np.zeros(documents, int)))
    spec, model = find_model(name), finish(start(name, data)).model
    choice = choose(spec, model, data.without_test(), 0)
    assert bool(choice["tried"]) == (documents > 1)
    assert np.isfinite(follow(spec, model, data, choice, 0).scores["loss"]).all()


@adapting
def test_the_controls_learn_one_period_each(name):
    spec, model = trained(name)
    found, test = updating.controls("recursive", spec, model, DATA, CHOICE, 0), DATA.test
    stopped = score(updated(spec, model, DATA.valid, 4), test)["loss"]
    recent = score(updated(spec, model, at(8), 8), at(9))["loss"]
    np.testing.assert_allclose(found["stopped"]["loss"], stopped, rtol=1e-5)
    np.testing.assert_allclose(found["recent"]["loss"][test.timesteps == 9], recent, rtol=1e-5)
    followed = follow(spec, model, DATA, CHOICE, 0).scores["loss"][FUTURE.timesteps == 5]
    np.testing.assert_allclose(stopped[test.timesteps == 5], followed, rtol=1e-5)
