"""The checks of `test_cuda.py` run here on a pretend card, which must refuse what a card does."""

import pytest
import torch

from models import conformance
from models.registry import MODELS
from tests.models import test_cuda
from tests.models.building import TINY
from tests.pretend_cuda import pretend_cuda
from tests.pretrained import Hurried

pytestmark = pytest.mark.slow
without_sampling = test_cuda.without_sampling
globals().update({name: test for name, test in vars(test_cuda).items() if name.startswith("test_")})


@pytest.fixture
def device():
    with pretend_cuda() as pretend:
        yield pretend


@pytest.fixture
def full_size():
    return TINY, 300


@pytest.mark.parametrize("name", ["transformer", "pretrained"])
@pytest.mark.parametrize("check", conformance.CHECKS)
def test_a_model_conforms_on_the_card(check, name, tiny_model, device, monkeypatch):
    monkeypatch.setattr(conformance, "DEVICE", device)
    check(MODELS.get(name) or Hurried().given({"source": tiny_model, "adaptation": "full"}))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda on_card: on_card + torch.ones(3), "same device"),
        (lambda on_card: torch.cat([on_card, torch.tensor([1.0])]), "same device"),
        (lambda on_card: torch.ones(3)[on_card.long()], "same device"),
        (lambda on_card: torch.nn.Linear(3, 1)(on_card), "same device"),
        (lambda on_card: on_card[1:].numpy(), "can't convert cuda"),
    ],
)
def test_the_pretend_card_refuses_to_mix_devices(mistake, message, device):
    with pytest.raises((RuntimeError, TypeError), match=message):
        mistake(torch.ones(3, device=device))


@pytest.mark.parametrize(
    "wait", [torch.Tensor.tolist, torch.Tensor.cpu, lambda x: x[x > 0], lambda x: x.sum().item()]
)
def test_the_pretend_card_notices_a_wait(wait, device):
    on_card = torch.ones(3).to(device)
    wait(on_card)
    torch.cuda.set_sync_debug_mode("error")
    with pytest.raises(RuntimeError, match="synchronizing"):
        wait(on_card)
