"""This declares the `encoder` classifier: a pretrained encoder, frozen or fine-tuned."""

import copy
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from corpora.dataset import Dataset
from corpora.errors import InputError
from models.estimators.classifier import ClassifierSpec, Saved
from models.estimators.fine_tuning import FineTuned
from models.estimators.linear import Linear, linear_state, write_linear
from models.estimators.spec import Searched
from models.pretrained.encoding import BATCH_TOKENS, TextEncoder, check_encoder, encoder_sizes
from models.pretrained.source import files_of, find_snapshot
from models.pretrained.spec import among, tidy
from models.recipe import COUNT, POSITIVE, SWITCH, TEXT, WEIGHT, Range, Recipe, Rule, rounded

# These decide what the encoder is and how it reads, so all the runs of a search share them.
# E5-small is openly licensed, and classifies as well as an encoder that takes three times as long.
USUAL = {
    "source": "intfloat/e5-small-v2",
    "revision": "main",
    "adaptation": "none",
    "tokens_per_text": 512,
    "mixed_precision": True,
}
_FROZEN = {"c": 0.01}
_FINE_TUNED = {"weight_decay": 0.01, "epochs": 3, "fewest_steps": 100, "texts_per_step": 16}
# A wider encoder needs a lower rate. With 768 units, as in BERT, this gives the customary 3.5e-5.
_RATE, _RATE_UNITS, _RATE_POWER = 1e-4, 384, 1.5
_FEWEST_TOKENS = 8  # of a text, so that the special tokens leave room for words
_LIBRARY_BYTES = 300 * 2**20  # of transformers and scikit-learn


class Encoder(ClassifierSpec):
    """Frozen, it is a logistic regression on vectors that are made once."""

    name, title = "encoder", "Encoder"
    embeds, is_random = True, False
    choices: Recipe = USUAL
    rules: ClassVar = {
        **dict.fromkeys(("source", "revision", "snapshot"), TEXT),
        **dict.fromkeys(("epochs", "fewest_steps", "texts_per_step"), COUNT),
        **dict.fromkeys(("c", "learning_rate"), POSITIVE),
        "adaptation": among(("none", "full")),
        "tokens_per_text": Rule(
            f"a whole number, at least {_FEWEST_TOKENS}", (int,), lambda n: n >= _FEWEST_TOKENS
        ),
        "mixed_precision": SWITCH,
        "weight_decay": WEIGHT,
    }

    def given(self, chosen: Recipe) -> Self:
        choices = {key: chosen.get(key, value) for key, value in self.choices.items()}
        for key, value in choices.items():
            self.rules[key].check(key, value)
        spec = copy.copy(self)
        spec.choices = choices | {"adaptation": tidy(choices["adaptation"])}
        spec.embeds = spec.choices["adaptation"] == "none"
        spec.is_large = spec.is_random = not spec.embeds
        return spec

    def recipe(self) -> dict[str, Any]:
        snapshot = find_snapshot(self.choices["source"], self.choices["revision"])
        recipe = {**self.choices, "snapshot": snapshot}
        if self.embeds:
            return recipe | _FROZEN
        rate = _RATE * (_RATE_UNITS / encoder_sizes(snapshot).units) ** _RATE_POWER
        return recipe | _FINE_TUNED | {"learning_rate": rounded(rate)}

    def space(self) -> Mapping[str, Searched]:
        if self.embeds:
            return {"c": {"low": 1e-4, "high": 1, "log": True}}
        return {
            "learning_rate": asdict(Range.around(self.recipe()["learning_rate"], 4)),
            "epochs": {"low": 2, "high": 5},
        }

    def check(self, recipe: Recipe) -> None:
        for key, value in recipe.items():
            self.rules[key].check(key, value)
        choices = self.given(recipe).choices
        if varied := [key for key in choices if choices[key] != self.choices[key]]:
            raise InputError(
                f"An encoder's {varied[0]} cannot be searched. To compare values, give each a "
                'recipe table of its own, with base = "encoder".'
            )

    def supplies(self, recipe: Recipe) -> dict[str, list[Path]]:
        check_encoder(recipe)
        return {recipe["snapshot"]: files_of(recipe["snapshot"])}

    def embed(self, recipe: Recipe, texts: list[str], device: str) -> np.ndarray:
        return TextEncoder(recipe, device).embed(texts)

    def build(self, recipe: Recipe, multi_label: bool, seed: int, device: str) -> Any:
        if not self.embeds:
            return FineTuned(recipe, multi_label, seed, device)
        # These take a second to import, which a study without labels should not wait for.
        from sklearn.linear_model import LogisticRegression
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        layer = LogisticRegression(C=recipe["c"], tol=1e-3, max_iter=300)
        # Some encoders put all texts close together. Once they are spread, one penalty suits all.
        return make_pipeline(StandardScaler(), OneVsRestClassifier(layer) if multi_label else layer)

    def state(self, estimator: Any) -> dict[str, Any]:
        if not self.embeds:
            weights = estimator.encoder.network.state_dict()
            return {"weights": {name: weight.cpu() for name, weight in weights.items()}}
        scaler, layer = estimator
        state = linear_state(layer, len(scaler.mean_))
        # The scaling is linear too, so one layer does both.
        coef = state["coef"] / torch.tensor(scaler.scale_)
        return {"coef": coef, "intercept": state["intercept"] - coef @ torch.tensor(scaler.mean_)}

    def restored(self, recipe: Recipe, saved: Saved, device: str) -> Any:
        if self.embeds:
            return Linear(saved)
        unfitted = FineTuned(recipe, saved["multi_label"], 0, device)
        return unfitted.restore(saved["labels"], saved["estimator"]["weights"])

    def export(self, recipe: Recipe, saved: Saved, folder: Path) -> str:
        if not self.embeds:
            self.restored(recipe, saved, "cpu").encoder.save(folder)
            return "fine-tuned"
        write_linear(saved, {}, folder)
        TextEncoder(recipe, "cpu").save(folder / "encoder")
        return "frozen"

    def network_bytes(self, recipe: Recipe) -> int:
        """Estimate the peak bytes of the encoder at work, which a GPU would hold."""
        units, layers, heads, weights = encoder_sizes(recipe["snapshot"])
        text = min(recipe["tokens_per_text"], BATCH_TOKENS)
        layer = BATCH_TOKENS * (25 * units + 3 * heads * text)
        if self.embeds:  # the weights, with a copy in bfloat16
            return 6 * weights + 4 * layer
        return 18 * weights + 4 * layers * layer  # with gradients, and Adam's two moments

    def memory(self, recipe: Recipe, data: Dataset) -> int:
        assert data.written is not None
        texts = 5 * len(data.written.utf8) + 200 * len(data.written)  # as strings, and as tokens
        # A plan for labels fits on nearly all the vectors, and scikit-learn copies them.
        vectors = 20 * encoder_sizes(recipe["snapshot"]).units if self.embeds else 0
        rows = len(data.written) * (vectors + 16 * len(data.label_names))
        return _LIBRARY_BYTES + self.network_bytes(recipe) + texts + rows
