"""A language model is a conditioning on time, then a backbone, then a head."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from corpora.dataset import END, UNKNOWN, Documents, Flags
from models.backbones.dropout import feature_dropout, word_dropout
from models.backbones.fused_lstm import State
from models.batching.batches import Batch, ordered_batches
from models.conditioning import Conditioning
from models.head import SoftmaxHead
from models.optimisers.base import Group
from models.recipe import Recipe


class Reading(NamedTuple):
    outputs: Tensor  # [tokens, width], what the head reads
    losses: Tensor  # [tokens], each target's negative log-probability
    state: State  # after each row, detached


def _word_tables(part: nn.Module) -> list[Tensor]:
    """List the weights that a backbone or a head, or a module inside it, names as having a row for
    each word."""
    return [
        module.get_parameter(name)
        for module in part.modules()
        for name in getattr(module, "word_tables", ())
    ]


class LanguageModel(nn.Module):
    unknown_token: int | None = UNKNOWN

    def __init__(
        self,
        recipe: Recipe,
        embedding: Tensor,
        conditioning: Conditioning,
        backbone: nn.Module,
        head: SoftmaxHead,
        reads_running_text: bool = False,
    ) -> None:
        super().__init__()
        self.recipe, self.reads_running_text = dict(recipe), reads_running_text
        self.word_ends: Flags | None = None  # with subwords, by which scores count words
        self.scores_ends = True
        self.embedding = nn.Parameter(embedding)  # [words, units]
        self.conditioning, self.backbone, self.head = conditioning, backbone, head

    @property
    def device(self) -> torch.device:
        return self.embedding.device

    @property
    def end_token(self) -> int:
        return END

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def _table(self) -> Tensor:
        return self.conditioning.extend_table(self.embedding)

    def groups(self) -> list[Group]:
        backbone = list(self.backbone.parameters())
        network: list[Tensor] = [self.embedding, *backbone, *self.head.parameters()]
        tables = frozenset([self.embedding, *_word_tables(self.backbone), *_word_tables(self.head)])
        matrices = frozenset(weight for weight in backbone if weight.dim() > 1)
        own = Group(network, decays=True, word_tables=tables, backbone_matrices=matrices - tables)
        return [own, *self.conditioning.groups()]

    def text_buffers(self) -> dict[str, Tensor]:
        """Give the buffers that may have been computed from the training text, and that the state
        dict leaves out. Only the conditioning and the head are shown that text."""
        stored = self.state_dict()
        buffers = *self.conditioning.named_buffers("conditioning"), *self.head.named_buffers("head")
        return {name: buffer for name, buffer in buffers if name not in stored}

    @torch.no_grad()
    def load_text_buffers(self, buffers: Mapping[str, Tensor]) -> None:
        for name, buffer in buffers.items():
            self.get_buffer(name).copy_(buffer)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Turn off dropout, sampling and gradients for the length of a block."""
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
        """Give what the head reads [tokens, units], the state after each row, and any penalty."""
        inputs, context, penalty = self.conditioning(batch, self.embedding)
        locked = self.recipe.get("locked_dropout", True)
        if self.training:
            inputs = word_dropout(inputs, batch, len(self.embedding), self.recipe["word_dropout"])
            inputs = feature_dropout(inputs, batch, self.recipe["input_dropout"], locked)
        if context is not None:
            inputs = torch.cat([inputs, context], dim=1)
        hidden, carried = self.backbone(inputs, batch, state)
        if not self.training:
            return self.conditioning.extend_outputs(hidden, batch), carried, penalty
        dropped = feature_dropout(hidden, batch, self.recipe["output_dropout"], locked)
        for term in self._activation_penalties(hidden, dropped, batch):
            penalty = term if penalty is None else penalty + term
        return self.conditioning.extend_outputs(dropped, batch), carried, penalty

    def _activation_penalties(
        self, hidden: Tensor, dropped: Tensor, batch: Batch
    ) -> Iterator[Tensor]:
        """Yield AWD-LSTM's AR, on outputs after dropout, and TAR, on their changes before it."""
        if weight := self.recipe.get("activation_penalty"):
            yield weight * dropped.square().mean()
        pairs = len(batch) - batch.documents
        if pairs and (weight := self.recipe.get("change_penalty")):
            changes = hidden.diff(dim=0).square().mean(1) * (batch.owners.diff() == 0)
            yield weight * changes.sum() / pairs

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Give the objective to minimise, and the mean token loss within it."""
        return self.loss_from(batch, None)[:2]

    def loss_from(self, batch: Batch, state: State | None) -> tuple[Tensor, Tensor, State]:
        """Give `loss` going on from `state`, and also the state after each row, detached."""
        hidden, carried, penalty = self(batch, state)
        token_loss = self.head.mean_loss(hidden, self._table, batch)
        objective = token_loss if penalty is None else token_loss + penalty
        return objective, token_loss.detach(), tuple(part.detach() for part in carried)

    def read(self, batch: Batch, state: State | None = None) -> Reading:
        """Go on from `state`, in the model's present mode and with gradients if they are on."""
        hidden, carried, _ = self(batch, state)
        losses = self.head.token_losses(hidden, self._table, batch.targets)
        if not self.scores_ends:
            # Each word's probability given that the text goes on, as in a model without the token.
            ends = self.head.token_losses(hidden, self._table, torch.full_like(batch.targets, END))
            going_on = torch.log(-torch.expm1(-ends.clamp(min=1e-6)))
            losses = losses + going_on * (batch.targets != END)
        return Reading(hidden, losses, tuple(part.detach() for part in carried))

    def token_losses(self, batch: Batch) -> Tensor:
        """Give each target's negative log-probability [tokens]."""
        with self.evaluating():
            return self.read(batch).losses

    def log_probabilities(self, batch: Batch) -> Tensor:
        """Give the next word's distribution after each token [tokens, words]."""
        with self.evaluating():
            return self.head(self(batch)[0], self._table)

    def next_words(
        self, words: Tensor, timesteps: Tensor | ArrayLike, state: State | None = None
    ) -> tuple[Tensor, State]:
        """Read `words` [rows, length] at `timesteps` [rows], going on from `state`.

        This gives the next word's log-probabilities [rows, words] and the new state. To reorder
        the rows, index each of the state's tensors along its first dimension.
        """
        times = torch.as_tensor(timesteps).cpu().numpy()
        batch = Batch.from_rows(words.cpu().numpy(), times, self.device)
        with self.evaluating():
            hidden, carried, _ = self(batch, state)
            return self.head(hidden[batch.columns - 1 :: batch.columns], self._table), carried

    def features(self, documents: Documents) -> Tensor:
        """Give each document's mean word vector at its timestep, then any latent state."""
        width = self.embedding.shape[1] + self.conditioning.context_width
        parts = [self.embedding.new_zeros(0, width)]
        with self.evaluating():
            for batch in ordered_batches(documents, self.device):
                vectors, context, _ = self.conditioning(batch, self.embedding)
                inputs = vectors if context is None else torch.cat([vectors, context], dim=1)
                sums = inputs.new_zeros(batch.documents, width).index_add_(0, batch.owners, inputs)
                parts.append(sums / torch.bincount(batch.owners)[:, None])
        return torch.cat(parts)

    def mean_vectors(self, documents: Documents) -> Tensor:
        """Give `features` without the latent state, which says only what the date is."""
        features = self.features(documents)
        return features[:, : features.shape[1] - self.conditioning.context_width]

    def trajectory(self, timesteps: int) -> dict[str, NDArray[Any]] | None:
        """Give the latent state's `mean` and `sd` [timesteps, dimensions], if there is one."""
        with self.evaluating():
            if (found := self.conditioning.trajectory(timesteps)) is None:
                return None
            mean, sd = torch.stack(found).cpu().numpy()
        return {"mean": mean, "sd": sd}
