"""An optimiser that needs no length in advance: it runs until validation stops improving."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from models.descent import Descent, Pace
from models.optimisers.adam import Adam, Group
from models.recipe import Recipe

# The mean takes in the weights this often; a step of it costs as much as reading them all.
SAMPLES_AN_EPOCH = 24


class AveragedAdam(Descent):
    """AdamW at a constant rate. A moving mean of the weights is what is judged, which gives at
    every check the gain that a falling rate gives only at the end."""

    def __init__(self, recipe: Recipe, groups: list[Group], pace: Pace) -> None:
        super().__init__(recipe, groups, pace)
        self._adam = Adam(groups)
        self._means = [parameter.detach().clone() for parameter in self.parameters]
        self._decaying = {
            p: g.rate for g in groups if g.decays for p in g.parameters if p.dim() > 1
        }
        self._interval = max(1, pace.epoch_steps // SAMPLES_AN_EPOCH)

    @torch.no_grad()
    def step(self, done: int, weight: float) -> None:
        super().step(done, weight)
        if (done + 1) % self._interval == 0:
            remembered = self.recipe["average_share"] * (done + 1)
            torch._foreach_lerp_(self._means, self.parameters, min(1, self._interval / remembered))

    def update(self, rate: float) -> None:
        shrink = rate * self.recipe["weight_decay"]
        factors = [1 - shrink * own for own in self._decaying.values()]
        torch._foreach_mul_(list(self._decaying), factors)
        self._adam.step(rate)

    def has_settled(self, valid_losses: Sequence[float]) -> bool:
        *earlier, last = valid_losses
        return min(earlier, default=math.inf) - last < self.recipe["least_gain"]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), **self._adam.state_dict(), "means": self._means}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._adam.load_state_dict(state)
        for mean, saved in zip(self._means, state["means"], strict=True):
            mean.copy_(saved)
