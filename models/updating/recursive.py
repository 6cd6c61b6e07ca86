"""Recursive inference makes the -F models: it scores a timestep, learns from it, and moves on.

A model with a chain of posteriors fits only the new timestep's; any other is fine-tuned whole.
Either way dropout is off, Adam starts afresh, and its rate falls linearly to zero.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from corpora.dataset import Documents
from corpora.errors import InputError
from models.batching.batches import batch_count, shuffled_batches
from models.conditioning import Filtering
from models.language_model import LanguageModel
from models.optimisers.base import Group
from models.recipe import rounded, total_steps
from models.updating.method import Choice, Tried
from models.updating.policy import Policy, fit

RATE_FACTORS = (1 / 3, 1, 3)
FEWEST_STEPS, USUAL_STEPS, MOST_STEPS = 6, 40, 200


class RecursiveInference(Policy):
    has_features = True

    def own_model(self) -> LanguageModel:
        if self.model is self.trained and isinstance(self.model.conditioning, Filtering):
            frozen = {id(weight): weight for weight in self.model.parameters()}  # not copied
            self.model = copy.deepcopy(self.model, frozen)
        return super().own_model()

    def update(self, new: Documents, choice: Choice) -> int:
        model, chain = self.model, self.model.conditioning
        if not isinstance(chain, Filtering):
            return self._fit(model.groups(), new, choice)
        chain.skip_to(self.timestep)
        posterior = chain.next_posterior(new, model.recipe["tokens_per_step"])
        model.conditioning = posterior
        try:
            steps = self._fit(posterior.groups(), new, choice)
        finally:
            model.conditioning = chain
        chain.append(posterior)
        return steps

    def pass_time(self, timestep: int) -> None:
        """Leave the period's posterior at its prior."""
        if isinstance(chain := self.own_model().conditioning, Filtering):
            chain.skip_to(timestep + 1)

    def _fit(self, groups: list[Group], new: Documents, choice: Choice) -> int:
        model, size = self.model, self.model.recipe["tokens_per_step"]
        # The cap on epochs keeps a thin timestep from being learnt by heart.
        steps = min(choice["steps"], math.ceil(choice["epochs"] * batch_count(new, size)))
        dated = replace(new, timesteps=np.full(len(new), self.timestep))
        batches = shuffled_batches(dated, size, self.seed, model.device)
        fit(model, groups, batches, steps, choice["learning_rate"])
        return steps

    def choose(self) -> dict[str, Any]:
        if len(self.data.valid) > 1:
            return super().choose()
        # Nothing can be held out, so the model's own rate stands.
        return self._candidate(self.data.valid, 1, self._most_steps() // 2) | {"tried": []}

    def search(self, past: Documents, held_out: Documents) -> Iterator[Tried]:
        for steps in (self._most_steps() // 2, self._most_steps()):
            for factor in RATE_FACTORS:
                yield self.attempt(past, held_out, self._candidate(past, factor, steps))

    def _most_steps(self) -> int:
        """Limit a fit so that following the whole future takes a third of training's steps."""
        later = max(6, self.data.timesteps - self.data.train_timesteps - 1)
        affordable = total_steps(self.model.recipe, self.data) // (3 * later)
        return min(MOST_STEPS, max(FEWEST_STEPS, affordable))

    def _candidate(self, past: Documents, factor: float, steps: int) -> dict[str, Any]:
        if self.spec.adaptation_rate is None:
            raise InputError(f"{self.spec.title} has no way to learn from a new period.")
        # A short fit needs a higher rate, or it could not follow a sharp change.
        rate = rounded(self.spec.adaptation_rate * factor * math.sqrt(USUAL_STEPS / steps))
        epochs = steps / batch_count(past, self.model.recipe["tokens_per_step"])
        return {"learning_rate": rate, "steps": steps, "epochs": epochs}
