"""Dynamic evaluation: score a segment, then learn from it, while drawn back to the trained weights.

With a segment's gradient G, W ← W - η G / (R + ε) + λ ρ ⊙ (W_0 - W). R is the root mean square of
the gradients on training text, and ρ = min(R / R̄, 1 / λ), where R̄ averages the tensors' means.
Here η is `learning_rate` and λ is `decay`. Dropout is off, and a model's state of time stays put.
"""

import copy
import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from corpora.dataset import Dataset, Documents
from models.batching.batches import Batch, Epoch
from models.batching.streams import Windows, segments, window_count
from models.language_model import LanguageModel
from models.recipe import rounded
from models.scoring import Scores, score, tally

EPSILON = 2e-5
STREAM_SEGMENT, DATED_SEGMENT = 20, 100  # tokens between updates
STATISTICS_TOKENS, STATISTICS_BATCHES = 500, 200
FIRST_RATE, FIRST_DECAY = 1e-4, 2e-3
# The best rate lies just below one at which learning is unstable, so a move must earn its risk.
_FACTORS, _MOST_MOVES, _LEAST_GAIN = {"learning_rate": 2.0, "decay": 4.0}, 4, 0.002


class DynamicEvaluation:
    def __init__(self, model: LanguageModel, data: Dataset, seed: int) -> None:
        """Works on a copy of the model."""
        self._model = copy.deepcopy(model, {id(model.conditioning): model.conditioning}).eval()
        self._seed, fixed = seed, set(model.conditioning.parameters())
        self._weights: list[Tensor] = [
            p for p in self._model.parameters() if p.requires_grad and p not in fixed
        ]
        self._trained = [weight.detach().clone() for weight in self._weights]
        squares, count = [torch.zeros_like(weight) for weight in self._trained], 0
        for _, gradients in self._gradients(self._training_batches(data.train)):
            torch._foreach_addcmul_(squares, gradients, gradients)
            count += 1
        self.typical = [(total / count).sqrt() for total in squares]  # R

    def _training_batches(self, train: Documents) -> Iterator[Batch]:
        if not self._model.reads_stream:
            return islice(self._shuffled(train, STATISTICS_TOKENS), STATISTICS_BATCHES)
        windows = Windows(train, {"tokens_per_step": STATISTICS_TOKENS, "window": STREAM_SEGMENT})
        count = min(STATISTICS_BATCHES, window_count(train, STATISTICS_TOKENS))
        return islice(windows.batches(self._seed, self._model.device), count)

    def _shuffled(self, documents: Documents, tokens: int) -> Iterator[Batch]:
        if len(documents):
            order = np.random.default_rng(self._seed).permutation(len(documents))
            yield from Epoch(documents, order, tokens, self._model.device)

    def _gradients(self, batches: Iterator[Batch]) -> Iterator[tuple[Tensor, list[Tensor]]]:
        """Each batch's losses and their mean's gradients, under the weights as they then are."""
        state = None
        for batch in batches:
            with torch.enable_grad():
                _, losses, carried = self._model.read(batch, state)
                gradients = torch.autograd.grad(
                    losses.mean(), self._weights, materialize_grads=True
                )
            state = carried if self._model.reads_stream else None
            yield losses.detach(), list(gradients)

    def _adapt(self, batches: Iterator[Batch], choice: Mapping[str, Any]) -> list[Tensor]:
        """The losses, each from before the update that it led to."""
        mean = torch.stack([typical.mean() for typical in self.typical]).mean()
        pulls = [(choice["decay"] * typical / mean).clamp(max=1) for typical in self.typical]
        steps = [-choice["learning_rate"] / (typical + EPSILON) for typical in self.typical]
        parts = []
        for losses, gradients in self._gradients(batches):
            parts.append(losses)
            with torch.no_grad():
                torch._foreach_lerp_(self._weights, self._trained, pulls)
                torch._foreach_addcmul_(self._weights, gradients, steps)
        return parts

    def score(self, documents: Documents, choice: Mapping[str, Any]) -> Scores:
        """A stream is learnt as it is scored, and then forgotten."""
        if not self._model.reads_stream:
            return score(self._model, documents)
        parts = self._adapt(segments(documents, choice["segment"], self._model.device), choice)
        self.forget()
        return tally(self._model, documents, parts)

    def learn(self, documents: Documents, choice: Mapping[str, Any]) -> None:
        """From one timestep, in random order."""
        self._adapt(self._shuffled(documents, choice["segment"]), choice)

    @torch.no_grad()
    def forget(self) -> None:
        torch._foreach_copy_(self._weights, self._trained)

    def choose(self, past: Documents, held_out: Documents) -> list[dict[str, Any]]:
        """Move the rate, then the decay, by steady factors for as long as the loss falls."""
        segment = STREAM_SEGMENT if self._model.reads_stream else DATED_SEGMENT
        tried: list[dict[str, Any]] = []

        def attempt(choice: dict[str, Any]) -> dict[str, Any]:
            self.learn(past, choice)
            scores = self.score(held_out, choice)
            self.forget()
            loss = float(scores["loss"].sum() / scores["tokens"].sum())
            tried.append({**choice, "loss": loss if math.isfinite(loss) else math.inf})
            return tried[-1]

        best = attempt({"learning_rate": FIRST_RATE, "decay": FIRST_DECAY, "segment": segment})
        for key, factor in _FACTORS.items():
            start = best
            for step in (factor, 1 / factor):
                for _ in range(_MOST_MOVES):
                    moved = attempt(best | {key: rounded(best[key] * step)})
                    if moved["loss"] > best["loss"] - _LEAST_GAIN:
                        break
                    best = moved
                if best is not start:
                    break
        attempt(best | {"learning_rate": 0.0})  # in case that adapting does not help at all
        return tried
