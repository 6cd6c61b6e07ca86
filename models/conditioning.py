"""A conditioning decides how time enters a language model. The base class ignores time."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from corpora.dataset import Documents
from corpora.errors import InputError
from models.batching.batches import Batch
from models.optimisers.base import Group


class Conditioned(NamedTuple):
    vectors: Tensor  # [tokens, units], subject to word and input dropout
    context: Tensor | None = None  # [tokens, context_width], appended and never dropped
    penalty: Tensor | None = None  # added to the mean token loss


class Conditioning(nn.Module):
    """This gives each token's input vector. Only in training mode may it sample or penalise."""

    context_width = 0

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        return Conditioned(embedding.index_select(0, batch.words))

    def prefix(self, timestep: int) -> str:
        """Give any text that a model with its own tokeniser reads before each document."""
        return ""

    def extend_outputs(self, outputs: Tensor, batch: Batch) -> Tensor:
        """Add any further columns to the backbone's outputs, for the head to read."""
        return outputs

    def extend_table(self, embedding: Tensor) -> Tensor:
        """Add as many further columns to the head's word vectors."""
        return embedding

    def groups(self) -> list[Group]:
        return [Group(list(self.parameters()))]

    def trajectory(self, timesteps: int) -> tuple[Tensor, Tensor] | None:
        """Give the mean and deviation [timesteps, dimensions] of a latent state, if it has one."""
        return None

    @torch.no_grad()
    def carry_over(self, earlier: Self) -> None:
        """Start from the weights of a conditioning of this kind that had fewer timesteps.

        A table that has grown is taken to have a row for each timestep.
        """
        for own, learnt in zip(self.parameters(), earlier.parameters(), strict=True):
            if own.shape[1:] == learnt.shape[1:]:
                copy_timesteps(*torch.atleast_1d(own, learnt))


def copy_timesteps(longer: Tensor, shorter: Tensor) -> None:
    """Copy a table [timesteps, ...] into a longer one, whose further rows repeat its last."""
    longer.copy_(
        shorter[torch.arange(len(longer), device=longer.device).clamp(max=len(shorter) - 1)]
    )


class Filtering(Conditioning):
    """This holds a chain of Gaussian posteriors, to which recursive inference appends timesteps."""

    later: Tensor

    def __init__(self, train_timesteps: int, later: Tensor) -> None:
        """`later` [0, ...] is the empty table of the posteriors that come after training."""
        super().__init__()
        self.train_timesteps = train_timesteps
        self.register_buffer("later", later)
        self.register_load_state_dict_pre_hook(_resize_later)

    @property
    def known_timesteps(self) -> int:
        return self.train_timesteps + len(self.later)

    def next_prior(self) -> Tensor:
        """Give the mean and the log variance [2, ...] of the first unknown timestep's prior."""
        raise NotImplementedError

    def next_posterior(self, documents: Documents, tokens_per_step: int) -> Conditioning:
        """Start the first unknown timestep's posterior at its prior, to be fitted on `documents`.
        It owns the only parameters that may change, and its `gaussian` is shaped like the prior."""
        raise NotImplementedError

    def append(self, posterior: Conditioning | None) -> None:
        """Fix the first unknown timestep at `posterior`, or without one at its prior."""
        fitted: Any = self.next_prior() if posterior is None else posterior.gaussian
        self.later = torch.cat([self.later, fitted.detach()[None]])

    def skip_to(self, timestep: int) -> None:
        if timestep < self.known_timesteps:
            raise InputError(
                "The model has already learnt from this period or a later one; "
                "it can be updated only on text that comes after."
            )
        while self.known_timesteps < timestep:
            self.append(None)


def _resize_later(module: Filtering, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    if (saved := state.get(prefix + "later")) is not None:
        module.later = module.later.new_empty(len(saved), *module.later.shape[1:])
