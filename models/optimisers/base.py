"""An optimiser is an update rule with the schedule of its learning rate over a whole run."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.sgd import sgd

from models.recipe import Recipe


class Group(NamedTuple):
    """These parameters learn at `rate` times the recipe's learning rate."""

    parameters: list[Tensor]
    rate: float = 1.0
    decays: bool = False  # whether weight decay applies
    # AdamW gives each of these two kinds among the parameters a rate of its own.
    word_tables: frozenset[Tensor] = frozenset()  # which have a row for each word
    backbone_matrices: frozenset[Tensor] = frozenset()


class RunLength(NamedTuple):
    steps: int
    epoch_steps: int


class Optimiser:
    """This is plain SGD at a constant rate. A subclass overrides `rate`, `update` or both.

    A schedule that reacts to the validation loss asks for reviews. They are apart from the run's
    checks, which alone choose the weights that are kept and are the same for every model.
    """

    def __init__(self, recipe: Recipe, groups: list[Group], length: RunLength) -> None:
        self.recipe, self.groups = recipe, groups
        self.length = length
        self.parameters = [parameter for group in groups for parameter in group.parameters]
        self.reviews: list[float] = []  # validation losses
        self._means: list[Tensor] = []  # averaged weights, which are evaluated if there are any

    @property
    def averages(self) -> bool:
        return bool(self._means)

    @torch.no_grad()
    def step(self, done: int, weight: float) -> None:
        """After `done` steps, apply the gradients at `weight` times the rate, and clear them."""
        if limit := self.recipe.get("clip"):
            torch.nn.utils.clip_grad_norm_(self.parameters, limit, foreach=True)
        if warming := self.recipe.get("warm_up_share", 0) * self.length.steps:
            weight *= min(1, (done + 1) / warming)
        self.update(weight * self.rate(done))

    def rate(self, done: int) -> float:
        """Return the learning rate after `done` steps."""
        return float(self.recipe["learning_rate"])

    def update(self, rate: float) -> None:
        """Apply the gradients at the learning rate `rate`, and clear them."""
        plain: Any = {"momentum": 0, "dampening": 0, "nesterov": False, "maximize": False}
        for group in self.groups:
            gradients = take_gradients(group)
            decay = self.recipe["weight_decay"] if group.decays else 0
            settings = {"lr": rate * group.rate, "weight_decay": decay, "has_sparse_grad": True}
            sgd([*gradients], [*gradients.values()], [None] * len(gradients), **plain | settings)

    def wants_review(self, done: int) -> bool:
        """Say whether the schedule needs the validation loss after `done` steps."""
        return False

    def review(self, done: int, valid_loss: float) -> None:
        self.reviews.append(valid_loss)

    def _stalls(self) -> Iterator[int]:
        """Yield, for each review, how many in a row have brought no gain."""
        best, waited = math.inf, 0
        for loss in self.reviews:
            best, waited = min(best, loss), 0 if loss < best else waited + 1
            yield waited

    def has_settled(self, valid_losses: Sequence[float]) -> bool:
        """Say whether the run stops early, given the loss at each check so far."""
        return False

    @contextmanager
    def judged_weights(self) -> Iterator[None]:
        """Put the averaged weights, if there are any, in the model for the length of a block."""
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
        return {"reviews": self.reviews, "means": self._means}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reviews, device = list(state.get("reviews", ())), self.parameters[0].device
        self._means = [mean.to(device, copy=True) for mean in state.get("means", ())]


def take_gradients(group: Group) -> dict[Tensor, Tensor]:
    """Clear a group's gradients, and return those that there were by their parameter."""
    gradients = {weight: weight.grad for weight in group.parameters if weight.grad is not None}
    for weight in gradients:
        weight.grad = None
    return gradients


def cloned(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]
