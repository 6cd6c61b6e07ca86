"""This module runs an LSTM layer on a CPU, over real tokens only and with its own backward pass.

Only the recurrence loops over positions; every other multiply covers the whole batch. Multiplies
are in the inputs' precision, while the gates and the cell are in float32 at least.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.backbones.packing import Packing
from models.hardware import kernel_rows


class Trace(NamedTuple):
    """This is what the backward pass needs of the forward one, in packed order."""

    gates: Tensor  # [tokens, 4 * units], all sigmoids: the candidate is twice its own, less one
    squashed: Tensor  # [tokens, units], tanh of the cell
    hiddens: Tensor  # [documents + tokens, units]
    cells: Tensor  # [documents + tokens, units]


class PackedLSTM(torch.autograd.Function):
    """This gives a layer's outputs [tokens, units] and its last output and cell [rows, units].

    The work is done in inference mode, where a loop's many views and small operations cost less.
    """

    @staticmethod
    def forward(
        context: Any,
        packing: Packing,
        inputs: Tensor,
        input_weight: Tensor,
        hidden_weight: Tensor,
        bias: Tensor,
        *state: Tensor,
    ) -> tuple[Tensor, ...]:
        low, full = inputs.dtype, torch.promote_types(inputs.dtype, torch.float32)
        input_weight, hidden_weight = input_weight.to(low), hidden_weight.to(low)
        # An output of zero before the first position spares that position's multiplies.
        from_zero = not (state[0].requires_grad or state[0].any())
        with torch.inference_mode():
            packed = _padded_rows(inputs, packing.order)
            sums = torch.addmm(bias.to(low), packed, input_weight.T)[: len(inputs)]
            shape = packing.documents + len(inputs), hidden_weight.shape[1]
            tables = packed.new_empty(shape), packed.new_empty(shape, dtype=full)
            for table, start in zip(tables, state, strict=True):
                _copy_rows(table[: packing.documents].zero_(), start, *packing.entering)
            trace = _run(packing, sums, hidden_weight.T, *tables, from_zero)
        context.save_for_backward(input_weight, hidden_weight)
        context.kept = packing, packed, trace, from_zero
        context.set_materialize_grads(False)
        context.state_shape = state[0].shape
        rows, places = packing.leaving
        last = (_copy_rows(t.new_zeros(state[0].shape), t, places, rows) for t in tables)
        return trace.hiddens[packing.documents :].index_select(0, packing.places), *last

    @staticmethod
    @once_differentiable
    def backward(
        context: Any, by_outputs: Tensor | None, *by_last: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        input_weight, hidden_weight = context.saved_tensors
        packing, packed, trace, from_zero = context.kept
        documents, wanted = packing.documents, context.needs_input_grad
        with torch.inference_mode():
            by_tables = torch.zeros_like(trace.hiddens), torch.zeros_like(trace.cells)
            if by_outputs is not None:
                torch.index_select(by_outputs, 0, packing.order, out=by_tables[0][documents:])
            for by_table, by_part in zip(by_tables, by_last, strict=True):
                if by_part is not None:
                    rows, places = packing.leaving
                    by_table.index_add_(0, places, by_part[rows])
            errors = _run_back(packing, trace, hidden_weight, *by_tables, from_zero)
        skipped = documents if from_zero else 0
        previous = _padded_rows(trace.hiddens, packing.previous[skipped:])
        errors, later_errors = errors[: len(packed)], errors[skipped:][: len(previous)]
        rows, places = packing.entering
        return (
            None,
            (errors @ input_weight).index_select(0, packing.places) if wanted[1] else None,
            errors.T @ packed if wanted[2] else None,
            later_errors.T @ previous if wanted[3] else None,
            errors.sum(0) if wanted[4] else None,
            *(
                _copy_rows(t.new_zeros(context.state_shape), t, places, rows) if wants else None
                for t, wants in zip(by_tables, wanted[5:], strict=True)
            ),
        )


def _padded_rows(source: Tensor, taken: Tensor) -> Tensor:
    """Take rows of `source`, and then its first as often as a multiply needs spare rows."""
    spare = kernel_rows(len(taken), source.dtype) - len(taken)
    return source.index_select(0, torch.nn.functional.pad(taken, (0, spare)) if spare else taken)


def _copy_rows(target: Tensor, source: Tensor, taken: Tensor, put: Tensor) -> Tensor:
    return target.index_copy_(0, put, source.index_select(0, taken).to(target.dtype))


def _run(
    packing: Packing, sums: Tensor, weight: Tensor, hiddens: Tensor, cells: Tensor, from_zero: bool
) -> Trace:
    """Fill both tables from their first rows. `sums` [tokens, 4 * units] holds what the inputs add
    to the gates, and is overwritten."""
    gates = sums if sums.dtype == cells.dtype else torch.empty_like(sums, dtype=cells.dtype)
    squashed = torch.empty_like(cells[packing.documents :])
    # tanh(x) is 2 sigmoid(2x) - 1, so one sigmoid serves all four gates, at a third of tanh's cost.
    doubling = cells.new_tensor([1, 1, 2, 1]).repeat_interleave(cells.shape[1])
    views = packing.by_position(sums, gates, *gates.chunk(4, dim=1), squashed)
    steps = zip(*views, *packing.around(hiddens), *packing.around(cells), strict=True)
    for position, step in enumerate(steps):
        total, gate, enter, keep, candidate, show, tanh, old_hidden, hidden, old_cell, cell = step
        if position or not from_zero:
            total.addmm_(old_hidden, weight)
        torch.mul(total, doubling, out=gate).sigmoid_()
        torch.mul(keep, old_cell, out=cell).addcmul_(enter, candidate, value=2).sub_(enter)
        torch.mul(show, torch.tanh(cell, out=tanh), out=hidden)
    return Trace(gates, squashed, hiddens, cells)


def _slopes(packing: Packing, trace: Trace) -> tuple[Tensor, Tensor]:
    """Give, for all tokens at once, the derivatives of the cell by the first three gates' sums and
    of the output by the fourth's [tokens, 4 * units], and of the output by the cell."""
    gates, squashed = trace.gates, trace.squashed
    slopes = torch.addcmul(gates, gates, gates, value=-1)
    enter, _, candidate, show = gates.chunk(4, dim=1)
    by_enter, by_keep, by_candidate, by_show = slopes.chunk(4, dim=1)
    by_enter.mul_(candidate.mul(2).sub_(1))
    by_keep.mul_(trace.cells.index_select(0, packing.previous))
    by_candidate.mul_(enter).mul_(4)
    by_show.mul_(squashed)
    return slopes, torch.addcmul(show, show * squashed, squashed, value=-1)


