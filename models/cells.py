"""These LSTM layers loop over positions, as the fused kernel cannot express their recurrence."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from models.backbones.dropout import dropout_mask, feature_dropout, weight_dropout
from models.backbones.fused_lstm import Layer, Outputs, State
from models.batching.batches import Batch
from models.hardware import upload
from models.recipe import Recipe

# From one position's inputs and a state to its output and the next state, with the rows first.
Step = Callable[..., Outputs]


def scan(step: Step, inputs: Tensor, batch: Batch, state: State) -> Outputs:
    """Run `step` along every document at once. `inputs` has a row per token and `state` one per
    document. Documents drop out as they end, so nothing is padded, and the state that comes back
    is that of the longest."""
    lengths = np.bincount(batch.host_owners)
    positions = np.arange(len(batch)) - (np.cumsum(lengths) - lengths)[batch.host_owners]
    host_order = np.lexsort((-lengths[batch.host_owners], positions))
    order, back = upload(np.stack([host_order, np.argsort(host_order)]), batch.device)
    longest_first = batch.owners[order[: batch.documents]]
    state = tuple(part[longest_first] for part in state)
    outputs, rows = [], batch.documents
    for column in inputs.index_select(0, order).split(np.bincount(positions).tolist()):
        if column.shape[0] < rows:
            rows = column.shape[0]
            state = tuple(part[:rows] for part in state)
        output, state = step(column, *state)
        outputs.append(output)
    return torch.cat(outputs).index_select(0, back), state


def lstm_update(gates: Tensor, cell: Tensor, capped: bool = False) -> tuple[Tensor, Tensor]:
    """Give the new output and cell. `capped` limits the input gate to 1 minus the forget gate."""
    units = cell.shape[1]
    enter, keep, _, show = gates.sigmoid().chunk(4, dim=1)
    if capped:
        enter = torch.minimum(enter, 1 - keep)
    cell = torch.addcmul(keep * cell, enter, gates[:, 2 * units : 3 * units].tanh())
    return show * cell.tanh(), cell


class VariationalLayer(Layer):
    """This applies Gal's dropout: each gate has locked masks on the input and the last output."""

    def start(self, batch: Batch, like: Tensor) -> State:
        rows = batch.documents if self.training else batch.rows
        return (like.new_zeros(rows, self.units),) * 2

    def forward(self, inputs: Tensor, batch: Batch, state: State, weight_rate: float) -> Outputs:
        if not self.training:
            return super().forward(inputs, batch, state, weight_rate)
        by_gate = [
            feature_dropout(inputs, batch, self.recipe["gate_dropout"]) @ weight.T
            for weight in self.input_weight.chunk(4)
        ]
        masks = dropout_mask(batch.documents, 4 * self.units, self.recipe["state_dropout"], inputs)
        weights = weight_dropout(self.hidden_weight, weight_rate).view(4, self.units, -1).mT

        def step(gates: Tensor, hidden: Tensor, cell: Tensor, mask: Tensor) -> Outputs:
            recurrent = torch.bmm(mask.transpose(0, 1) * hidden, weights)  # [4, rows, units]
            hidden, cell = lstm_update(gates + recurrent.transpose(0, 1).flatten(1), cell)
            return hidden, (hidden, cell, mask)

        state = (*state, masks.view(-1, 4, self.units))
        outputs, state = scan(step, torch.cat(by_gate, dim=1) + self.bias, batch, state)
        return outputs, state[:2]


class CappedLayer(Layer):
    """This is Melis's cell, c = f c + min(1 - f, i) c̃, with a locked mask on the last output."""

    is_fused = False

    def forward(self, inputs: Tensor, batch: Batch, state: State, weight_rate: float) -> Outputs:
        weight = weight_dropout(self.hidden_weight, weight_rate).T

        def step(gates: Tensor, hidden: Tensor, cell: Tensor, *mask: Tensor) -> Outputs:
            gates = torch.addmm(gates, hidden * mask[0] if mask else hidden, weight)
            hidden, cell = lstm_update(gates, cell, capped=True)
            return hidden, (hidden, cell, *mask)

        if self.training and (rate := self.recipe["state_dropout"]):
            state += (dropout_mask(batch.documents, self.units, rate, inputs),)
        outputs, state = scan(step, self.input_gates(inputs), batch, state)
        return outputs, state[:2]


class ResidualLayer(Layer):
    """This is our reading of RIT, after Wang and Tian: h_k = o tanh(c_k) + α h_{k-L} at every
    position, and the sum feeds the recurrence. The state is the cell and the last L outputs."""

    is_fused = False

    def __init__(self, inputs: int, units: int, recipe: Recipe) -> None:
        super().__init__(inputs, units, recipe)
        self.state_size = 1 + recipe["residual_lag"]

    def forward(self, inputs: Tensor, batch: Batch, state: State, weight_rate: float) -> Outputs:
        weight = weight_dropout(self.hidden_weight, weight_rate).T

        def step(gates: Tensor, cell: Tensor, *past: Tensor) -> Outputs:
            hidden, cell = lstm_update(torch.addmm(gates, past[-1], weight), cell)
            hidden = hidden.add(past[0], alpha=self.recipe["residual_weight"])
            return hidden, (cell, *past[1:], hidden)

        return scan(step, self.input_gates(inputs), batch, state)


class TapeLayer(Layer):
    """The LSTMN starts each step from an attended mean of the last `memory` outputs and cells.

    The state is the tape of outputs and cells, their keys W_h h, how many were written, and the
    previous attended output. An unread document's tape holds one zero pair.
    """

    state_size, is_fused = 4, False

    def __init__(self, inputs: int, units: int, recipe: Recipe) -> None:
        super().__init__(inputs, units)
        self.memory = recipe["memory"]
        self.key = nn.Linear(units, units, bias=False)
        self.input_query = nn.Linear(inputs, units, bias=False)
        self.summary_query = nn.Linear(units, units, bias=False)
        self.score = nn.Linear(units, 1, bias=False)

    def start(self, batch: Batch, like: Tensor) -> State:
        rows, units, slots = batch.documents, self.units, self.memory
        shapes = (slots, 2 * units), (slots, units), (1,), (units,)
        return tuple(like.new_zeros(rows, *shape) for shape in shapes)

    def forward(self, inputs: Tensor, batch: Batch, state: State, weight_rate: float) -> Outputs:
        units, weight = self.units, weight_dropout(self.hidden_weight, weight_rate).T
        key, query, score = self.key.weight.T, self.summary_query.weight.T, self.score.weight[0]
        ages = torch.arange(self.memory, device=batch.device)

        def step(
            both: Tensor, tape: Tensor, keys: Tensor, written: Tensor, summary: Tensor
        ) -> Outputs:
            gates, asked = both.split([4 * units, units], dim=1)
            scores = (keys + torch.addmm(asked, summary, query)[:, None]).tanh_() @ score
            attention = scores.masked_fill(ages > written, -torch.inf).softmax(1)  # [rows, slots]
            summary, cell = torch.bmm(attention[:, None], tape)[:, 0].chunk(2, dim=1)
            hidden, cell = lstm_update(torch.addmm(gates, summary, weight), cell)
            tape = torch.cat([torch.cat([hidden, cell], dim=1)[:, None], tape[:, :-1]], dim=1)
            keys = torch.cat([(hidden @ key)[:, None], keys[:, :-1]], dim=1)
            return hidden, (tape, keys, written + 1, summary)

        both = torch.cat([self.input_gates(inputs), self.input_query(inputs)], dim=1)
        return scan(step, both, batch, state)
