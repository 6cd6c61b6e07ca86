"""These methods let a trained model learn from new text: -F, `+cache`, `+dynamic` and policies.

To add one, subclass `UpdateMethod` and list it in `METHODS`, or `Policy` and list it in `POLICIES`.
`choose` and `follow` take a name from either.
"""

from typing import Any

from corpora.dataset import Dataset
from models.hardware import seeded
from models.language_model import LanguageModel
from models.scoring import Scores
from models.spec import ModelSpec
from models.updating.cache import CachePointer
from models.updating.controls import control_scores
from models.updating.dynamic import DynamicEvaluation
from models.updating.fine_tuning import BiasOnly, FineTuning, Replay, SlidingWindow
from models.updating.method import Choice, Followed, UpdateMethod
from models.updating.policy import Policy
from models.updating.recursive import RecursiveInference
from models.updating.retraining import KeepCurrent, Retraining

__all__ = [
    "METHODS",
    "POLICIES",
    "Choice",
    "Followed",
    "Policy",
    "UpdateMethod",
    "choose",
    "controls",
    "follow",
    "method_named",
]

# A model's name asks for one of these, as in `lstm-f` and `lstm+cache`.
METHODS: dict[str, type[UpdateMethod]] = {
    "recursive": RecursiveInference,
    "cache": CachePointer,
    "dynamic": DynamicEvaluation,
}
# The staleness setting compares these.
POLICIES: dict[str, type[Policy]] = {
    "bias": BiasOnly,
    "fine-tune": FineTuning,
    "replay": Replay,
    "window": SlidingWindow,
    "keep-current": KeepCurrent,
    "retrain": Retraining,
}


def method_named(name: str) -> type[UpdateMethod]:
    """Find an update method or a policy."""
    return POLICIES[name] if name in POLICIES else METHODS[name]


def choose(
    method: str,
    spec: ModelSpec,
    model: LanguageModel,
    data: Dataset,
    seed: int,
    fixed: Choice | None = None,
) -> dict[str, Any]:
    """Choose a method's settings on validation text. `tried` lists every candidate's loss."""
    with seeded(model.device, seed):
        return method_named(method)(spec, model, data, seed, fixed).choose()


def follow(
    method: str, spec: ModelSpec, model: LanguageModel, data: Dataset, choice: Choice, seed: int
) -> Followed:
    """Score the held-out text in order, learning from each part once it is scored."""
    with seeded(model.device, seed):
        return method_named(method)(spec, model, data, seed).follow(choice)


def controls(
    method: str, spec: ModelSpec, model: LanguageModel, data: Dataset, choice: Choice, seed: int
) -> dict[str, Scores]:
    """Score dated test text without the method's later updates, and with only the latest one."""
    with seeded(model.device, seed):
        return control_scores(method_named(method)(spec, model, data, seed), choice)
