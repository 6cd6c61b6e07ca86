"""Parts in combination, equal sizes, and a user's own model."""

import math
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from corpora.errors import InputError
from models import conformance
from models.recipe import Scale
from models.registry import MODELS, PAPER_MODELS, find_model
from models.toolbox.composition import CONDITIONINGS
from models.toolbox.counting import count_parameters
from models.toolbox.parts import BACKBONES, HEADS, OPTIMISERS, USUAL
from models.toolbox.published import SYSTEMS
from models.toolbox.sizing import configure
from models.training import Training
from models.updating import choose, follow
from tests.models.building import CPU, TINY, assert_identical, finish

DATED, RUNNING_TEXT = conformance._random_data(), conformance._random_data(running_text=True)
LARGE_VOCABULARY = replace(RUNNING_TEXT, vocabulary=("w",) * 10_000)


def training(name, data=DATED, scale=TINY, **chosen):
    recipe, _ = configure(find_model(name), scale, data, chosen)
    return Training(find_model(name, recipe), recipe, data, 0, CPU)


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_naming_the_usual_parts_changes_nothing(name):
    plain, composed = finish(training(name)), finish(training(name, head="tied"))
    assert_identical(composed.model.state_dict(), plain.model.state_dict())
    assert not set(USUAL) & set(configure(MODELS[name], TINY, DATED, {})[0])


@pytest.mark.parametrize("check", conformance.DOCUMENT_CHECKS)
def test_drlm_with_a_mixture_of_softmaxes_conforms(check):
    check(find_model("drlm", {"head": "mos"}))


@pytest.mark.parametrize("name", SYSTEMS)
def test_any_one_part_of_a_system_can_be_replaced(name):
    slots = {"backbone": BACKBONES, "head": HEADS, "optimiser": OPTIMISERS}
    choices = [{slot: part} for slot, parts in slots.items() for part in parts]
    free = [part for part in CONDITIONINGS if part not in ("dwe", "forecast")]
    for chosen in [*choices, *({"conditioning": part} for part in free)]:
        spec = find_model(name, chosen)
        for scale in (TINY, Scale(400, 2, 640, steps=47_500)):
            recipe = spec.recipe(scale, DATED)
            spec.check(recipe)
            assert all(s.low <= recipe[k] <= s.high for k, s in spec.space(scale, DATED).items())


@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_backbone_learns_with_a_latent_state_and_a_mixture(backbone):
    run = training("drlm", backbone=backbone, head="mos", output_ratio=1.5, optimiser="sgd")
    before = [parameter.clone() for parameter in run.model.parameters()]
    assert math.isfinite(finish(run).valid_loss)
    assert not any(map(lambda old, new: old.equal(new), before, run.model.parameters()))


def test_a_part_brings_its_own_defaults_and_searched_keys():
    paper = Scale(400, 2, 640, steps=47_500)
    chosen = {"optimiser": " Adam", "conditioning": "DRLM", "head": "tied"}
    recipe, space = configure(MODELS["mos"], paper, DATED, chosen)
    assert (recipe["learning_rate"], recipe["clip"], recipe["units"]) == (0.003, 0, 280)
    assert not {"components", "output_ratio", "patience"} & set(recipe)
    assert "kl_weight" in space
    assert space["learning_rate"].high < 0.01


@pytest.mark.parametrize(
    ("steps", "chosen", "searched", "optimiser"),
    [
        (999, {}, [], "adam"),
        (999, {"weight_decay": 0.0, "clip": 1.0}, ["input_dropout"], "adam"),
        (1_000, {}, [], "nt-asgd"),
        (999, {"optimiser": "nt-asgd"}, [], "nt-asgd"),
        (999, {"patience": 2}, [], "nt-asgd"),
        (999, {}, ["learning_rate"], "nt-asgd"),
    ],
)
def test_a_short_run_takes_the_studys_optimiser_unless_sgd_is_asked_for(
    steps, chosen, searched, optimiser
):
    scale = Scale(48, 1, 256, steps=steps)
    recipe, space = configure(MODELS["awd-lstm"], scale, DATED, chosen, searched)
    plain, plain_space = configure(MODELS["lstm"], scale, DATED, {})
    assert recipe["optimiser"] == optimiser
    assert (recipe["learning_rate"] == plain["learning_rate"]) == (optimiser == "adam")
    assert (space["learning_rate"] == plain_space["learning_rate"]) == (optimiser == "adam")


def test_adapting_follows_the_conditioning():
    assert not find_model("awd-lstm", {"conditioning": "dt"}).adapts
    spec = find_model("rit", {"conditioning": "drlm"})
    model = finish(training("rit", conditioning="drlm")).model
    future = replace(DATED, test=DATED.test.take(DATED.test.timesteps == 4))
    followed = follow(
        "recursive", spec, model, future, choose("recursive", spec, model, future, 0), 0
    )
    assert len(followed.trajectory["mean"]) == DATED.timesteps


