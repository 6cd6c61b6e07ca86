import pytest
import torch

from models import conformance
from models.backbones.fused_lstm import Layer
from models.backbones.stack import Stack
from models.conditioning import Conditioned, Conditioning
from models.lstm import LSTM
from models.registry import MODELS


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
        conformance.scores_a_stream_whole(Faulty())
