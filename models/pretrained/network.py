"""These classes present a Hugging Face causal model as a backbone and a head."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from corpora.dataset import Integers
from corpora.errors import InputError
from models.backbones.fused_lstm import Outputs, State
from models.batching.batches import Batch
from models.hardware import attention_kernels, fast_precision, upload
from models.head import SoftmaxHead, SoftmaxLoss
from models.own_tokens.translation import OwnBatch

# One more call of the network costs about as much as so many more tokens in a call.
CALL_TOKENS, GPU_CALL_TOKENS = 40, 2000


def length_groups(lengths: Integers, call_tokens: int) -> list[Integers]:
    """Group documents of similar length, so that padding and calls together cost least."""
    order = np.argsort(lengths, kind="stable")
    ends = np.append(0, np.flatnonzero(np.diff(lengths[order], append=-1)) + 1)
    costs, starts = np.zeros(len(ends)), np.zeros(len(ends), int)
    for last in range(1, len(ends)):
        options = costs[:last] + (ends[last] - ends[:last]) * lengths[order[ends[last] - 1]]
        costs[last], starts[last] = options.min() + call_tokens, options.argmin()
    groups: list[Integers] = []
    last = len(ends) - 1
    while last:
        groups.append(order[ends[starts[last]] : ends[last]])
        last = starts[last]
    return groups


class PretrainedBackbone(nn.Module):
    """This runs a document in each row. Padding follows the text, where no causal model can see
    it, so any architecture works without a mask. The state is the rows' inputs so far."""

    def __init__(self, network: Any, context_width: int, mixed_precision: bool) -> None:
        super().__init__()
        self.body, self.mixed = network.base_model, mixed_precision
        config, table = network.config.get_text_config(), network.get_input_embeddings()
        self.longest = getattr(config, "max_position_embeddings", None) or np.inf
        # Some models scale their embeddings as they look them up, and some their logits.
        self.input_scale = float(getattr(table, "embed_scale", 1))
        self.output_scale = (getattr(config, "logit_scale", None) or 1) / (
            getattr(config, "logits_scaling", None) or 1
        )
        self.units, self.context = table.weight.shape[1], nn.ParameterList()
        if context_width:  # a state of time starts as a small shift of every word's vector
            size = 0.3 * float(table.weight.detach().std())
            self.context.append(size * torch.randn(context_width, self.units))

    def forward(self, inputs: Tensor, batch: Batch, state: State | None = None) -> Outputs:
        vectors = inputs[:, : self.units]
        for projection in self.context:
            vectors = torch.addmm(vectors, inputs[:, self.units :], projection)
        if isinstance(batch, OwnBatch):
            return self._documents(vectors, np.bincount(batch.host_owners)), ()
        rows = torch.cat([*(state or ()), vectors.view(batch.rows, batch.columns, -1)], dim=1)
        return self._rows(rows)[:, -batch.columns :].flatten(0, 1), (rows,)

    def _documents(self, vectors: Tensor, lengths: Integers) -> Tensor:
        starts, outputs, tokens = np.cumsum(lengths) - lengths, [], []
        for group in length_groups(lengths, CALL_TOKENS if vectors.is_cpu else GPU_CALL_TOKENS):
            columns, sizes = np.arange(lengths[group].max()), lengths[group, None]
            cells = starts[group, None] + np.minimum(columns, sizes - 1)  # [rows, columns]
            rows = vectors.index_select(0, upload(cells.ravel(), vectors.device))
            outputs.append(self._rows(rows.view(*cells.shape, -1)).flatten(0, 1))
            tokens.append(np.where(columns < sizes, cells, len(vectors)).ravel())
        order = np.argsort(np.concatenate(tokens))[: len(vectors)]
        return torch.cat(outputs).index_select(0, upload(order, vectors.device))

    def _rows(self, rows: Tensor) -> Tensor:
        if rows.shape[1] > self.longest:
            raise InputError(
                f"A text has {rows.shape[1]:,} of the pretrained model's tokens, and it can read "
                f"{self.longest:,}. Split it into shorter texts."
            )
        mixed = self.training and self.mixed and fast_precision(rows.device) == torch.bfloat16
        with (
            torch.autocast(rows.device.type, torch.bfloat16, mixed),
            attention_kernels(rows.device),
        ):
            hidden = self.body(inputs_embeds=self.input_scale * rows, use_cache=False)[0]
        return self.output_scale * hidden.to(rows.dtype)


class PretrainedHead(SoftmaxHead):
    """This is the model's own output layer, with a bias that starts at its own or at zero."""

    def __init__(self, network: Any, mixed_precision: bool) -> None:
        layer = network.get_output_embeddings()
        super().__init__(torch.zeros(len(layer.weight)), mixed_precision)
        if layer.bias is not None:
            self.bias = nn.Parameter(layer.bias.detach().clone())
        self.weight = layer.weight
        self.cap = getattr(network.config.get_text_config(), "final_logit_softcapping", None)

    def forward(self, hidden: Tensor, embedding: Tensor) -> Tensor:
        if not self.cap:
            return super().forward(hidden, embedding)
        return (self.cap * (hidden @ embedding.T / self.cap).tanh() + self.bias).log_softmax(1)

    def mean_loss(self, hidden: Tensor, embedding: Tensor, batch: Batch) -> Tensor:
        if self.cap:
            return self.token_losses(hidden, embedding, batch.targets).mean()
        if self._dtype(hidden) == torch.bfloat16:
            # GPT-2's logits lie near -81, where bfloat16 steps by 0.5. A softmax ignores a shift.
            embedding = embedding - embedding.detach().mean(0)
        if not hidden.is_cpu:
            return super().mean_loss(hidden, embedding, batch)
        # The CPU's usual softmax expects logits near zero and a table that learns.
        return SoftmaxLoss.apply(hidden, embedding, self.bias, batch.targets, self._dtype(hidden))
