"""These backbones put a block above an LSTM, which looks back over a fixed number of positions. No
block feeds the recurrence, so all positions are computed at once on the fused kernel."""

import numpy as np
import torch
from torch import Tensor, nn

from models.backbones.fused_lstm import Outputs, State
from models.backbones.stack import stack_layers
from models.batching.batches import Batch
from models.hardware import upload
from models.recipe import Recipe, output_width


def recent(values: Tensor, batch: Batch, past: Tensor | None, span: int) -> tuple[Tensor, Tensor]:
    """Gather each token's last `span` rows of `values` [tokens, width], its own first, as [tokens,
    span, width]. Before a document's start lies `past` [documents, span - 1, width], or zeros. The
    second result is the `past` of the text that follows."""
    if past is None:
        past = values.new_zeros(batch.documents, span - 1, values.shape[1])
    owners, lengths = batch.host_owners[:, None], np.bincount(batch.host_owners)
    ends = np.cumsum(lengths)
    wanted = np.arange(len(batch))[:, None] - np.arange(span)
    before = (ends - lengths)[owners] - wanted
    index = np.where(before > 0, len(batch) + owners * (span - 1) + before - 1, wanted)
    table = torch.cat([values, past.flatten(0, 1)])
    windows = table.index_select(0, upload(index.ravel(), batch.device))
    following = table[upload(index[ends - 1, :-1], batch.device)]
    return windows.view(len(batch), span, -1), following


class LookingBack(nn.Module):
    """This adds a block to a stack. Its state is the stack's, then one tensor of recent rows."""

    def __init__(self, recipe: Recipe, inputs: int) -> None:
        super().__init__()
        self.stack = stack_layers(recipe, inputs)

    def forward(self, inputs: Tensor, batch: Batch, state: State | None = None) -> Outputs:
        hidden, carried = self.stack(inputs, batch, state and state[:-1])
        outputs, past = self.look(hidden, batch, state[-1] if state else None)
        return outputs, (*carried, past)

    def look(self, hidden: Tensor, batch: Batch, past: Tensor | None) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class WordMemory(LookingBack):
    """The RMN attends to the last `memory` input words, and gates them into the LSTM's output."""

    word_tables = ("keys", "values")

    def __init__(self, recipe: Recipe, inputs: int, words: int) -> None:
        super().__init__(recipe, inputs)
        self.memory, width = recipe["memory"], output_width(recipe)
        self.keys, self.values, self.key_places, self.value_places = (
            nn.Parameter(torch.empty(rows, width).uniform_(-0.1, 0.1))
            for rows in (words, words, self.memory, self.memory)
        )
        self.gates = nn.Linear(2 * width, 2 * width)
        self.candidate = nn.Linear(2 * width, width)

    def look(self, hidden: Tensor, batch: Batch, past: Tensor | None) -> tuple[Tensor, Tensor]:
        # Words count from 1 here, so that zero is an empty slot.
        slots, past = recent(batch.words[:, None] + 1, batch, past, self.memory)
        words, empty = (slots[..., 0] - 1).clamp_(min=0), slots[..., 0] == 0  # [tokens, memory]
        keys = nn.functional.embedding(words, self.keys) + self.key_places
        values = nn.functional.embedding(words, self.values) + self.value_places
        attention = (keys * hidden[:, None]).sum(2).masked_fill(empty, -torch.inf).softmax(1)
        read = (attention[..., None] * values).sum(1)
        update, reset = self.gates(torch.cat([read, hidden], dim=1)).sigmoid().chunk(2, dim=1)
        candidate = self.candidate(torch.cat([read, reset * hidden], dim=1)).tanh()
        return hidden.lerp(candidate, update), past


class NGramOutputs(LookingBack):
    """The N-gram RNN joins part j of the output j positions back, for each of N - 1 parts."""

    def __init__(self, recipe: Recipe, inputs: int, words: int) -> None:
        parts, width = recipe["order"] - 1, output_width(recipe)
        super().__init__({**recipe, "output_ratio": parts * width / recipe["units"]}, inputs)
        self.parts = parts
        self.join = nn.Linear(parts * width, width, bias=False)

    def look(self, hidden: Tensor, batch: Batch, past: Tensor | None) -> tuple[Tensor, Tensor]:
        windows, past = recent(hidden, batch, past, self.parts)
        chosen = windows.unflatten(2, (self.parts, -1)).diagonal(dim1=1, dim2=2).mT
        return self.join(chosen.flatten(1)).tanh(), past


class OutputAttention(LookingBack):
    """The Attentive LM attends to a zero vector and the `memory` outputs before this one. With
    `combined_score`, the attention also depends on this output."""

    def __init__(self, recipe: Recipe, inputs: int, words: int) -> None:
        super().__init__(recipe, inputs)
        self.memory, width = recipe["memory"], output_width(recipe)
        self.key = nn.Linear(width, width, bias=False)
        self.query = nn.Linear(width, width, bias=False) if recipe["combined_score"] else None
        self.score = nn.Linear(width, 1, bias=False)
        self.join = nn.Linear(2 * width, width)

    def look(self, hidden: Tensor, batch: Batch, past: Tensor | None) -> tuple[Tensor, Tensor]:
        keys = self.key(hidden)
        # A single score belongs to its output, so it is computed once and remembered.
        keys = keys if self.query else self.score(keys.tanh())
        rows = torch.cat([hidden, keys, torch.ones_like(hidden[:, :1])], dim=1)
        windows, past = recent(rows, batch, past, self.memory + 1)
        outputs, keys, written = windows[:, 1:].split([hidden.shape[1], keys.shape[1], 1], dim=2)
        scores = nn.functional.pad(keys, (0, 0, 1, 0))  # the zero vector's comes first
        if self.query:
            scores = self.score((scores + self.query(hidden)[:, None]).tanh())
        empty = nn.functional.pad(written[..., 0] == 0, (1, 0))
        attention = scores[..., 0].masked_fill(empty, -torch.inf).softmax(1)
        context = (attention[:, 1:, None] * outputs).sum(1)
        return self.join(torch.cat([hidden, context], dim=1)), past
