"""This module runs the weight-dropped LSTM layer on the fused oneDNN or cuDNN kernel, or packed."""

import warnings

import torch
from torch import Tensor, nn

from models.backbones.dropout import weight_dropout
from models.backbones.packed_lstm import PackedLSTM
from models.backbones.packing import packing_of
from models.batching.batches import Batch
from models.recipe import Recipe

# What a backbone carries from one call to the next. Every tensor has the rows first.
State = tuple[Tensor, ...]
# What a layer or a backbone returns: its outputs [tokens, width], and the state after them.
Outputs = tuple[Tensor, State]

# A gate's sigmoid is exactly zero here, whatever the recurrent weights add.
SHUT = -1e4
# In float32, a position needs this many documents times units to repay a turn of a Python loop.
LEAST_PACKED_WIDTH = 5_000

# Dropped weights are new at every step, so cuDNN must copy them whatever we do.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


def packing_pays(inputs: Tensor, batch: Batch, units: int) -> bool:
    """Say whether `PackedLSTM` should run in place of the fused kernel. It gains by its backward
    pass, most of all in bfloat16, and by skipping the grid's empty cells."""
    if not (inputs.is_cpu and torch.is_grad_enabled()):
        return False
    is_wide = batch.documents * units >= LEAST_PACKED_WIDTH
    return inputs.dtype == torch.bfloat16 or (is_wide and batch.documents > batch.rows)


class Layer(nn.Module):
    """This is one LSTM layer. Its gates are in torch's order: input, forget, candidate, output."""

    state_size = 2
    is_fused = True  # so its state has the grid's rows, and not one for each document
    reset_weight: Tensor

    def __init__(self, inputs: int, units: int, recipe: Recipe | None = None) -> None:
        super().__init__()
        self.units, self.recipe, bound = units, recipe or {}, units**-0.5
        self.input_weight = nn.Parameter(torch.empty(4 * units, inputs).uniform_(-bound, bound))
        self.hidden_weight = nn.Parameter(torch.empty(4 * units, units).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(4 * units).uniform_(-bound, bound))
        reset = torch.tensor([SHUT, SHUT, 0.0, SHUT]).repeat_interleave(units)[:, None]
        self.register_buffer("reset_weight", reset, persistent=False)

    def start(self, batch: Batch, like: Tensor) -> State:
        rows = batch.rows if self.is_fused else batch.documents
        return (like.new_zeros(rows, self.units),) * self.state_size

    def input_gates(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.input_weight.T)

    def forward(self, inputs: Tensor, batch: Batch, state: State, weight_rate: float) -> Outputs:
        hidden_weight = weight_dropout(self.hidden_weight.to(inputs.dtype), weight_rate)
        if not packing_pays(inputs, batch, self.units):
            return self._on_grid(inputs, batch, state, hidden_weight)
        weights = self.input_weight, hidden_weight, self.bias
        outputs, hidden, cell = PackedLSTM.apply(packing_of(batch), inputs, *weights, *state)
        return outputs, (hidden, cell)

    def _on_grid(
        self, inputs: Tensor, batch: Batch, state: State, hidden_weight: Tensor
    ) -> Outputs:
        """Run on the batch's grid. One extra feature, set in empty cells, zeroes the state."""
        cells, features = batch.columns * batch.rows, inputs.shape[1]
        grid = inputs.new_zeros(cells, features + 1)
        grid[:, features] = 1
        grid.index_copy_(0, batch.cells, nn.functional.pad(inputs, (0, 1)))
        weights = [
            torch.cat([self.input_weight, self.reset_weight], dim=1),
            hidden_weight,
            self.bias,
            torch.zeros_like(self.bias),
        ]
        outputs, hidden, cell = torch.lstm(
            grid.view(batch.columns, batch.rows, -1),
            [part[None].to(inputs.dtype) for part in state],
            [weight.to(inputs.dtype) for weight in weights],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),  # cuDNN has no backward pass otherwise
            bidirectional=False,
            batch_first=False,
        )
        return outputs.reshape(cells, -1).index_select(0, batch.cells), (hidden[0], cell[0])
