"""This is the mixture of softmaxes of Yang et al."""

from typing import Any

import torch
from torch import Tensor, nn

from models.backbones.dropout import feature_dropout
from models.batching.batches import Batch
from models.head import LOGITS_AT_ONCE, SoftmaxHead, subtract_targets
from models.recipe import Recipe, output_width


def _tokens_at_once(components: int, words: int) -> int:
    return max(16, LOGITS_AT_ONCE // (components * words))


class MixtureLoss(torch.autograd.Function):
    """This is the mean of -log Σ_m π_m softmax(weight d_m + bias)[target].

    A component's gradient is its own softmax's, times its posterior share of the target. So, as in
    `SoftmaxLoss`, the logits become their gradient in one buffer and nothing large is kept.
    """

    @staticmethod
    def forward(
        context: Any,
        latents: Tensor,  # [tokens, components, units]
        log_priors: Tensor,  # [tokens, components]
        weight: Tensor,
        bias: Tensor,
        targets: Tensor,
        precision: torch.dtype,
    ) -> Tensor:
        (tokens, components, _), full = latents.shape, latents.dtype
        # With the bias as one more column, one product gives both gradients.
        table = torch.cat([weight, bias[:, None]], dim=1).to(precision)
        latents = nn.functional.pad(latents, (0, 1), value=1.0).to(precision)
        by_table = torch.zeros_like(table, dtype=full)
        losses, by_latents, posteriors = [], [], []
        size = _tokens_at_once(components, len(table))
        for start in range(0, tokens, size):
            span = slice(start, start + size)
            part = latents[span].flatten(0, 1)
            wanted = targets[span].repeat_interleave(components)[:, None]
            errors = part @ table.T  # [tokens * components, words]
            torch.softmax(errors, dim=1, out=errors)
            probabilities = subtract_targets(errors, wanted)
            logs = probabilities.to(full).clamp(min=torch.finfo(full).tiny).log()
            joint = log_priors[span] + logs.view(-1, components)
            losses.append(-joint.logsumexp(1))
            posteriors.append(joint.softmax(1))
            shares = posteriors[-1].view(-1, 1).to(precision)
            by_latents.append((errors @ table).mul_(shares))
            by_table += errors.T @ (part * shares)
        by_latent = torch.cat(by_latents).to(full).view(tokens, components, -1)[..., :-1]
        context.gradients = by_latent, -torch.cat(posteriors), by_table[:, :-1], by_table[:, -1]
        return torch.cat(losses).mean()

    @staticmethod
    def backward(context: Any, by_loss: Tensor) -> tuple[Tensor | None, ...]:
        gradients, context.gradients = context.gradients, None
        return *(part * (by_loss / len(gradients[0])) for part in gradients), None, None


class MixtureHead(SoftmaxHead):
    """This gives Σ_m π_m softmax(E d_m + b), with π = softmax(W_π h), d_m = tanh(W_m h + b_m)."""

    def __init__(self, recipe: Recipe, counts: Tensor) -> None:
        super().__init__(counts, recipe["mixed_precision"])
        self.components, self.dropout = recipe["components"], recipe["mixture_dropout"]
        self.prior = nn.Linear(output_width(recipe), self.components, bias=False)
        self.latent = nn.Linear(output_width(recipe), self.components * recipe["units"])

    def _components(self, hidden: Tensor, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """Give log π [tokens, components] and log-probabilities [tokens, components, words]."""
        latents = self.latent(hidden).tanh().view(-1, embedding.shape[1])
        words = super().forward(latents, embedding).unflatten(0, (-1, self.components))
        return self.prior(hidden).log_softmax(1), words

    def forward(self, hidden: Tensor, embedding: Tensor) -> Tensor:
        parts = hidden.split(_tokens_at_once(self.components, len(embedding)))
        found = (self._components(part, embedding) for part in parts)
        return torch.cat([(words + priors[..., None]).logsumexp(1) for priors, words in found])

    def token_losses(self, hidden: Tensor, embedding: Tensor, targets: Tensor) -> Tensor:
        size, losses = _tokens_at_once(self.components, len(embedding)), []
        for part, wanted in zip(hidden.split(size), targets.split(size), strict=True):
            priors, words = self._components(part, embedding)
            chosen = words.gather(2, wanted[:, None, None].expand(-1, self.components, 1))
            losses.append(-(priors + chosen[..., 0]).logsumexp(1))
        return torch.cat(losses)

    def mean_loss(self, hidden: Tensor, embedding: Tensor, batch: Batch) -> Tensor:
        latents = self.latent(hidden).tanh()
        if self.training:
            latents = feature_dropout(latents, batch, self.dropout)
        mixture = latents.unflatten(1, (self.components, -1)), self.prior(hidden).log_softmax(1)
        return MixtureLoss.apply(*mixture, embedding, self.bias, batch.targets, self._dtype(hidden))
