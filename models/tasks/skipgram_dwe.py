"""This learns dynamic word embeddings by the skip-gram filtering of Bamler and Mandt (2017)."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from corpora.dataset import Dataset, Documents
from models.optimisers.adam import Adam, scheduled
from models.optimisers.base import Group
from models.recipe import Scale
from models.tasks.skipgram_pairs import Pairs, step_count
from models.temporal.gaussian import diffuse, kl_divergence, sample

WINDOW = (1.0, 0.75, 0.5, 0.25)
NEGATIVES = 1.0
DIFFUSION = 1e-3
PUBLISHED_STEPS, PUBLISHED_RATE = 5000, 0.01
# About the training text of the paper's smallest corpus. On much less, DWE's prior holds all but
# the commonest words at zero, so a smaller corpus is counted as if it were this large.
LEAST_TOKENS = 500_000


def dwe_vectors(data: Dataset, scale: Scale, device: torch.device) -> Iterator[Tensor]:
    """Yield each timestep's mean target vectors, filtered on its text and all before it."""
    steps, held_out = step_count(scale, 2.3, PUBLISHED_STEPS), data.valid.followed_by(data.test)
    weight = max(1.0, LEAST_TOKENS / len(data.train.tokens))
    model = SkipGramFilter(len(data.vocabulary), scale.units, steps, weight, device)
    for timestep in range(data.timesteps):
        documents = data.train if timestep < data.train_timesteps else held_out
        model.observe(documents.take(documents.timesteps == timestep))
        yield model.mean[0]


class SkipGramFilter:
    """This moves a diagonal Gaussian over each word's target and context vector through time.

    Each observed pair counts `weight` times.
    """

    def __init__(
        self, words: int, width: int, steps: int, weight: float, device: torch.device
    ) -> None:
        self.steps, self.weight = steps, weight
        self.mean = torch.zeros(2, words, width, device=device)  # targets, then contexts
        self.log_variance = torch.zeros_like(self.mean)

    def observe(self, documents: Documents) -> None:
        """Move to the next timestep and learn from its text. Absent words keep their prior."""
        self.mean, self.log_variance = diffuse(self.mean, self.log_variance, DIFFUSION)
        pairs = Pairs(documents, WINDOW, self.mean.device)
        if not pairs.total:
            return
        prior = self.mean[:, pairs.words], self.log_variance[:, pairs.words]
        # Means move in units of the prior's deviation, or Adam's first steps would shake well-known
        # words out of place. They start nudged if they are all zero, which is a saddle point.
        deviation = (prior[1] / 2).exp()
        shift = (0.01 * torch.randn_like(deviation) * (prior[0] == 0)).requires_grad_()
        log_variance = prior[1].clone().requires_grad_()
        optimiser = Adam([Group([shift, log_variance])])
        rate = PUBLISHED_RATE * math.sqrt(PUBLISHED_STEPS / self.steps)
        for step in range(self.steps):
            mean = torch.addcmul(prior[0], deviation, shift)
            (-self.elbo(pairs, mean, log_variance, prior)).backward()
            optimiser.step(scheduled(rate, step, self.steps, decay_share=1))
        self.mean[:, pairs.words] = torch.addcmul(prior[0], deviation, shift.detach())
        self.log_variance[:, pairs.words] = log_variance.detach()

    def elbo(
        self, pairs: Pairs, mean: Tensor, log_variance: Tensor, prior: tuple[Tensor, Tensor]
    ) -> Tensor:
        """Estimate the ELBO from one sample. The Gaussians are [2, the pairs' words, width]."""
        targets, contexts = sample(mean, log_variance)
        likelihood = pairs.log_likelihood(targets, contexts, NEGATIVES)
        return self.weight * likelihood - kl_divergence(mean, log_variance, *prior).sum()
