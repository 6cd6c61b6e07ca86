"""AdamW, against torch's own."""

import copy

import pytest
import torch

from models import conformance
from models.batching.batches import shuffled_batches
from models.optimisers.base import RunLength
from models.registry import find_model
from tests.models.building import CPU, TINY

DATA = conformance._random_data()
STEPS = 6


def test_a_matrix_is_no_word_table_for_having_as_many_rows_as_there_are_words():
    spec = find_model("rmn")
    model = spec.build(spec.recipe(TINY, DATA) | {"units": len(DATA.vocabulary)}, DATA)
    memory, head, group = model.backbone, model.head, model.groups()[0]
    assert len(memory.candidate.weight) == len(DATA.vocabulary)
    assert memory.candidate.weight in group.backbone_matrices
    tables = {model.embedding, memory.keys, memory.values, head.weight, head.bias}
    assert group.word_tables == tables


def test_a_backbone_keeps_its_word_tables_inside_another_module():
    spec = find_model("rmn")
    model = spec.build(spec.recipe(TINY, DATA), DATA)
    memory, model.backbone = model.backbone, torch.nn.Sequential(model.backbone)
    assert model.groups()[0].word_tables >= {memory.keys, memory.values}


def test_adamw_is_torchs_with_a_rate_for_the_words_and_one_for_the_lstms_matrices():
    spec = find_model("lstm", {"optimiser": "adamw", "head": "untied"})
    chosen = {"learning_rate": 0.1, "embedding_rate": 2.0, "backbone_rate": 0.25, "beta1": 0.7}
    recipe = spec.recipe(TINY, DATA) | chosen | {"weight_decay": 0.5, "decay_share": 1.0}
    model = spec.build(recipe, DATA)
    ours, twin = spec.optimiser(recipe, model.groups(), RunLength(STEPS, 3)), copy.deepcopy(model)
    layers = twin.backbone.layers
    groups = [
        {"params": [twin.embedding, twin.head.weight], "lr": 0.2},
        {"params": [twin.head.bias], "lr": 0.2, "weight_decay": 0},
        {
            "params": [w for one in layers for w in (one.input_weight, one.hidden_weight)],
            "lr": 0.025,
        },
        {"params": [one.bias for one in layers], "weight_decay": 0},
    ]
    theirs = torch.optim.AdamW(groups, 0.1, (0.7, 0.999), weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.LinearLR(theirs, 1, 0, STEPS)
    batches = shuffled_batches(DATA.train, 64, 0, CPU)
    for done in range(STEPS):
        model.loss(next(batches))[0].backward()
        for weight, other in zip(model.parameters(), twin.parameters(), strict=True):
            other.grad = weight.grad.clone()
        ours.step(done, 1.0)
        theirs.step()
        schedule.step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_a_model_with_sparse_gradients_conforms_with_adamw(check):
    check(find_model("dwe", {"optimiser": "adamw"}))
