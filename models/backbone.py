"""The weight-dropped LSTM, on the fused oneDNN or cuDNN kernel."""

import warnings

import torch
from torch import Tensor, nn

from models.batches import Batch
from models.dropout import locked_dropout, weight_dropout
from models.hardware import fast_precision

# What a backbone carries from one call to the next. Every tensor has the rows first.
State = tuple[Tensor, ...]

# A gate's sigmoid is exactly zero here, whatever the recurrent weights add.
SHUT = -1e4

# Dropped weights are new at every step, so cuDNN must copy them whatever we do.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


class Layer(nn.Module):
    """One LSTM layer. Gates are in torch's order: input, forget, candidate, output."""

    reset_weight: Tensor

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        bound = units**-0.5
        self.input_weight = nn.Parameter(torch.empty(4 * units, inputs).uniform_(-bound, bound))
        self.hidden_weight = nn.Parameter(torch.empty(4 * units, units).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(4 * units).uniform_(-bound, bound))
        reset = torch.tensor([SHUT, SHUT, 0.0, SHUT]).repeat_interleave(units)[:, None]
        self.register_buffer("reset_weight", reset, persistent=False)

    def forward(
        self, inputs: Tensor, batch: Batch, state: State, weight_rate: float
    ) -> tuple[Tensor, State]:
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


class LSTMBackbone(nn.Module):
    def __init__(
        self,
        inputs: int,
        units: int,
        layers: int,
        layer_dropout: float,
        weight_dropout: float,
        mixed_precision: bool,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(units if n else inputs, units) for n in range(layers))
        self.units, self.mixed_precision = units, mixed_precision
        self.layer_dropout, self.weight_dropout = layer_dropout, weight_dropout

    def forward(
        self, inputs: Tensor, batch: Batch, state: State | None = None
    ) -> tuple[Tensor, State]:
        """[tokens, inputs] -> [tokens, units], and the state at the end of each row."""
        values = inputs
        # cuDNN reaches the tensor cores from float32, through TF32.
        if self.training and self.mixed_precision and inputs.device.type == "cpu":
            values = inputs.to(fast_precision(inputs.device))
        if state is None:
            state = (values.new_zeros(batch.rows, self.units),) * (2 * len(self.layers))
        weight_rate = self.weight_dropout if self.training else 0.0
        carried: State = ()
        for n, layer in enumerate(self.layers):
            if n and self.training:
                values = locked_dropout(values, batch, self.layer_dropout)
            values, last = layer(values, batch, state[2 * n : 2 * n + 2], weight_rate)
            carried += last
        return values.to(inputs.dtype), carried
