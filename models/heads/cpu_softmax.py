"""This module gives a softmax's mean loss on a CPU, in as few passes over the logits as it can."""

import math
from typing import Any

import torch
from torch import Tensor

# torch's `exp2` is about twice as fast as its `exp`, so logits are taken in bits.
BITS = math.log2(math.e)
# Between these sums of a row's exponentials, nothing that matters overflows or underflows.
LEAST_SUM, GREATEST_SUM = 2.0**-10, 2.0**50
FLOATS_IN_CACHE_LINE = 16


def _aligned_table(rows: int, columns: int, like: Tensor) -> Tensor:
    """Give an empty table whose rows each start a cache line. MKL takes half as long again to
    write a large product into rows that do not."""
    spare = -columns % FLOATS_IN_CACHE_LINE
    return like.new_empty(rows, columns + spare)[:, :columns]


def _exponentials(hidden: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Give numbers in proportion to the probabilities [rows, words], and their sums [rows, 1]."""
    values = _aligned_table(len(hidden), len(weight), like=hidden)
    torch.addmm(bias * BITS, hidden, weight.T, alpha=BITS, out=values).exp2_()
    sums = values.sum(1, keepdim=True)
    least, greatest = map(float, sums.aminmax())
    if not LEAST_SUM < least <= greatest < GREATEST_SUM:
        values = torch.addmm(bias, hidden, weight.T).softmax(dim=1)
        sums.fill_(1)
    return values, sums


class CpuSoftmaxLoss(torch.autograd.Function):
    """This is `cross_entropy(linear(hidden, weight, bias), targets)`, taken `rows` at a time.

    The exponentials are never normalised. Their sums divide the much narrower hidden states and
    their gradients instead.
    """

    @staticmethod
    def forward(
        context: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, rows: int
    ) -> Tensor:
        learns = any(context.needs_input_grad[1:3])
        by_hidden, probabilities = hidden.new_empty(hidden.shape), []
        by_weight = by_bias = None
        for start in range(0, len(hidden), rows):
            part, wanted = hidden[start : start + rows], targets[start : start + rows, None]
            errors, sums = _exponentials(part, weight, bias)
            chosen = errors.gather(1, wanted)  # [rows, 1]
            errors.scatter_(1, wanted, chosen - sums)
            shares = sums.reciprocal_()
            probabilities.append(chosen.mul_(shares))
            torch.mm(errors, weight, out=by_hidden[start : start + rows]).mul_(shares)
            if by_weight is not None and by_bias is not None:
                by_weight.addmm_(errors.T, part * shares)
                by_bias.addmv_(errors.T, shares[:, 0])
            elif learns:
                by_weight, by_bias = errors.T @ (part * shares), errors.T @ shares[:, 0]
        context.gradients, context.tokens = (by_hidden, by_weight, by_bias), len(hidden)
        return -torch.cat(probabilities).clamp_(min=torch.finfo(hidden.dtype).tiny).log_().mean()

    @staticmethod
    def backward(context: Any, by_loss: Tensor) -> tuple[Tensor | None, ...]:
        scale = by_loss / context.tokens
        gradients, context.gradients = context.gradients, None
        return *(None if part is None else part.mul_(scale) for part in gradients), None, None
