"""This module runs the weight-dropped LSTM layer on the fused oneDNN or cuDNN kernel."""

import warnings

import torch
from torch import Tensor, nn

from models.backbones.dropout import weight_dropout
from models.batching.batches import Batch
from models.recipe import Recipe

# What a backbone carries from one call to the next. Every tensor has the rows first.
State = tuple[Tensor, ...]
# What a layer or a backbone returns: its outputs [tokens, width], and the state after them.
Outputs = tuple[Tensor, State]

# A gate's sigmoid is exactly zero here, whatever the recurrent weights add.
SHUT = -1e4

# Dropped weights are new at every step, so cuDNN must copy them whatever we do.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


class Layer(nn.Module):
    """This is one LSTM layer. Its gates are in torch's order: input, forget, candidate, output."""

    state_size = 2
    is_fused = True  # so its state has the grid's rows, and not one for each document
    replayable = True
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
        """Run on the batch's grid. One extra feature, set in empty cells, zeroes the state."""
        cells, features = batch.columns * batch.rows, inputs.shape[1]
        grid = inputs.new_zeros(cells, features + 1)
        grid[:, features] = 1
        grid.index_copy_(0, batch.cells, nn.functional.pad(inputs, (0, 1)))
        weights = [
            torch.cat([self.input_weight, self.reset_weight], dim=1),
            weight_dropout(self.hidden_weight, weight_rate),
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
