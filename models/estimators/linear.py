"""A linear classifier is saved as its weights, so that opening it needs no pickle."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save

from models.estimators.classifier import Inputs, Saved


def linear_state(fitted: Any, width: int) -> dict[str, torch.Tensor]:
    """Give the weights of one of scikit-learn's linear classifiers, or of one for each label."""
    parts = getattr(fitted, "estimators_", [fitted])
    # For a label that every text has, scikit-learn fits nothing and always says yes.
    coef = [getattr(part, "coef_", np.zeros((1, width))) for part in parts]
    intercept = [getattr(part, "intercept_", np.ones(1)) for part in parts]
    return {
        "coef": torch.tensor(np.concatenate(coef), dtype=torch.float64),
        "intercept": torch.tensor(np.concatenate(intercept), dtype=torch.float64),
    }


class Linear:
    """This predicts from saved weights, as the classifier that they came from did."""

    def __init__(self, saved: Saved, features: Callable[[Inputs], Any] = np.asarray) -> None:
        """`features` turns the inputs into what the weights multiply [texts, width]."""
        self.classes_, self._multi_label = np.array(saved["labels"]), saved["multi_label"]
        self._state, self._features = saved["estimator"], features

    def decision_function(self, inputs: Inputs) -> np.ndarray:
        """Give each label's score [texts, labels], or only the second's of two exclusive ones."""
        coef, intercept = self._state["coef"].numpy(), self._state["intercept"].numpy()
        return self._features(inputs) @ coef.T + intercept

    def predict(self, inputs: Inputs) -> np.ndarray:
        scores = self.decision_function(inputs)
        if self._multi_label:
            return (scores > 0).astype(np.int8)
        is_binary = scores.shape[1] == 1
        return self.classes_[(scores[:, 0] > 0).astype(int) if is_binary else scores.argmax(axis=1)]


def write_linear(saved: Saved, options: Mapping[str, Any], folder: Path) -> None:
    """Write a classifier's tensors under scikit-learn's names, with its configuration."""
    state = saved["estimator"]
    tensors = {k: v.contiguous() for k, v in state.items() if isinstance(v, torch.Tensor)}
    (folder / "model.safetensors").write_bytes(save(tensors))
    write_config(saved, options, folder)


def write_config(saved: Saved, options: Mapping[str, Any], folder: Path) -> None:
    """Write a classifier's labels, in the order of its outputs, and how it reads texts."""
    config = {"labels": saved["labels"], "multi_label": saved["multi_label"], **options}
    (folder / "config.json").write_text(json.dumps(config, indent=1) + "\n")
