"""Runs that release 0.1 began can be resumed and repeated.

`frozen/trainings.pt.xz` holds, for every built-in model and optimiser, a recipe, a checkpoint that
release 0.1 wrote late in a tiny run, and the curve that the run went on to. Never regenerate it.
"""

import io
import lzma
from pathlib import Path

import pytest
import torch

from corpora.dataset import Dataset
from models.registry import find_model
from models.training import Training
from tests.models.building import CPU, finish

_FILE = Path(__file__).with_name("frozen") / "trainings.pt.xz"
STORED = torch.load(io.BytesIO(lzma.decompress(_FILE.read_bytes())), weights_only=True)
# Release 0.1 let `initial_range` wipe the adaptive head's starting values.
CORRECTED = {"lstm head=adaptive initial_range=0.1"}


def start(run):
    facts, tensors = STORED["data"][run["data"]]
    data = Dataset.from_plain(facts, {key: tensor.numpy() for key, tensor in tensors.items()})
    return Training(find_model(run["model"], run["recipe"]), run["recipe"], data, 0, CPU)


def assert_same_curve(training, run):
    """The bits are the same on one machine. Another processor rounds differently."""
    torch.testing.assert_close(training.curve, run["curve"], rtol=1e-4, atol=0)


@pytest.mark.parametrize("name", STORED["runs"])
def test_a_checkpoint_resumes_to_the_recorded_losses(name):
    training = start(run := STORED["runs"][name])
    training.load_state_dict(run["checkpoint"])
    assert 0 < training.step < training.steps
    assert_same_curve(finish(training), run)


@pytest.mark.parametrize("name", sorted(STORED["runs"].keys() - CORRECTED))
def test_a_recipe_trains_to_the_recorded_losses(name):
    assert_same_curve(finish(start(STORED["runs"][name])), STORED["runs"][name])
