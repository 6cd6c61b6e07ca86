"""What a user's own model declares survives a subclass, a recipe's parts and a whole study."""

import pytest
import torch
from torch import nn

from corpora.errors import InputError
from models.lstm import LSTM, LSTMRecent
from models.recipe import PUBLISHED_DROPOUTS
from models.registry import MODELS, find_model
from models.spec import ModelSpec
from models.temporal.dt import DT
from models.temporal.dwe import DWE
from models.temporal.forecast import Forecast
from models.toolbox.parts import COMMON
from models.toolbox.sizing import configure
from tests.models.building import TINY, finish
from tests.models.test_composition import DATED, training
from tests.studies import run_here


class Hungry(ModelSpec):
    def memory(self, recipe, data):
        return 10**12


class Nimble(LSTM):
    adaptation_rate = 0.5


class MyDT(DT):
    pass


class MyDWE(DWE):
    pass


class MyForecast(Forecast):
    pass


class MyRecent(LSTMRecent):
    pass


class Normalised(nn.Module):
    def __init__(self, stack, units):
        super().__init__()
        self.stack, self.norm = stack, nn.LayerNorm(units)

    def forward(self, inputs, batch, state=None):
        outputs, state = self.stack(inputs, batch, state)
        return self.norm(outputs), state


class WithLayerNorm(ModelSpec):
    def backbone(self, recipe, inputs, words):
        return Normalised(super().backbone(recipe, inputs, words), recipe["units"])


def own(model):
    return f"{__name__}:{model.__name__}"


@pytest.mark.parametrize("chosen", [{"clip": 1.0}, {"head": "tied"}, {"optimiser": "sgd"}])
def test_overrides_survive_a_recipes_parts(chosen):
    hungry, nimble, recent = (find_model(own(m), chosen) for m in (Hungry, Nimble, MyRecent))
    assert hungry.memory(hungry.recipe(TINY, DATED), DATED) == 10**12
    assert not hungry.adapts
    assert nimble.adaptation_rate == 0.5
    weights = recent.document_weights(recent.recipe(TINY, DATED), DATED)
    assert weights.min() < weights.max()


@pytest.mark.parametrize(
    ("model", "chosen", "reason"),
    [
        (MyForecast, {"head": "untied"}, "MyForecast extends the embeddings"),
        (MyDWE, {"head": "untied"}, "untied already"),
        (MyDWE, {"clip": 1.0}, "only the rows"),
    ],
)
def test_a_subclass_is_refused_what_its_parent_is(model, chosen, reason):
    with pytest.raises(InputError, match=reason):
        training(own(model), **chosen)


def test_a_subclass_of_dt_is_classified_as_dt_is(planted_file, tmp_path):
    scope = {"settings": "modeling", "trials": 0, "seeds": 1}
    folder = run_here(planted_file, tmp_path / "study", models=f"dt,{own(MyDT)}", **scope)
    assert not folder.missing()
    [parents], [subclasses] = (
        folder.results("classification", "modeling", name) for name in ("dt", own(MyDT))
    )
    assert subclasses.table("predictions").equals(parents.table("predictions"))


@pytest.mark.parametrize("name", ["lstm", "drlm", own(Hungry)])
def test_a_setting_that_any_model_takes_can_be_searched(name):
    recipe, _ = configure(find_model(name), TINY, DATED, {}, searched=["activation_penalty"])
    assert recipe["activation_penalty"] == COMMON["activation_penalty"].default
    losses = [finish(training(name, activation_penalty=value)).valid_loss for value in (0.0, 50.0)]
    assert losses[0] != losses[1]


def test_a_study_searches_such_a_setting(planted_file, tmp_path):
    space = {"lstm": {"activation_penalty": {"low": 0.0, "high": 2.0}}}
    scope = {"models": "lstm", "settings": "modeling", "trials": 3, "space": space}
    trials = run_here(planted_file, tmp_path / "study", "search", **scope).trials(
        "modeling", "lstm"
    )
    assert len({trial.record["recipe"]["activation_penalty"] for trial in trials}) == 3


def test_searching_a_models_own_setting_leaves_its_recipe_as_it_was():
    searched = configure(MODELS["drlm"], TINY, DATED, {}, ["kl_weight", *PUBLISHED_DROPOUTS])
    assert searched == configure(MODELS["drlm"], TINY, DATED, {})


def test_an_initial_range_redraws_random_weights_and_keeps_chosen_ones():
    def weights(**chosen):
        run = training(own(WithLayerNorm), head="adaptive", shortlist=4, **chosen)
        return run.model.state_dict()

    usual, narrow = weights(), weights(initial_range=0.001)
    chosen = {"head.bias", "head.band_bias", "head.band_vectors"}
    chosen |= {"backbone.norm.weight", "backbone.norm.bias"}
    assert {key for key in usual if torch.equal(usual[key], narrow[key])} == chosen
    assert all(narrow[key].abs().max() <= 0.001 for key in usual.keys() - chosen)
