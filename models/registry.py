"""The models that can be named."""

from corpora.errors import InputError
from models.drlm import DRLM
from models.drlm_id import DRLMId
from models.dt import DT
from models.dwe import DWE
from models.lstm import LSTM
from models.spec import ModelSpec

MODELS = {spec.name: spec for spec in (LSTM(), DT(), DWE(), DRLMId(), DRLM())}
PAPER_MODELS = ("lstm", "dt", "dwe", "drlm-id", "drlm")


def find_model(name: str) -> ModelSpec:
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}. Choose from: {', '.join(MODELS)}.")
    return MODELS[name]
