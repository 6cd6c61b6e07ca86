"""On a GPU a small model's step is hundreds of tiny kernels, more than Python can launch in time.
A CUDA graph records the forward and backward pass once for each shape of batch, and replays it.

The optimiser stays outside the graph, so its schedule and its checkpoints are the usual ones.
"""

import gc
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from models.backbones.fused_lstm import Layer, State
from models.backbones.stack import Stack
from models.backbones.transformer import Block, Transformer
from models.batching.batches import Batch
from models.batching.padding import FixedBatch, padded, padded_plan
from models.conditioning import Conditioning
from models.hardware import seeded
from models.head import SoftmaxHead, UntiedHead
from models.language_model import LanguageModel
from models.lstm_time import TimeInput
from models.temporal.drlm import AdaptiveNorm, LatentChain
from models.temporal.dt import DiffTime
from models.temporal.dwe import DiffusingWords
from models.temporal.forecast import DriftingBias

# These launch the same kernels for all batches of one shape, and padding does not change their
# loss. A subclass is not trusted to: it may read `batch.host`, which a replay would not.
RECORDABLE = {
    *(LanguageModel, Stack, Layer, Transformer, Block, SoftmaxHead, UntiedHead),
    *(Conditioning, TimeInput, DriftingBias, LatentChain, AdaptiveNorm, DiffTime, DiffusingWords),
    *(nn.Identity, nn.Linear, nn.ModuleList, nn.ReLU, nn.Sequential, nn.Tanh),
}
MOST_GRAPHS = 256  # further shapes run without one, to the same result

# Torch 2.11 says this even to a caller that turns the checks off by name.
warnings.filterwarnings("ignore", "Sparse invariant checks are implicitly disabled")


def can_record(model: LanguageModel) -> bool:
    """Say whether `Graphs` can take a model's steps."""
    averages_outputs = any(map(model.recipe.get, ("activation_penalty", "change_penalty")))
    if averages_outputs and not model.reads_running_text:  # it would count the padding too
        return False
    return model.device.type == "cuda" and all(type(m) in RECORDABLE for m in model.modules())


class Pass(NamedTuple):
    """This is what a forward and a backward pass give."""

    token_loss: Tensor
    carried: State
    gradients: dict[Tensor, Tensor]  # by their weight


class Recording(NamedTuple):
    batch: FixedBatch
    state: State
    replay: Callable[[], Pass]  # reads those two


class Graphs:
    """This holds a model's graphs. They share their memory, since only one runs at a time."""

    def __init__(self, model: LanguageModel) -> None:
        self._model, self._pool = model, torch.cuda.graph_pool_handle()
        self._weights: list[Tensor] = [w for w in model.parameters() if w.requires_grad]
        self._dense_gradients: dict[Tensor, Tensor] = {}
        self._recordings: dict[tuple[Any, ...], Recording] = {}

    def backward(self, batch: Batch, state: State | None) -> tuple[Tensor, State]:
        """Set the weights' gradients, and give the mean token loss and the state after each row.
        All three are overwritten by the next call."""
        model, state = self._model, state or ()
        is_padded = not model.reads_running_text  # whose windows have few shapes as they are
        if is_padded:
            batch = padded(batch, model.recipe["tokens_per_step"])
        exact_plan = model.conditioning.plan(batch)
        plan = padded_plan(exact_plan, len(batch))
        arrays: list[Any] = [batch.host, *plan, *state]
        shape = batch.rows, batch.columns, *(array.shape for array in arrays)
        if not (recording := self._recordings.get(shape)):
            fixed = FixedBatch(batch, plan, model.device, is_padded)
            start = tuple(part.clone(memory_format=torch.contiguous_format) for part in state)
            recording = Recording(fixed, start, partial(self._pass, fixed, start))
            if len(self._recordings) < MOST_GRAPHS:
                replay = _record(recording.replay, self._pool, model.device)
                recording = self._recordings[shape] = recording._replace(replay=replay)
        recording.batch.hold(batch, plan)
        for place, part in zip(recording.state, state, strict=True):
            place.copy_(part)
        token_loss, carried, gradients = recording.replay()
        for weight, gradient in gradients.items():
            weight.grad = _trimmed(gradient, len(exact_plan[0])) if gradient.is_sparse else gradient
        return token_loss, carried

    def _pass(self, batch: Batch, state: State) -> Pass:
        objective, token_loss, carried = self._model.loss_from(batch, state or None)
        found = torch.autograd.grad(objective, self._weights, allow_unused=True)
        gradients = {w: g for w, g in zip(self._weights, found, strict=True) if g is not None}
        # All graphs write to the same gradients, or each would keep a model's worth of memory.
        dense = [weight for weight, gradient in gradients.items() if not gradient.is_sparse]
        shared = self._dense_gradients = self._dense_gradients or {
            weight: torch.empty_like(weight) for weight in dense
        }
        torch._foreach_copy_([shared[w] for w in dense], [gradients[w].contiguous() for w in dense])
        return Pass(
            token_loss, carried if self._model.reads_running_text else (), gradients | shared
        )


def _trimmed(gradient: Tensor, rows: int) -> Tensor:
    """Leave out the rows of a sparse gradient that its plan's padding named."""
    indices, values = gradient._indices()[:, :rows], gradient._values()[:rows]
    return torch.sparse_coo_tensor(indices, values, gradient.shape, check_invariants=False)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Give one stream for all recordings, as cuBLAS keeps a workspace for each that it meets."""
    return torch.cuda.Stream(device)


def _record(work: Callable[[], Pass], pool: Any, device: torch.device) -> Callable[[], Pass]:
    """Record some work, and give a function that does it again into the same tensors."""
    graph, stream, collects = torch.cuda.CUDAGraph(), _side_stream(device), gc.isenabled()
    torch.cuda.synchronize(device)
    gc.disable()  # freeing another run's graph would end the recording
    try:
        with seeded(device, 0):  # a step that records must draw the noise of one that does not
            with torch.cuda.stream(stream):
                work()  # cuDNN and cuBLAS prepare themselves, which cannot be recorded
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                results = work()
    finally:
        if collects:
            gc.enable()

    def replay() -> Pass:
        graph.replay()
        return results

    return replay
