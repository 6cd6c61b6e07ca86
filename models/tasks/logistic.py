"""This module fits L2-penalised logistic regression, with a softmax or one sigmoid a label."""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import scipy  # which loads its slow `optimize` only in a worker that fits a classifier
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

ROWS = 2048  # documents at a time, which bounds memory and keeps the logits in cache
LOSS_ROWS = 256
ITERATIONS = 30  # of L-BFGS, before the curvature is measured again
ROUNDS = 20
TOLERANCE = 2e-5  # nats a document: how far above its minimum the loss may be estimated to be
_SOLUTION = ("multi_label", "_mean", "_range", "_projection", "_weights")


class LogisticRegression:
    """This minimises mean cross-entropy + l2/2 * |weights|^2 on standardised features.

    Biases are not penalised. Rotating the features onto their principal axes changes neither term,
    but makes the Hessian nearly diagonal. Scaled by that diagonal, L-BFGS needs few iterations.
    The targets [documents, labels] are sparse ones, and only a block of them is ever made dense.
    """

    def __init__(self, features: Tensor, targets: csr_array, multi_label: bool) -> None:
        self.multi_label, self.l2, self.converged = multi_label, math.inf, False
        spread, self._mean = torch.std_mean(features, 0, correction=0)
        self._range = features.amin(0), features.amax(0)
        # A feature that is constant but for rounding must not be blown up into a signal.
        varies = spread > 1e-5 * self._mean.abs()
        scale = torch.where(varies, 1 / spread, 0)
        standard = (features - self._mean) * scale
        axes = torch.linalg.eigh((standard.T @ standard).double()).eigenvectors
        self._projection = scale[:, None] * axes.float()  # [width, width]
        self._blocks = list(zip(self._inputs(features), _split(targets), strict=True))
        self._documents = len(features)
        share = (torch.from_numpy(targets.sum(0)) + 0.5) / (len(features) + 1)
        self._weights = torch.zeros(features.shape[1] + 1, len(share))  # the last row is the bias
        self._weights[-1] = share.logit() if multi_label else share.log()

    def fit(self, l2: float, tolerance: float = TOLERANCE) -> Self:
        """Return the solution for `l2`, started from this one, which is left as it is."""
        fitted = copy.copy(self)
        fitted.l2 = l2
        for _ in range(ROUNDS):
            fitted.converged = fitted._minimise(tolerance)
            if fitted.converged:
                break
        return fitted

    def state_dict(self) -> dict[str, Any]:
        """Give all that `logits` needs, and nothing about any one training document."""
        return {name: getattr(self, name) for name in _SOLUTION}

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> Self:
        """Restore a solution, which can predict but not be fitted further."""
        solution = cls.__new__(cls)
        vars(solution).update(state)
        return solution

    def logits(self, features: Tensor) -> Iterator[Tensor]:
        """Yield logits [documents, labels], a block of documents at a time."""
        return (inputs @ self._weights for inputs in self._inputs(features))

    def loss(self, features: Tensor, targets: csr_array) -> float:
        blocks = zip(self.logits(features), _split(targets), strict=True)
        return sum(self._cross_entropy(*block)[0] for block in blocks) / len(features)

    def _inputs(self, features: Tensor) -> Iterator[Tensor]:
        for block in features.split(ROWS):
            # One feature far beyond its training range would outvote all the others.
            centred = block.clamp(*self._range) - self._mean
            yield F.pad(centred @ self._projection, (0, 1), value=1.0)

    def _cross_entropy(self, logits: Tensor, targets: csr_array) -> tuple[float, Tensor]:
        """Give the summed loss, and its gradient in place of the logits."""
        wanted = torch.from_numpy(targets.astype(np.float32).toarray())
        if not self.multi_label:
            logs = torch.log_softmax(logits, 1, out=logits)
            return -_dot(logs, wanted), logs.exp_().sub_(wanted)
        # The loss needs three more arrays of its input's size, so it takes a few rows at a time.
        for part, truth in zip(logits.split(LOSS_ROWS), wanted.split(LOSS_ROWS), strict=True):
            losses = F.binary_cross_entropy_with_logits(part, truth, reduction="none")
            part.sigmoid_().sub_(truth)
            truth.copy_(losses)
        return float(wanted.sum()), logits

    def _penalty(self) -> Tensor:
        return F.pad(torch.full((len(self._weights) - 1, 1), self.l2), (0, 0, 0, 1))

    def _objective(self, weights: Tensor) -> tuple[float, Tensor]:
        gradient = self._penalty() * weights
        total = _dot(gradient, weights) / 2
        for inputs, targets in self._blocks:
            loss, errors = self._cross_entropy(inputs @ weights, targets)
            total += loss / self._documents
            gradient.addmm_(inputs.T, errors, alpha=1 / self._documents)
            del errors  # or it would still be held while the next block's are computed
        return total, gradient

    def _curvature(self) -> Tensor:
        """Compute the Hessian's diagonal."""
        curvature = torch.zeros_like(self._weights)
        for inputs, _ in self._blocks:
            values = inputs @ self._weights
            values = values.sigmoid_() if self.multi_label else values.softmax(1)
            curvature.addmm_(inputs.square().T, values.mul_(1 - values))
        return curvature / self._documents + self._penalty() + 1e-7

    def _minimise(self, tolerance: float) -> bool:
        """Run one round of L-BFGS, and return whether the gradient at its end is small enough."""
        start, scale = self._weights, self._curvature().rsqrt()

        def moved(move: np.ndarray) -> Tensor:
            return start + scale * torch.from_numpy(move).float().view_as(start)

        def objective(move: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._objective(moved(move))
            return loss, (scale * gradient).flatten().double().numpy()

        options = {"maxiter": ITERATIONS, "ftol": tolerance / 10}
        zero = np.zeros(start.numel())
        found = scipy.optimize.minimize(
            objective, zero, jac=True, method="L-BFGS-B", options=options
        )
        self._weights = moved(found.x)
        return bool(found.jac @ found.jac / 2 < tolerance)


def _split(targets: csr_array) -> list[csr_array]:
    return [targets[start : start + ROWS] for start in range(0, targets.shape[0], ROWS)]


def _dot(first: Tensor, second: Tensor) -> float:
    return float(first.flatten() @ second.flatten())
