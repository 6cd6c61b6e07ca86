import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from models.batching.batches import shuffled_batches
from models.registry import find_model
from models.scoring import mean_loss, score
from models.toolbox.composition import CONDITIONINGS
from models.updating.recursive import choose_adaptation, follow
from tests.models.building import CPU, finish, scrambled, start
from tests.planted import planted_dataset

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

CUDA = torch.device("cuda")
DATA = planted_dataset()
NAMES = [spec.name for spec in CONDITIONINGS.values()]


@pytest.mark.parametrize("name", NAMES)
def test_scores_and_gradients_agree_with_the_cpu(name):
    model = scrambled(name, DATA).eval()
    twin = copy.deepcopy(model).to(CUDA)
    assert_close(score(twin, DATA.test), score(model, DATA.test), rtol=5e-3, atol=0)
    for each, device in ((model, CPU), (twin, CUDA)):
        each.loss(next(shuffled_batches(DATA.train, 200, 0, device)))[0].backward()
    found = [[p.grad for p in each.parameters()] for each in (twin, model)]
    assert_close(*found, rtol=0.02, atol=1e-3, check_device=False)


@pytest.mark.parametrize("name", NAMES)
def test_a_step_never_waits_for_the_device(name):
    training = start(name, DATA, device=CUDA, mixed_precision=True, weight_dropout=0.2)
    batches = shuffled_batches(DATA.train, 200, 0, CUDA)
    training.learn(next(batches))
    torch.cuda.set_sync_debug_mode("error")
    try:
        training.learn(next(batches))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert training.step == 2


@pytest.mark.parametrize("name", NAMES)
def test_mixed_precision_learns_resumes_on_the_cpu_and_follows(name):
    spec, training = find_model(name), start(name, DATA, device=CUDA, mixed_precision=True)
    untrained = mean_loss(training.model, DATA.valid)
    assert finish(training).valid_loss < untrained - 0.1
    on_cpu = start(name, DATA)
    on_cpu.load_state_dict(training.state_dict())
    assert mean_loss(on_cpu.model, DATA.valid) == pytest.approx(training.valid_loss, rel=5e-3)
    if spec.adapts:
        choice = choose_adaptation(spec, training.model, DATA.without_test(), 0)
        assert np.isfinite(follow(spec, training.model, DATA, choice, 0).scores["loss"]).all()
