"""How time enters a language model. The base class ignores it."""

from typing import Any, NamedTuple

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
    """In training mode it may sample and give a penalty; in evaluation mode it does neither."""

    context_width = 0

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        return Conditioned(embedding.index_select(0, batch.words))

    def extend_outputs(self, outputs: Tensor, batch: Batch) -> Tensor:
        """What the head reads: the backbone's outputs, and any further columns."""
        return outputs

    def extend_table(self, embedding: Tensor) -> Tensor:
        """The head's word vectors, with as many further columns."""
        return embedding

    def groups(self) -> list[Group]:
        return [Group(list(self.parameters()))]

    def trajectory(self, timesteps: int) -> tuple[Tensor, Tensor] | None:
        """Mean and standard deviation [timesteps, dimensions] of a global state, if any."""
        return None


class Filtering(Conditioning):
    """A chain of Gaussian posteriors, to which recursive inference appends later timesteps."""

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

    def next_posterior(self, documents: Documents, tokens_per_step: int) -> Conditioning:
        """The first unknown timestep's posterior, started at its prior, to be fitted on
        `documents`. It owns the only parameters that may change."""
        raise NotImplementedError

    def append(self, posterior: Conditioning | None) -> None:
        """Fix the first unknown timestep at `posterior`, or without one at its prior."""
        raise NotImplementedError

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
