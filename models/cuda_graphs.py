"""On a GPU a small model's step is hundreds of tiny kernels, more than Python can launch in time.
A CUDA graph records the forward and backward pass once for each shape of batch, and replays it."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from models.batching.batches import Batch
from models.batching.padding import PaddedBatch, Shape, padded_shape
from models.hardware import seeded
from models.language_model import LanguageModel

Pass = Callable[[], tuple[Tensor, ...]]  # gives the mean token loss, and then the gradients


def can_replay(model: LanguageModel) -> bool:
    """Say whether a model's step is the same kernels for every batch of one shape.

    Each of its classes must itself say that it is `replayable`: a subclass may read `batch.host`.
    """
    if model.reads_running_text or any(
        map(model.recipe.get, ("activation_penalty", "change_penalty"))  # would count the padding
    ):
        return False
    kinds = {type(module) for module in model.modules()}
    ours = (kind for kind in kinds if not kind.__module__.startswith("torch.nn."))
    return all(vars(kind).get("replayable") for kind in ours)


@cache
def _side_stream() -> torch.cuda.Stream:
    """Give the one stream that graphs are captured on, since cuBLAS keeps memory for each."""
    return torch.cuda.Stream()


def record(work: Pass, pool: Any) -> Pass:
    """Capture some work, and give a function that does it again into the same tensors."""
    graph, stream = torch.cuda.CUDAGraph(), _side_stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()  # cuDNN and cuBLAS prepare themselves, which cannot be captured
    with torch.cuda.graph(graph, pool, stream):
        results = work()

    def replay() -> tuple[Tensor, ...]:
        graph.replay()
        return results

    return replay


class Graphs:
    """This holds a model's graphs. They share their memory, since only one runs at a time."""

    def __init__(self, model: LanguageModel) -> None:
        self._model, self._pool = model, torch.cuda.graph_pool_handle()
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._recorded: dict[Shape, tuple[PaddedBatch, Pass]] = {}

    def backward(self, batch: Batch, *seed: int) -> Tensor:
        """Set the gradients, and give the mean token loss. Both last until the next call."""
        shape = padded_shape(batch, self._model.recipe["tokens_per_step"])
        if shape not in self._recorded:
            new = PaddedBatch(batch, shape)
            with seeded(batch.device, *seed):
                self._recorded[shape] = new, record(lambda: self._pass(new), self._pool)
        padded, replay = self._recorded[shape]
        padded.hold(batch)
        with seeded(batch.device, *seed):
            token_loss, *gradients = replay()
        for weight, gradient in zip(self._weights, gradients, strict=True):
            weight.grad = gradient
        return token_loss

    def _pass(self, batch: Batch) -> tuple[Tensor, ...]:
        objective, token_loss = self._model.loss(batch)
        gradients = torch.autograd.grad(objective, self._weights, materialize_grads=True)
        return token_loss, *(gradient.contiguous() for gradient in gradients)
