"""These functions work on diagonal Gaussians, each given by its mean and log variance."""

import torch
from torch import Tensor


def sample(mean: Tensor, log_variance: Tensor) -> Tensor:
    return torch.addcmul(mean, (0.5 * log_variance).exp(), torch.randn_like(mean))


def kl_divergence(
    mean: Tensor, log_variance: Tensor, prior_mean: Tensor, prior_log_variance: Tensor
) -> Tensor:
    """Give KL(posterior ‖ prior) for each coordinate."""
    log_ratio = log_variance - prior_log_variance
    distance = (mean - prior_mean).square() * (-prior_log_variance).exp()
    return 0.5 * (log_ratio.exp() - 1 - log_ratio + distance)


def diffuse(mean: Tensor, log_variance: Tensor, diffusion: float) -> tuple[Tensor, Tensor]:
    """Give the next timestep's prior, which is this posterior, widened, times a standard normal."""
    spread = log_variance.exp() + diffusion
    shrink = (spread + 1).reciprocal()
    return mean * shrink, (spread * shrink).log()
