"""L2-penalised logistic regression, softmax or one sigmoid a label, solved to convergence."""

import copy
import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

ROWS = 2048  # documents at a time, which bounds memory and keeps the logits in cache
ITERATIONS = 30  # of L-BFGS, before the curvature is measured again
ROUNDS, HISTORY = 20, 10
TOLERANCE = 2e-5  # nats a document: how far above its minimum the loss may be estimated to be


class LogisticRegression:
    """Minimises mean cross-entropy + l2/2 * |weights|^2 on standardised features; biases are free.

    The features are rotated onto their principal axes, which changes neither term but makes the
    Hessian nearly diagonal. Scaled by that diagonal, L-BFGS needs few iterations.
    """

    def __init__(self, features: Tensor, targets: Tensor, multi_label: bool) -> None:
        self.multi_label, self.l2, self.converged = multi_label, math.inf, False
        spread, self._mean = torch.std_mean(features, 0, correction=0)
        self._range = features.amin(0), features.amax(0)
        # A feature that is constant but for rounding must not be blown up into a signal.
        varies = spread > 1e-5 * self._mean.abs()
        scale = torch.where(varies, 1 / spread, 0)
        standard = (features - self._mean) * scale
        axes = torch.linalg.eigh((standard.T @ standard).double()).eigenvectors
        self._projection = scale[:, None] * axes.float()  # [width, width]
        self._blocks = list(zip(self._inputs(features), targets.split(ROWS), strict=True))
        self._documents = len(features)
        share = (targets.sum(0) + 0.5) / (len(targets) + 1)
        self._weights = torch.zeros(features.shape[1] + 1, len(share))  # the last row is the bias
        self._weights[-1] = share.logit() if multi_label else share.log()

    def fit(self, l2: float, tolerance: float = TOLERANCE) -> Self:
        """The solution for `l2`, started from this one, which is left as it is."""
        fitted = copy.copy(self)
        fitted.l2 = l2
        for _ in range(ROUNDS):
            fitted.converged = fitted._descend(tolerance)
            if fitted.converged:
                break
        return fitted

    def logits(self, features: Tensor) -> Iterator[Tensor]:
        """[documents, labels], a block of documents at a time."""
        return (inputs @ self._weights for inputs in self._inputs(features))

    def loss(self, features: Tensor, targets: Tensor) -> float:
        blocks = zip(self.logits(features), targets.split(ROWS), strict=True)
        return sum(self._cross_entropy(*block)[0] for block in blocks) / len(features)

    def _inputs(self, features: Tensor) -> Iterator[Tensor]:
        for block in features.split(ROWS):
            # A latent state forecast far beyond its training range would outvote the words.
            centred = block.clamp(*self._range) - self._mean
            yield F.pad(centred @ self._projection, (0, 1), value=1.0)

    def _cross_entropy(self, logits: Tensor, targets: Tensor) -> tuple[float, Tensor]:
        """The summed loss, and its gradient with respect to the logits."""
        wanted = targets.view(torch.uint8).float()
        if self.multi_label:
            loss = F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
            return float(loss), logits.sigmoid_().sub_(wanted)
        logs = logits.log_softmax(1)
        return -_dot(logs, wanted), logs.exp_().sub_(wanted)

    def _penalty(self) -> Tensor:
        return F.pad(torch.full((len(self._weights) - 1, 1), self.l2), (0, 0, 0, 1))

    def _objective(self, weights: Tensor) -> tuple[float, Tensor]:
        gradient = self._penalty() * weights
        total = _dot(gradient, weights) / 2
        for inputs, targets in self._blocks:
            loss, errors = self._cross_entropy(inputs @ weights, targets)
            total += loss / self._documents
            gradient.addmm_(inputs.T, errors, alpha=1 / self._documents)
        return total, gradient

    def _curvature(self) -> Tensor:
        """The Hessian's diagonal."""
        curvature = torch.zeros_like(self._weights)
        for inputs, _ in self._blocks:
            logits = inputs @ self._weights
            chance = logits.sigmoid_() if self.multi_label else logits.softmax(1)
            curvature.addmm_(inputs.square().T, chance * (1 - chance))
        return curvature / self._documents + self._penalty() + 1e-7

    def _descend(self, tolerance: float) -> bool:
        """One round of L-BFGS; whether it converged. `torch.optim`'s takes seconds to import."""
        curvature = self._curvature()
        history: deque[tuple[Tensor, Tensor]] = deque(maxlen=HISTORY)
        loss, gradient = self._objective(self._weights)
        for _ in range(ITERATIONS):
            direction = _newton_direction(gradient, curvature, history)
            descent = _dot(gradient, direction)
            if max(descent, _dot(gradient, gradient / curvature)) / 2 < tolerance:
                return True
            for length in (0.5**halvings for halvings in range(20)):
                weights = self._weights - length * direction
                new_loss, new_gradient = self._objective(weights)
                if new_loss <= loss - 1e-4 * length * descent:
                    break
            else:
                return False
            move, change = weights - self._weights, new_gradient - gradient
            if _dot(move, change) > 0:
                history.append((move, change))
            self._weights, loss, gradient = weights, new_loss, new_gradient
        return False


def _dot(first: Tensor, second: Tensor) -> float:
    return float(first.flatten() @ second.flatten())


def _newton_direction(
    gradient: Tensor, curvature: Tensor, history: Sequence[tuple[Tensor, Tensor]]
) -> Tensor:
    """The inverse Hessian times the gradient, from past moves and the changes of gradient."""
    direction, shares = gradient.clone(), []
    for move, change in reversed(history):
        shares.append(_dot(move, direction) / _dot(move, change))
        direction.sub_(change, alpha=shares[-1])
    direction /= curvature
    for move, change in history:
        direction.add_(move, alpha=shares.pop() - _dot(change, direction) / _dot(move, change))
    return direction
