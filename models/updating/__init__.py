"""These methods let a trained model learn from new text: -F, `+cache` and `+dynamic`.

To add one, subclass `UpdateMethod` in a file of its own and list it in `METHODS`.
"""

from typing import Any

from corpora.dataset import Dataset
from models.hardware import seeded
from models.language_model import LanguageModel
from models.spec import ModelSpec
from models.updating.cache import CachePointer
from models.updating.dynamic import DynamicEvaluation
from models.updating.method import Choice, Followed, UpdateMethod
from models.updating.recursive import RecursiveInference

__all__ = ["METHODS", "Choice", "Followed", "UpdateMethod", "choose", "follow"]

METHODS: dict[str, type[UpdateMethod]] = {
    "recursive": RecursiveInference,
    "cache": CachePointer,
    "dynamic": DynamicEvaluation,
}


def choose(
    method: str, spec: ModelSpec, model: LanguageModel, data: Dataset, seed: int
) -> dict[str, Any]:
    """Choose a method's settings on validation text. `tried` lists every candidate's loss."""
    with seeded(model.device, seed):
        return METHODS[method](spec, model, data, seed).choose()


def follow(
    method: str, spec: ModelSpec, model: LanguageModel, data: Dataset, choice: Choice, seed: int
) -> Followed:
    """Score the held-out text in order, learning from each part once it is scored."""
    with seeded(model.device, seed):
        return METHODS[method](spec, model, data, seed).follow(choice)