def _run_back(
    packing: Packing,
    trace: Trace,
    weight: Tensor,
    by_hiddens: Tensor,
    by_cells: Tensor,
    from_zero: bool,
) -> Tensor:
    """Carry both tables' gradients back to their first rows, and give those of the gates' sums
    [tokens, 4 * units], with zeros below for the spare rows of any multiply."""
    slopes, through = _slopes(packing, trace)
    mixed, tokens = weight.dtype != slopes.dtype, len(slopes)
    spare = kernel_rows(1, weight.dtype)
    errors = weight.new_zeros(tokens + spare, len(weight)) if mixed else slopes
    by_gate, keeps = slopes.unflatten(1, (4, -1)), trace.gates.chunk(4, dim=1)[1]
    parts = errors[:tokens], slopes, by_gate[:, :3], by_gate[:, 3], through, keeps
    views = packing.by_position(*parts)
    steps = zip(*views, *packing.around(by_hiddens), *packing.around(by_cells), strict=True)
    for position, step in reversed(list(enumerate(steps))):
        error, slope, inner, show, passed, keep = step[:6]
        by_old_hidden, by_hidden, by_old_cell, by_cell = step[6:]
        by_cell.addcmul_(by_hidden, passed)
        inner.mul_(by_cell.unsqueeze(1))
        show.mul_(by_hidden)
        if mixed:
            error.copy_(slope)
        by_old_cell.addcmul_(by_cell, keep)
        if position or not from_zero:
            by_old_hidden.addmm_(error, weight)
    return errors
