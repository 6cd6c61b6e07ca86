import pytest
import torch
from torch import nn

from corpora.errors import InputError
from models import conformance
from models.backbones.fused_lstm import Layer
from models.backbones.stack import Stack
from models.conditioning import Conditioned, Conditioning
from models.lstm import LSTM
from models.recipe import Range
from models.registry import MODELS
from models.spec import ModelSpec


@pytest.mark.slow
@pytest.mark.parametrize("check", conformance.CHECKS)
@pytest.mark.parametrize("name", MODELS)
def test_model_conforms(name, check):
    check(MODELS[name])


def faulty(vectors):
    class Fault(Conditioning):
        def forward(self, batch, embedding):
            return Conditioned(vectors(batch, embedding))

    class Faulty(LSTM):
        def conditioning(self, recipe, data):
            return Fault()

    return Faulty()


@pytest.mark.parametrize(
    ("check", "vectors"),
    [
        (conformance.is_causal, lambda batch, table: table[batch.targets]),
        (
            conformance.scores_documents_independently,
            lambda batch, table: table[batch.words] - table[batch.words].mean(0),
        ),
        (conformance.saves_and_loads, lambda batch, table: torch.randn_like(table)[batch.words]),
        (conformance.overfits_a_tiny_text, lambda batch, table: 0 * table[batch.words]),
    ],
)
def test_the_suite_catches_a_faulty_model(check, vectors):
    with pytest.raises(AssertionError):
        check(faulty(vectors))


def test_the_suite_catches_a_model_that_forgets_between_segments():
    class Forgetful(Stack):
        def forward(self, inputs, batch, state=None):
            return super().forward(inputs, batch)

    class Faulty(LSTM):
        def backbone(self, recipe, inputs, words):
            return Forgetful(recipe, [Layer(inputs, recipe["units"])], recipe["units"])

    with pytest.raises(AssertionError):
        conformance.scores_running_text_whole(Faulty())


class Attention(nn.Module):
    """This attends to a document's earlier words, but only within one call."""

    def __init__(self, inputs, units):
        super().__init__()
        self.project = nn.Linear(inputs, 3 * units)

    def forward(self, inputs, batch, state=None):
        visible = (batch.owners[:, None] == batch.owners).tril()
        parts = self.project(inputs).chunk(3, dim=1)
        return nn.functional.scaled_dot_product_attention(*parts, attn_mask=visible), ()


class Stateless(ModelSpec):
    def backbone(self, recipe, inputs, words):
        return Attention(inputs, recipe["units"])


def test_the_quick_checks_catch_a_stateless_transformer():
    before = torch.get_rng_state()
    assert conformance.quick_problems(Stateless(), {}) == [
        "Stateless does not carry its state from word to word, so it would generate wrongly.",
        "Stateless scores running text differently depending on where it is cut.",
    ]
    assert torch.equal(torch.get_rng_state(), before)


def test_the_quick_checks_try_the_parts_that_the_recipe_chooses():
    assert conformance.quick_problems(Stateless(), {"backbone": "lstm"}) == []
    assert conformance.quick_problems(MODELS["drlm"], {"head": "mos"}) == []


@pytest.mark.parametrize("kind", [RuntimeError, AssertionError, SystemExit])
def test_the_quick_checks_report_an_error_once_and_do_not_raise(kind):
    def vectors(batch, table):
        raise kind("It broke.\nHere is more.")

    expected = f"Faulty fails on a tiny text with {kind.__name__}: It broke."
    assert conformance.quick_problems(faulty(vectors), {}) == [expected]


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_a_setting_without_a_rule_is_named(check):
    class Leaky(ModelSpec):
        def recipe(self, scale, data):
            return {**super().recipe(scale, data), "leak": 0.2}

    with pytest.raises(InputError, match=r"Leaky has no setting 'leak'.*`rules`"):
        check(Leaky())


def test_a_range_without_a_setting_is_named():
    class Leaky(ModelSpec):
        def space(self, scale, data):
            return {"leak": Range(0.0, 0.8)}

    with pytest.raises(AssertionError, match="leak is searched, but the recipe lacks it"):
        conformance.searches_around_its_recipe(Leaky())


@pytest.mark.parametrize("check", conformance.RUNNING_TEXT_CHECKS)
def test_a_model_of_time_needs_no_title_to_refuse_running_text(check):
    class Dated(ModelSpec):
        needs_dates = True

    check(Dated())
    with pytest.raises(InputError, match="Dated models change over time"):
        Dated().recipe(conformance.SCALE, conformance._random_data(running_text=True))
