"""These optimisers are SGD under the schedules of published language models."""

import math
from typing import Any

from torch import Tensor

from models.optimisers.base import Group, Optimiser, RunLength, cloned
from models.recipe import Recipe


class SGD(Optimiser):
    """The rate is divided by `decay_factor` at `decay_cuts` even intervals in the last
    `decay_share` of the run, and multiplied by `stall_factor` after each epoch without gain."""

    def wants_review(self, done: int) -> bool:
        return self.recipe["stall_factor"] < 1 and done % self.length.epoch_steps == 0

    def rate(self, done: int) -> float:
        recipe, steps = self.recipe, self.length.steps
        decaying = round(recipe["decay_share"] * steps)
        since = done - (steps - decaying)
        cuts = 0 if since < 0 else 1 + since * recipe["decay_cuts"] // decaying
        stalls = sum(map(bool, self._stalls()))
        fall = recipe["decay_factor"] ** -cuts * recipe["stall_factor"] ** stalls
        return float(recipe["learning_rate"] * fall)


class AveragedSGD(Optimiser):
    """NT-ASGD keeps its rate constant, and evaluates the mean of the weights since a trigger.

    The trigger is an epoch worse than the best of those before the latest `patience`, or else the
    start of the last `average_share` of the run. The last `fine_tune_share` begins again from the
    best weights so far, with a new mean.
    """

    def __init__(self, recipe: Recipe, groups: list[Group], length: RunLength) -> None:
        super().__init__(recipe, groups, length)
        self._latest_start = length.steps - round(recipe["average_share"] * length.steps)
        self._fine_tuning_start = length.steps - round(recipe["fine_tune_share"] * length.steps)
        self._best: list[Tensor] = []
        self._averaged = 0

    def step(self, done: int, weight: float) -> None:
        if done >= self._latest_start and not self.averages:
            self._start_averaging()
        super().step(done, weight)
        if self.averages:
            self._averaged += 1
            for mean, parameter in zip(self._means, self.parameters, strict=True):
                mean.lerp_(parameter.detach(), 1 / self._averaged)

    def rate(self, done: int) -> float:
        fine_tuning = done >= self._fine_tuning_start
        return super().rate(done) * (self.recipe["fine_tune_rate"] if fine_tuning else 1)

    def wants_review(self, done: int) -> bool:
        start = self._fine_tuning_start
        return done == start or (done < start and done % self.length.epoch_steps == 0)

    def review(self, done: int, valid_loss: float) -> None:
        if self.recipe["fine_tune_share"] and valid_loss < min(self.reviews, default=math.inf):
            self._best = cloned(self._means or self.parameters)
        older = self.reviews[: -self.recipe["patience"]]
        super().review(done, valid_loss)
        if done == self._fine_tuning_start:
            for parameter, best in zip(self.parameters, self._best, strict=False):
                parameter.detach().copy_(best)
            self._best = []
            self._start_averaging()
        elif not self.averages and valid_loss > min(older, default=math.inf):
            self._start_averaging()

    def _start_averaging(self) -> None:
        self._averaged, self._means = 0, cloned(self.parameters)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"best": self._best, "averaged": self._averaged}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._best, self._averaged = list(state["best"]), state["averaged"]
