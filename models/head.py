"""A head is a softmax over the vocabulary. The usual one is tied to the embedding table."""

from typing import Any

import torch
from torch import Tensor, nn

from models.batching.batches import Batch
from models.hardware import fast_precision, kernel_rows
from models.heads.cpu_softmax import CpuSoftmaxLoss
from models.recipe import Recipe, output_width

# Logits exist this many at a time, so memory does not grow with the batch.
LOGITS_AT_ONCE, GPU_LOGITS_AT_ONCE = 2**22, 2**26
LOGITS_IN_CACHE = 2**18


def _rows_at_once(table: Tensor) -> int:
    """Choose few enough rows to stay in a CPU's cache, yet enough to repay reading the table."""
    words, units = table.shape
    if not table.is_cpu:
        return max(64, GPU_LOGITS_AT_ONCE // words)
    wanted = max(LOGITS_IN_CACHE // words, 6 * units)
    return max(64, units // 2, min(wanted, LOGITS_AT_ONCE // words))


def subtract_targets(probabilities: Tensor, targets: Tensor) -> Tensor:
    """Take 1 off each row's target [rows, 1] in place, and give the probability that it had."""
    chosen = probabilities.gather(1, targets)
    if probabilities.is_cpu:  # where `scatter_` would copy all of bfloat16 to float32 and back
        probabilities[torch.arange(len(targets))[:, None], targets] = chosen - 1
    else:
        probabilities.scatter_(1, targets, chosen - 1)
    return chosen


class SoftmaxLoss(torch.autograd.Function):
    """This is `cross_entropy(linear(hidden, weight, bias), targets)`, multiplied in `precision`.

    The logits turn into probabilities and then into their own gradient in one buffer.
    """

    @staticmethod
    def forward(
        context: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor,
        targets: Tensor,
        precision: torch.dtype,
    ) -> Tensor:
        tokens, rows, full = len(hidden), _rows_at_once(weight), hidden.dtype
        hidden, weight, bias = hidden.to(precision), weight.to(precision), bias.to(precision)
        probabilities, by_hidden = [], []
        by_weight: Tensor | None = None
        by_bias: Tensor | None = None
        needs_hidden, needs_weight, needs_bias = context.needs_input_grad[:3]
        for start in range(0, tokens, rows):
            part, wanted = hidden[start : start + rows], targets[start : start + rows, None]
            if part.is_cpu:
                spare = kernel_rows(len(part), precision) - len(part)
                part = nn.functional.pad(part, (0, 0, 0, spare))
                padded = part @ weight.T  # whose spare rows stay zero
                errors = padded[: len(wanted)].add_(bias)  # [rows, words]
            else:
                errors = padded = torch.addmm(bias, part, weight.T)
            torch.softmax(errors, dim=1, out=errors)
            probabilities.append(subtract_targets(errors, wanted))
            if needs_hidden:
                by_hidden.append((padded @ weight)[: len(wanted)])
            if needs_weight:
                by_weight = (
                    padded.T @ part if by_weight is None else by_weight.addmm_(padded.T, part)
                )
            if needs_bias:
                by_bias = errors.sum(0) if by_bias is None else by_bias.add_(errors.sum(0))
        context.gradients = torch.cat(by_hidden) if by_hidden else None, by_weight, by_bias
        context.tokens = tokens
        logs = torch.cat(probabilities).to(full).clamp_(min=torch.finfo(full).tiny).log_()
        return -logs.mean()

    @staticmethod
    def backward(context: Any, by_loss: Tensor) -> tuple[Tensor | None, ...]:
        scale = by_loss / context.tokens
        gradients, context.gradients = context.gradients, None
        scaled = (None if part is None else part.to(scale.dtype).mul_(scale) for part in gradients)
        return *scaled, None, None


def softmax_loss(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, precision: torch.dtype
) -> Tensor:
    """Give one softmax's mean loss, by the faster way for the device and the precision."""
    if hidden.is_cpu and precision == hidden.dtype == weight.dtype != torch.bfloat16:
        rows = max(64, LOGITS_AT_ONCE // len(weight))
        return CpuSoftmaxLoss.apply(hidden, weight, bias, targets, rows)
    return SoftmaxLoss.apply(hidden, weight, bias, targets, precision)


def gpu_loss(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, precision: torch.dtype
) -> Tensor:
    """Give `SoftmaxLoss` in sizes that tensor cores can take."""
    words, units = (-size % 8 for size in weight.shape)
    pad = nn.functional.pad
    hidden, weight = pad(hidden, (0, units)), pad(weight, (0, units, 0, words))
    bias = pad(bias, (0, words), value=-torch.inf)
    return SoftmaxLoss.apply(hidden, weight, bias, targets, precision)


def exact_losses(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """Give each target's negative log-probability [tokens] under one softmax."""
    logits = torch.addmm(bias, hidden, weight.T)
    return nn.functional.cross_entropy(logits, targets, reduction="none")


class SoftmaxHead(nn.Module):
    word_tables: tuple[str, ...] = ("bias",)

    def __init__(self, counts: Tensor, mixed_precision: bool) -> None:
        """Start the bias at the words' frequencies, which `counts` [words] gives."""
        super().__init__()
        log_counts = (counts + 1.0).log()
        self.bias = nn.Parameter(log_counts - log_counts.mean())
        self.mixed_precision = mixed_precision

    def forward(self, hidden: Tensor, embedding: Tensor) -> Tensor:
        """Give log-probabilities [tokens, words]."""
        return (hidden @ embedding.T).add_(self.bias).log_softmax(dim=1)

    def token_losses(self, hidden: Tensor, embedding: Tensor, targets: Tensor) -> Tensor:
        rows = _rows_at_once(embedding)
        parts = zip(hidden.split(rows), targets[:, None].split(rows), strict=True)
        return -torch.cat([self(part, embedding).gather(1, wanted) for part, wanted in parts])[:, 0]

    def mean_loss(self, hidden: Tensor, embedding: Tensor, batch: Batch) -> Tensor:
        loss = softmax_loss if hidden.is_cpu else gpu_loss
        return loss(hidden, embedding, self.bias, batch.targets, self._dtype(hidden))

    def _dtype(self, hidden: Tensor) -> torch.dtype:
        mixed = self.training and self.mixed_precision
        return fast_precision(hidden.device) if mixed else hidden.dtype


class UntiedHead(SoftmaxHead):
    """This softmax has a table of its own, and ignores the embeddings."""

    word_tables = ("bias", "weight")

    def __init__(self, recipe: Recipe, counts: Tensor) -> None:
        super().__init__(counts, recipe["mixed_precision"])
        width = output_width(recipe)
        self.weight = nn.Parameter(torch.empty(len(counts), width).uniform_(-0.1, 0.1))

    def forward(self, hidden: Tensor, embedding: Tensor) -> Tensor:
        return super().forward(hidden, self.weight)

    def mean_loss(self, hidden: Tensor, embedding: Tensor, batch: Batch) -> Tensor:
        return super().mean_loss(hidden, self.weight, batch)
