"""Dynamic evaluation scores a segment, then learns from it, drawn back to the trained weights.

With a segment's gradient G, W ← W - η G / (R + ε) + λ ρ ⊙ (W_0 - W). R is the root mean square of
the gradients on training text, and ρ = min(R / R̄, 1 / λ), where R̄ averages the tensors' means.
Here η is `learning_rate` and λ is `decay`. Dropout is off, and a model's state of time stays put.
"""

import copy
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from corpora.dataset import Documents
from models.batching.batches import Batch, Epoch
from models.batching.running_text import Windows, segments, window_count
from models.language_model import LanguageModel
from models.recipe import rounded
from models.scoring import Scores, sum_by_document
from models.updating.method import Choice, Tried, UpdateMethod

EPSILON = 2e-5
RUNNING_SEGMENT, DATED_SEGMENT = 20, 100  # tokens between updates
STATISTICS_TOKENS, STATISTICS_BATCHES = 500, 200
FIRST_RATE, FIRST_DECAY = 1e-4, 2e-3
# The best rate lies just below one at which learning is unstable, so a move must earn its risk.
_FACTORS, _MOST_MOVES, _LEAST_GAIN = {"learning_rate": 2.0, "decay": 4.0}, 4, 0.002


def _moving_weights(model: LanguageModel) -> list[Tensor]:
    fixed = set(model.conditioning.parameters())
    return [weight for weight in model.parameters() if weight.requires_grad and weight not in fixed]


def _gradients(
    model: LanguageModel, batches: Iterator[Batch]
) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """Yield each batch's losses and their mean's gradients, at the weights of that moment."""
    state, weights = None, _moving_weights(model)
    for batch in batches:
        with torch.enable_grad():
            _, losses, carried = model.read(batch, state)
            gradients = torch.autograd.grad(losses.mean(), weights, materialize_grads=True)
        state = carried if model.reads_running_text else None
        yield losses.detach(), list(gradients)


class DynamicEvaluation(UpdateMethod):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        model = self.trained
        self.model = copy.deepcopy(model, {id(model.conditioning): model.conditioning}).eval()
        self._weights = _moving_weights(self.model)
        self._origins = [weight.detach().clone() for weight in self._weights]

    @cached_property
    def rms(self) -> list[Tensor]:
        """Measure R, at the trained weights."""
        squares, count = [torch.zeros_like(weight) for weight in self._origins], 0
        for _, gradients in _gradients(self.trained, self._training_batches(self.data.train)):
            torch._foreach_addcmul_(squares, gradients, gradients)
            count += 1
        return [(total / count).sqrt() for total in squares]

    def text_statistics(self) -> dict[str, Any]:
        return super().text_statistics() | {"rms": self.rms}

    def load_text_statistics(self, statistics: Mapping[str, Any]) -> None:
        super().load_text_statistics(statistics)
        self.rms = [part.to(self.model.device) for part in statistics["rms"]]

    def _training_batches(self, train: Documents) -> Iterator[Batch]:
        if not self.model.reads_running_text:
            return islice(self._shuffled(train, STATISTICS_TOKENS), STATISTICS_BATCHES)
        windows = Windows(train, {"tokens_per_step": STATISTICS_TOKENS, "window": RUNNING_SEGMENT})
        count = min(STATISTICS_BATCHES, window_count(train, STATISTICS_TOKENS))
        return islice(windows.batches(self.seed, self.model.device), count)

    def _shuffled(self, documents: Documents, tokens: int) -> Iterator[Batch]:
        if len(documents):
            order = np.random.default_rng(self.seed).permutation(len(documents))
            yield from Epoch(documents, order, tokens, self.model.device)

    def _adapt(self, batches: Iterator[Batch], choice: Choice) -> list[Tensor]:
        """Learn from each batch in turn, and return the losses from before each update."""
        mean = torch.stack([rms.mean() for rms in self.rms]).mean()
        pulls = [(choice["decay"] * rms / mean).clamp(max=1) for rms in self.rms]
        steps = [-choice["learning_rate"] / (rms + EPSILON) for rms in self.rms]
        parts = []
        for losses, gradients in _gradients(self.model, batches):
            parts.append(losses)
            with torch.no_grad():
                torch._foreach_lerp_(self._weights, self._origins, pulls)
                torch._foreach_addcmul_(self._weights, gradients, steps)
        return parts

    def score(self, documents: Documents, choice: Choice) -> Scores:
        """Score documents. Running text is learnt as it is scored, and then forgotten."""
        if not self.model.reads_running_text:
            return super().score(documents, choice)
        parts = self._adapt(segments(documents, choice["segment"], self.model.device), choice)
        self.forget()
        return sum_by_document(self.model, documents, parts)

    def learn(self, documents: Documents, timestep: int, choice: Choice) -> None:
        self._adapt(self._shuffled(documents, choice["segment"]), choice)

    @torch.no_grad()
    def forget(self) -> None:
        torch._foreach_copy_(self._weights, self._origins)

    def search(self, past: Documents, held_out: Documents) -> Iterator[Tried]:
        """Move the rate, then the decay, by steady factors for as long as the loss falls."""
        segment = RUNNING_SEGMENT if self.model.reads_running_text else DATED_SEGMENT
        first = {"learning_rate": FIRST_RATE, "decay": FIRST_DECAY, "segment": segment}
        ladders = {
            key: [_ladder(first[key], factor), _ladder(first[key], 1 / factor)]
            for key, factor in _FACTORS.items()
        }
        best = yield from self.climb(past, held_out, first, ladders, _LEAST_GAIN)
        yield self.attempt(past, held_out, best | {"learning_rate": 0.0})  # learning may not help


def _ladder(value: float, factor: float) -> list[float]:
    return [value := rounded(value * factor) for _ in range(_MOST_MOVES)]
