"""A language model: time conditioning, then a backbone, then an output head."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from corpora.dataset import Documents
from models.backbone import State
from models.batches import Batch, ordered_batches
from models.conditioning import Conditioning
from models.dropout import locked_dropout, word_dropout
from models.head import SoftmaxHead
from models.optimiser import Group
from models.recipe import Recipe


class LanguageModel(nn.Module):
    def __init__(
        self,
        recipe: Recipe,
        embedding: Tensor,
        conditioning: Conditioning,
        backbone: nn.Module,
        head: SoftmaxHead,
    ) -> None:
        super().__init__()
        self.recipe = dict(recipe)
        self.embedding = nn.Parameter(embedding)  # [words, units]
        self.conditioning, self.backbone, self.head = conditioning, backbone, head

    @property
    def device(self) -> torch.device:
        return self.embedding.device

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def groups(self) -> list[Group]:
        network = [self.embedding, *self.backbone.parameters(), *self.head.parameters()]
        return [Group(list(network), decays=True), *self.conditioning.groups()]

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No dropout, sampling or gradients meanwhile."""
        was_training = self.training
        self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self.train(was_training)

    def forward(
        self, batch: Batch, state: State | None = None
    ) -> tuple[Tensor, State, Tensor | None]:
        """What the head reads [tokens, units], the state after each row, and the penalty."""
        inputs, context, penalty = self.conditioning(batch, self.embedding)
        if self.training:
            inputs = word_dropout(inputs, batch, len(self.embedding), self.recipe["word_dropout"])
            inputs = locked_dropout(inputs, batch, self.recipe["input_dropout"])
        if context is not None:
            inputs = torch.cat([inputs, context], dim=1)
        hidden, carried = self.backbone(inputs, batch, state)
        if self.training:
            hidden = locked_dropout(hidden, batch, self.recipe["output_dropout"])
        return hidden, carried, penalty

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The objective to minimise, and the mean token loss within it."""
        hidden, _, penalty = self(batch)
        token_loss = self.head.mean_loss(hidden, self.embedding, batch.targets)
        return token_loss if penalty is None else token_loss + penalty, token_loss.detach()

    def token_losses(self, batch: Batch) -> Tensor:
        """Each target's negative log-probability [tokens]."""
        with self.evaluating():
            return self.head.token_losses(self(batch)[0], self.embedding, batch.targets)

    def log_probabilities(self, batch: Batch) -> Tensor:
        """The next word's distribution after each token [tokens, words]."""
        with self.evaluating():
            return self.head(self(batch)[0], self.embedding)

    def next_words(
        self, words: Tensor, timesteps: Tensor | ArrayLike, state: State | None = None
    ) -> tuple[Tensor, State]:
        """Read `words` [rows, length] at `timesteps` [rows], going on from `state`.

        Gives the next word's log-probabilities [rows, words] and the new state. To reorder the
        rows, index each of the state's tensors along its first dimension.
        """
        times = torch.as_tensor(timesteps).cpu().numpy()
        batch = Batch.from_rows(words.cpu().numpy(), times, self.device)
        with self.evaluating():
            hidden, carried, _ = self(batch, state)
            return self.head(hidden[batch.columns - 1 :: batch.columns], self.embedding), carried

    def features(self, documents: Documents) -> Tensor:
        """Each document's mean word vector at its timestep, then its latent state if it has one."""
        width = self.embedding.shape[1] + self.conditioning.context_width
        parts = [self.embedding.new_zeros(0, width)]
        with self.evaluating():
            for batch in ordered_batches(documents, self.device):
                vectors, context, _ = self.conditioning(batch, self.embedding)
                inputs = vectors if context is None else torch.cat([vectors, context], dim=1)
                sums = inputs.new_zeros(batch.documents, width).index_add_(0, batch.owners, inputs)
                parts.append(sums / torch.bincount(batch.owners)[:, None])
        return torch.cat(parts)

    def trajectory(self, timesteps: int) -> dict[str, NDArray[Any]] | None:
        """The latent state's `mean` and `sd` [timesteps, dimensions], if the model has one."""
        with self.evaluating():
            found = self.conditioning.trajectory(timesteps)
            if found is None:
                return None
            return {
                "mean": np.array(found[0].cpu().numpy()),
                "sd": np.array(found[1].cpu().numpy()),
            }
