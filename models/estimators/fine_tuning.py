"""This module fine-tunes all the weights of a pretrained encoder, under a classification head."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.hardware import seeded, upload
from models.optimisers.adam import LinearAdam
from models.optimisers.base import Group, RunLength
from models.pretrained.encoding import TextEncoder
from models.recipe import Recipe

# The head starts from nothing, so it learns at so many times the rate of the pretrained weights.
_HEAD_RATE = 10
_SORTED_STEPS = 20  # the texts of so many steps are sorted by length together
_SCHEDULE = {"warm_up_share": 0.1, "decay_share": 0.9, "clip": 1.0}


def epoch_count(recipe: Recipe, texts: int) -> int:
    """Give few texts more epochs, since a short run leaves the head near its random start."""
    epoch_steps = math.ceil(texts / recipe["texts_per_step"])
    return max(recipe["epochs"], math.ceil(recipe["fewest_steps"] / epoch_steps))


class _AdamW(LinearAdam):
    decouples_decay = True


class FineTuned:
    """This has scikit-learn's interface. Once fitted, its `encoder.network` is a sequence
    classifier of `transformers`, whose outputs are in the order of `classes_`."""

    def __init__(self, recipe: Recipe, multi_label: bool, seed: int, device: str) -> None:
        self._recipe, self._multi_label = recipe, multi_label
        self._seed, self._device = seed, device
        self._scored: tuple[list[str], np.ndarray] | None = None  # the last texts, and their logits

    def fit(self, texts: list[str], targets: np.ndarray) -> Self:
        if self._multi_label:
            self.classes_, targets = np.arange(targets.shape[1]), targets.astype(np.float32)
        else:
            self.classes_, targets = np.unique(targets, return_inverse=True)
        with seeded(torch.device(self._device), self._seed):
            self.encoder = self._with_head(list(map(str, self.classes_)))
            self._train(self.encoder.tokenise(texts), targets)
        self._scored = None
        return self

    def restore(self, labels: list[str], weights: Mapping[str, Tensor]) -> Self:
        """Take over a fitted network's weights, whose outputs are in the order of `labels`."""
        self.classes_ = np.array(labels)
        with seeded(torch.device(self._device), self._seed):  # leaves the caller's generator alone
            self.encoder = self._with_head(labels)
        self.encoder.network.load_state_dict(weights)
        return self

    def _with_head(self, labels: list[str]) -> TextEncoder:
        return TextEncoder(
            self._recipe,
            self._device,
            id2label=dict(enumerate(labels)),
            label2id={name: number for number, name in enumerate(labels)},
            problem_type=f"{'multi' if self._multi_label else 'single'}_label_classification",
        )

    def _train(self, tokens: list[np.ndarray], targets: np.ndarray) -> None:
        encoder, network = self.encoder, self.encoder.network.train()
        # BERT's pooler counts as part of the head, since few encoders have trained it for this.
        weights, prefix = dict(network.named_parameters()), f"{network.base_model_prefix}."
        names = [name for name in weights if name.startswith(prefix) and ".pooler." not in name]
        pretrained, head = [weights.pop(name) for name in names], list(weights.values())
        groups = [Group(pretrained, decays=True), Group(head, _HEAD_RATE)]
        steps = list(self._steps(np.array([len(row) for row in tokens])))
        length = RunLength(len(steps), len(steps) // epoch_count(self._recipe, len(tokens)))
        optimiser = _AdamW({**self._recipe, **_SCHEDULE}, groups, length)
        for done, step in enumerate(steps):
            # Long texts make several batches of one step, so memory does not grow with them.
            for rows, inputs in encoder.batches([tokens[text] for text in step]):
                with encoder.computing():
                    logits = network(**inputs).logits.float()
                loss = self._summed_loss(logits, upload(targets[step[rows]], encoder.device))
                (loss / len(step)).backward()
            optimiser.step(done, 1.0)
        network.eval()

    def _steps(self, lengths: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the texts of each step. They are of similar length, so little is padding."""
        random, size = np.random.default_rng(self._seed), self._recipe["texts_per_step"]
        for _ in range(epoch_count(self._recipe, len(lengths))):
            order, steps = random.permutation(len(lengths)), []
            for pool in _pieces(order, _SORTED_STEPS * size):
                steps += _pieces(pool[np.argsort(lengths[pool], kind="stable")], size)
            yield from (steps[number] for number in random.permutation(len(steps)))

    def _summed_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self._multi_label:
            return functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
        return functional.cross_entropy(logits, targets, reduction="sum")

    @torch.no_grad()
    def decision_function(self, texts: Sequence[str]) -> np.ndarray:
        """Give the logits [texts, labels]. Straight after `predict`, they cost nothing."""
        if self._scored is None or self._scored[0] != list(texts):
            logits = np.zeros((len(texts), len(self.classes_)), np.float32)
            with self.encoder.computing():
                for rows, inputs in self.encoder.batches(self.encoder.tokenise(texts)):
                    logits[rows] = self.encoder.network(**inputs).logits.float().cpu().numpy()
            if not np.isfinite(logits).all():
                raise FloatingPointError("its training diverged, so lower its learning_rate")
            self._scored = list(texts), logits
        return self._scored[1]

    def predict(self, texts: Sequence[str]) -> np.ndarray:
        logits = self.decision_function(texts)
        if self._multi_label:
            return (logits > 0).astype(np.int8)
        return self.classes_[logits.argmax(axis=1)]


def _pieces(numbers: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(numbers, range(size, len(numbers), size))
