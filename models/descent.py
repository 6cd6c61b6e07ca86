"""How gradients become weights over a whole run: an update rule with its schedule."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from models.optimisers.adam import Adam, Group, scheduled
from models.recipe import Recipe


class Pace(NamedTuple):
    steps: int  # of the whole run
    epoch_steps: int


class Descent:
    """A schedule that reacts to validation text asks for reviews. They are apart from the run's
    checks, which alone choose the weights that count and are the same for every model."""

    def __init__(self, recipe: Recipe, groups: list[Group], pace: Pace) -> None:
        self.recipe, self.groups, self.pace = recipe, groups, pace
        self.parameters = [parameter for group in groups for parameter in group.parameters]
        self.reviews: list[float] = []
        self._means: list[Tensor] = []  # if any, they are judged in place of the weights

    @property
    def averages(self) -> bool:
        return bool(self._means)

    @torch.no_grad()
    def step(self, done: int, weight: float) -> None:
        """After `done` steps, apply the gradients at `weight` times the rate, and clear them."""
        if limit := self.recipe.get("clip"):
            torch.nn.utils.clip_grad_norm_(self.parameters, limit, foreach=True)
        self.update(weight * self.rate(done))

    def rate(self, done: int) -> float:
        return float(self.recipe["learning_rate"])

    def update(self, rate: float) -> None:
        """Plain gradient descent."""
        for group in self.groups:
            for parameter in group.parameters:
                gradient, parameter.grad = parameter.grad, None
                if gradient is None:
                    continue
                if group.decays and self.recipe["weight_decay"]:
                    gradient = gradient.add(parameter, alpha=self.recipe["weight_decay"])
                parameter.sub_(gradient, alpha=rate * group.rate)

    def wants_review(self, done: int) -> bool:
        return False

    def review(self, done: int, valid_loss: float) -> None:
        self.reviews.append(valid_loss)

    def has_settled(self, valid_losses: Sequence[float]) -> bool:
        """Whether the run ends early, given the loss at each check so far."""
        return False

    @contextmanager
    def judged_weights(self) -> Iterator[None]:
        self._swap_means()
        try:
            yield
        finally:
            self._swap_means()

    @torch.no_grad()
    def _swap_means(self) -> None:
        for parameter, mean in zip(self.parameters, self._means, strict=False):
            held = parameter.clone()
            parameter.copy_(mean)
            mean.copy_(held)

    def state_dict(self) -> dict[str, Any]:
        return {"reviews": self.reviews}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reviews = list(state.get("reviews", ()))


class LinearAdam(Descent):
    """Adam, at a rate that falls linearly to zero over the last `decay_share` of the run."""

    beta1 = 0.9

    def __init__(self, recipe: Recipe, groups: list[Group], pace: Pace) -> None:
        super().__init__(recipe, groups, pace)
        self._adam = Adam(groups, recipe["weight_decay"], self.beta1)

    def rate(self, done: int) -> float:
        return scheduled(super().rate(done), done, self.pace.steps, self.recipe["decay_share"])

    def update(self, rate: float) -> None:
        self._adam.step(rate)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), **self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._adam.load_state_dict(state)


class RMSProp(LinearAdam):
    """Melis's: Adam without momentum. The rate falls tenfold, once: after `patience` epochs
    without gain, or for the last `decay_share` of the run."""

    beta1 = 0.0

    def wants_review(self, done: int) -> bool:
        return done % self.pace.epoch_steps == 0

    def rate(self, done: int) -> float:
        late = done >= (1 - self.recipe["decay_share"]) * self.pace.steps
        stalled = max(_stalls(self.reviews), default=0) >= self.recipe["patience"]
        return float(self.recipe["learning_rate"] / (10 if late or stalled else 1))


class SGD(Descent):
    """The rate is divided by `decay_factor` at `decay_cuts` even intervals in the last
    `decay_share` of the run, and multiplied by `stall_factor` after each epoch without gain."""

    def wants_review(self, done: int) -> bool:
        return self.recipe["stall_factor"] < 1 and done % self.pace.epoch_steps == 0

    def rate(self, done: int) -> float:
        recipe, steps = self.recipe, self.pace.steps
        decaying = round(recipe["decay_share"] * steps)
        since = done - (steps - decaying)
        cuts = 0 if since < 0 else 1 + since * recipe["decay_cuts"] // decaying
        stalls = sum(map(bool, _stalls(self.reviews)))
        fall = recipe["decay_factor"] ** -cuts * recipe["stall_factor"] ** stalls
        return float(recipe["learning_rate"] * fall)


class AveragedSGD(Descent):
    """NT-ASGD: a constant rate, and the mean of the weights since a trigger is what is judged.

    The trigger is an epoch worse than the best of those before the latest `patience`, or else the
    start of the last `average_share` of the run. The last `fine_tune_share` begins again from the
    best weights so far, with a new mean.
    """

    def __init__(self, recipe: Recipe, groups: list[Group], pace: Pace) -> None:
        super().__init__(recipe, groups, pace)
        self._latest_start = pace.steps - round(recipe["average_share"] * pace.steps)
        self._fine_tuning_start = pace.steps - round(recipe["fine_tune_share"] * pace.steps)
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
        return done == start or (done < start and done % self.pace.epoch_steps == 0)

    def review(self, done: int, valid_loss: float) -> None:
        if self.recipe["fine_tune_share"] and valid_loss < min(self.reviews, default=math.inf):
            self._best = _cloned(self._means or self.parameters)
        older = self.reviews[: -self.recipe["patience"]]
        super().review(done, valid_loss)
        if done == self._fine_tuning_start:
            self._load(self._best or self.parameters)
            self._best = []
            self._start_averaging()
        elif not self.averages and valid_loss > min(older, default=math.inf):
            self._start_averaging()

    def _start_averaging(self) -> None:
        self._averaged, self._means = 0, _cloned(self.parameters)

    @torch.no_grad()
    def _load(self, weights: list[Tensor]) -> None:
        for parameter, weight in zip(self.parameters, weights, strict=True):
            parameter.copy_(weight)

    def state_dict(self) -> dict[str, Any]:
        own = {"means": self._means, "best": self._best, "averaged": self._averaged}
        return {**super().state_dict(), **own}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        device = self.parameters[0].device
        self._means = [mean.to(device, copy=True) for mean in state["means"]]
        self._best, self._averaged = list(state["best"]), state["averaged"]


def _cloned(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]


def _stalls(losses: list[float]) -> Iterator[int]:
    """At each review, how many in a row have brought no gain."""
    best, waited = math.inf, 0
    for loss in losses:
        best, waited = min(best, loss), 0 if loss < best else waited + 1
        yield waited
