"""Adam's update rule serves four optimisers, which differ in their decay and their schedules."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from models.optimisers.base import Group, Optimiser, RunLength, cloned, take_gradients
from models.recipe import Recipe

# The moving average samples the weights this often, as a sample costs as much as reading them all.
SAMPLES_AN_EPOCH = 24
USUAL_BETAS = 0.9, 0.999


class Adam:
    """This applies torch's fused Adam, with weight decay added to the gradient. A sparse gradient
    moves only the rows that it names, each of which it must name once.

    `torch.optim.Adam` refuses sparse gradients, and takes seconds to import torch's compiler.
    """

    def __init__(
        self,
        groups: list[Group],
        weight_decay: float = 0.0,
        betas: tuple[float, float] = USUAL_BETAS,
    ) -> None:
        self._groups, self._weight_decay = groups, weight_decay
        self._settings: dict[str, Any] = {"beta1": betas[0], "beta2": betas[1], "eps": 1e-8}
        self._settings |= {"fused": True, "amsgrad": False, "maximize": False}
        weights = [weight for group in groups for weight in group.parameters]
        self._moments = {w: [torch.zeros_like(w), torch.zeros_like(w)] for w in weights}
        self._steps = {w: w.new_zeros((), dtype=torch.float32) for w in weights}

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients and clear them."""
        for group in self._groups:
            dense, gradients = [], take_gradients(group)
            for weight in group.parameters:
                gradient, moments = gradients.get(weight), self._moments[weight]
                if gradient is None:
                    self._steps[weight] += 1  # a checkpoint holds one count for all weights
                elif not gradient.is_sparse:
                    dense.append([weight, gradient, *moments, self._steps[weight]])
                else:
                    rows, tables = gradient._indices()[0], [weight, *moments]
                    parts = [table.index_select(0, rows) for table in tables]
                    values, steps = gradient._values().contiguous(), self._steps[weight]
                    self._update([[parts[0], values, *parts[1:], steps]], group, learning_rate)
                    for table, part in zip(tables, parts, strict=True):
                        table.index_copy_(0, rows, part)
            if dense:
                self._update(dense, group, learning_rate)

    def _update(self, tensors: list[list[Tensor]], group: Group, learning_rate: float) -> None:
        weights, gradients, means, squares, steps = map(list, zip(*tensors, strict=True))
        decay = self._weight_decay if group.decays else 0.0
        settings = {"lr": learning_rate * group.rate, "weight_decay": decay, **self._settings}
        adam(weights, gradients, means, squares, [], steps, **settings)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": next(iter(self._steps.values())), "moments": list(self._moments.values())}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for weight, saved in zip(self._moments, state["moments"], strict=True):
            self._steps[weight].copy_(state["steps"])
            for moment, value in zip(self._moments[weight], saved, strict=True):
                moment.copy_(value)


def scheduled(learning_rate: float, step: int, steps: int, decay_share: float) -> float:
    """Return a rate that falls linearly to zero over the last `decay_share` of the steps."""
    return learning_rate * min(1.0, (steps - step) / max(1.0, decay_share * steps))


class LinearAdam(Optimiser):
    """This is Adam at a rate that falls linearly to zero over the last `decay_share` of the run."""

    betas = USUAL_BETAS
    # Whether weight decay shrinks the matrices, as in AdamW, instead of adding to every gradient.
    decouples_decay = False

    def __init__(self, recipe: Recipe, groups: list[Group], length: RunLength) -> None:
        super().__init__(recipe, groups, length)
        self._adam = Adam(groups, 0 if self.decouples_decay else recipe["weight_decay"], self.betas)

    def rate(self, done: int) -> float:
        return scheduled(super().rate(done), done, self.length.steps, self.recipe["decay_share"])

    def update(self, rate: float) -> None:
        if self.decouples_decay:
            self._shrink_matrices(rate * self.recipe["weight_decay"])
        self._adam.step(rate)

    def _shrink_matrices(self, share: float) -> None:
        for group in self.groups:
            if group.decays and (matrices := [w for w in group.parameters if w.dim() > 1]):
                torch._foreach_mul_(matrices, 1 - share * group.rate)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | self._adam.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._adam.load_state_dict(state)


class AdamW(LinearAdam):
    """This is AdamW with a rate for each kind of weight. A word's vector learns only from the few
    batches that hold the word, so it needs a rate that would ruin the backbone's matrices."""

    decouples_decay = True

    def __init__(self, recipe: Recipe, groups: list[Group], length: RunLength) -> None:
        self.betas = recipe["beta1"], USUAL_BETAS[1]
        parted = []
        for group in groups:
            others = {*group.parameters} - group.word_tables - group.backbone_matrices
            for kind, rate in (
                (group.word_tables, recipe["embedding_rate"]),
                (group.backbone_matrices, recipe["backbone_rate"]),
                (others, 1),
            ):
                if weights := [weight for weight in group.parameters if weight in kind]:
                    parted.append(Group(weights, group.rate * rate, group.decays))
        super().__init__(recipe, parted, length)


class RMSProp(LinearAdam):
    """This is Adam without momentum, as Melis et al. use it. The rate falls tenfold, once: after
    `patience` epochs without gain, or for the last `decay_share` of the run."""

    betas = 0.0, USUAL_BETAS[1]

    def wants_review(self, done: int) -> bool:
        return done % self.length.epoch_steps == 0

    def rate(self, done: int) -> float:
        late = done >= (1 - self.recipe["decay_share"]) * self.length.steps
        stalled = max(self._stalls(), default=0) >= self.recipe["patience"]
        return float(self.recipe["learning_rate"] / (10 if late or stalled else 1))


class AveragedAdam(LinearAdam):
    """This is AdamW at a constant rate, with early stopping. A moving average of the weights is
    evaluated, which gives at every check the gain that a falling rate gives only at the end."""

    decouples_decay = True

    def __init__(self, recipe: Recipe, groups: list[Group], length: RunLength) -> None:
        super().__init__(recipe, groups, length)
        self._means = cloned(self.parameters)
        self._interval = max(1, length.epoch_steps // SAMPLES_AN_EPOCH)

    @torch.no_grad()
    def step(self, done: int, weight: float) -> None:
        super().step(done, weight)
        if (done + 1) % self._interval == 0:
            remembered = self.recipe["average_share"] * (done + 1)
            torch._foreach_lerp_(self._means, self.parameters, min(1, self._interval / remembered))

    def rate(self, done: int) -> float:
        return float(self.recipe["learning_rate"])

    def has_settled(self, valid_losses: Sequence[float]) -> bool:
        *earlier, last = valid_losses
        return min(earlier, default=math.inf) - last < self.recipe["least_gain"]