@pytest.mark.parametrize(
    ("name", "data", "chosen", "reason"),
    [
        ("drlm", RUNNING_TEXT, {}, "running text has no dates"),
        ("awd-lstm", RUNNING_TEXT, {"conditioning": "dt"}, "running text has no dates"),
        ("dwe", DATED, {"head": "untied"}, "untied already"),
        ("dwe", DATED, {"optimiser": "sgd"}, "only the rows"),
        ("dwe", DATED, {"clip": 1.0}, "only the rows"),
        ("lstm", DATED, {"head": "sofmax"}, "Choose from: tied, untied, adaptive, mos"),
        ("lstm", DATED, {"backbone": "own"}, "no backbone 'own'"),
        ("lstm", DATED, {"optimiser": 3}, "no optimiser '3'"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(name, data, chosen, reason):
    with pytest.raises(InputError, match=reason):
        training(name, data, **chosen)


@pytest.mark.parametrize("name", ["lstm", *SYSTEMS])
def test_models_are_sized_to_a_parameter_count(name):
    scale = replace(TINY, parameters=5_000_000)
    recipe, space = configure(MODELS[name], scale, LARGE_VOCABULARY, {"layers": 3})
    count = count_parameters(find_model(name, recipe).build, recipe, LARGE_VOCABULARY)
    assert (recipe["layers"], count) == (3, pytest.approx(5_000_000, rel=0.01))
    assert all(span.low <= recipe[key] <= span.high for key, span in space.items())


def test_a_count_is_met_in_allocated_weights_unless_it_cannot_be_or_units_are_chosen():
    scale = replace(TINY, parameters=20_000)
    for name in ("dwe", "dt", "drlm", "drlm-norm", "forecast"):
        assert training(name, scale=scale).model.parameter_count == pytest.approx(20_000, rel=0.05)
    assert training("lstm", scale=scale, units=5).model.embedding.shape[1] == 5
    with pytest.raises(InputError, match="the nearest is 20,024"):
        training("lstm", LARGE_VOCABULARY, replace(TINY, parameters=1000))


def test_melis_is_searched_at_a_fixed_parameter_count():
    spec = MODELS["melis"]
    recipe, space = configure(spec, Scale(400, 2, 640, steps=47_500), LARGE_VOCABULARY, {})
    dropouts = {f"{place}_dropout" for place in ("input", "layer", "state", "output")}
    assert set(space) == {"learning_rate", "weight_decay", "embedding_ratio", *dropouts}
    for ratio in (0.25, 0.6):
        count = count_parameters(spec.build, recipe | {"embedding_ratio": ratio}, LARGE_VOCABULARY)
        assert count == pytest.approx(24e6, rel=0.005)


@pytest.fixture
def walk_through(tmp_path, monkeypatch):
    """The model of the documentation, importable as `mypackage`."""
    page = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert sum(block.count("\n") for block in blocks) < 60
    (tmp_path / "mypackage.py").write_text(blocks[0])
    (tmp_path / "broken.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    yield blocks[1]
    sys.modules.pop("mypackage", None)


@pytest.mark.slow
def test_the_documented_model_passes_the_documented_test(walk_through):
    names = {}
    exec(walk_through, names)
    for check in names["CHECKS"]:
        names["test_my_model"](check)


def test_a_users_model_composes_with_other_parts(walk_through):
    model = finish(training("mypackage:MyModel", head="mos", conditioning="drlm")).model
    kinds = [type(part).__name__ for part in (model.backbone, model.head, model.conditioning)]
    assert kinds == ["Elman", "MixtureHead", "LatentChain"]
    assert "leak" in configure(find_model("mypackage:MyModel"), TINY, DATED, {"head": "mos"})[1]
    with pytest.raises(InputError, match="output_ratio must be 1"):
        training("mypackage:MyModel", head="mos", output_ratio=2.0)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("absent:MyModel", "No module named 'absent'"),
        ("mypackage:Other", "no attribute 'Other'"),
        ("mypackage:Elman", "not a subclass"),
        ("broken:MyModel", "ZeroDivisionError"),
    ],
)
def test_a_model_that_cannot_be_loaded_gives_the_cause(walk_through, name, reason):
    with pytest.raises(InputError, match=reason):
        find_model(name)


def test_embeddings_cannot_be_wider_than_melis_layers():
    spec = find_model("melis")
    with pytest.raises(InputError, match=r"embedding_ratio must be a number from 0\.05 to 1,"):
        spec.build(spec.recipe(TINY, DATED) | {"embedding_ratio": 2.0}, DATED)
