"""These policies fine-tune a model. They differ in which weights learn, and from which text."""

import math
from typing import ClassVar

import numpy as np

from corpora.dataset import Documents
from models.batching.batches import batch_count, shuffled_batches
from models.optimisers.base import Group
from models.updating.method import Choice
from models.updating.policy import Policy, fit


class FineTuning(Policy):
    """The whole network learns from the new text. A model of time keeps its forecast.

    `epochs` counts passes over the new text, so old text takes a share of the steps and adds none.
    """

    starts: ClassVar = {"learning_rate": 0.004, "epochs": 2.0}
    highest: ClassVar = {"epochs": 4}

    def groups(self) -> list[Group]:
        """Give the weights that learn."""
        return self.model.groups()[:1]

    def text(self, new: Documents, choice: Choice) -> Documents:
        """Give the documents to learn from."""
        return new

    def update(self, new: Documents, choice: Choice) -> int:
        text, size = self.text(new, choice), self.model.recipe["tokens_per_step"]
        steps = math.ceil(choice["epochs"] * batch_count(new, size))
        batches = shuffled_batches(text, size, self.seed + self.timestep, self.model.device)
        fit(self.model, self.groups(), batches, steps, choice["learning_rate"])
        return steps


class BiasOnly(FineTuning):
    """Only the output layer's biases learn, which follows how common each word is."""

    starts: ClassVar = {"learning_rate": 0.03, "epochs": 1.0}

    def groups(self) -> list[Group]:
        return [Group([weight for weight in self.model.head.parameters() if weight.dim() == 1])]


class Replay(FineTuning):
    """The new text is mixed with `replay` times as many documents, drawn from all the past."""

    rereads_text = True
    starts: ClassVar = {**FineTuning.starts, "replay": 1.0}

    def text(self, new: Documents, choice: Choice) -> Documents:
        old = np.random.default_rng([self.seed, self.timestep]).permutation(
            len(self.seen) - len(new)
        )
        return self.seen.take(old[: math.ceil(choice["replay"] * len(new))]).followed_by(new)


class SlidingWindow(FineTuning):
    """The network learns from the new text and from that of `periods` periods before it."""

    rereads_text = True
    starts: ClassVar = {**FineTuning.starts, "periods": 2.0}

    def text(self, new: Documents, choice: Choice) -> Documents:
        first = new.timesteps.min() - math.ceil(choice["periods"])
        return self.seen.take(self.seen.timesteps >= first)
