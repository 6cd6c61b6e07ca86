"""This module samples DRLM's chain of states and gives its penalty, as one operation on a CPU.

The tables hold a few hundred numbers, so autograd's hundred operations on them are all overhead.
NumPy's cost much less. `LatentChain.penalty` states the same sum plainly.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class PenaltyWeights(NamedTuple):
    kl: float  # on the whole chain's divergence
    mean: float  # on mean(μ²)
    drift: float  # on mean(r²)
    bend: float  # on mean((r_{t+1} - r_t)²)


class ChainDraw(torch.autograd.Function):
    """This gives the states [timesteps, width] and the penalty. Its tensors are the standard noise,
    μ, log s², z_0 and log σ², and then any drift's inner weight and bias and outer ones."""

    @staticmethod
    @np.errstate(all="ignore")  # a run that diverges is reported by its loss
    def forward(context: Any, weights: PenaltyWeights, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        noise, mean, log_variance, origin, prior, *layers = (t.detach().numpy() for t in tensors)
        offsets = np.exp(0.5 * log_variance) * noise
        states = mean + offsets
        before = np.concatenate([origin, states[:-1]])
        gaps, total = mean - before, weights.mean / mean.size * np.vdot(mean, mean)
        if layers:
            inner, inner_bias, outer, outer_bias = layers
            active = np.maximum(before @ inner.T + inner_bias, 0)
            drift = active @ outer.T + outer_bias
            gaps -= drift
            # Both of the drift's penalties are quadratic: half of its product with their slope.
            slope = 2 * weights.drift / drift.size * drift
            if len(drift) > 1:
                bends = drift[1:] - drift[:-1]
                bends *= 2 * weights.bend / bends.size
                slope[1:] += bends
                slope[:-1] -= bends
            total += 0.5 * np.vdot(drift, slope)
            context.drift = before, active, slope
        log_ratio, pulls = log_variance - prior, gaps * np.exp(-prior)
        excess = np.exp(log_ratio) - 1
        spread = excess + gaps * pulls
        total += 0.5 * weights.kl * (spread - log_ratio).sum()
        context.save_for_backward(tensors[1], *tensors[5::2])
        context.kept = weights, offsets, pulls, excess, spread
        return torch.from_numpy(states), torch.from_numpy(np.asarray(total))

    @staticmethod
    @once_differentiable
    @np.errstate(all="ignore")
    def backward(context: Any, by_states: Tensor, by_total: Tensor) -> tuple[Tensor | None, ...]:
        mean, *layers = (tensor.detach().numpy() for tensor in context.saved_tensors)
        weights, offsets, pulls, excess, spread = context.kept
        scale = by_total.item()
        by_kl = scale * weights.kl
        by_gaps = by_kl * pulls
        by_before, by_layers = -by_gaps, []
        if layers:
            (inner, outer), (before, active, slope) = layers, context.drift
            by_drift = scale * slope - by_gaps
            by_active = (by_drift @ outer) * (active > 0)
            by_before += by_active @ inner
            by_layers = [
                by_active.T @ before,
                by_active.sum(0),
                by_drift.T @ active,
                by_drift.sum(0),
            ]
        by_drawn = by_states.numpy().copy()
        by_drawn[:-1] += by_before[1:]
        by_mean = by_drawn + by_gaps + 2 * scale * weights.mean / mean.size * mean
        by_log_variance = 0.5 * (by_drawn * offsets + by_kl * excess)
        by_tables = by_mean, by_log_variance, by_before[:1], -0.5 * by_kl * spread.sum(0)
        return None, None, *map(torch.from_numpy, (*by_tables, *by_layers))
