"""The continuous cache pointer mixes the model with a vote among the words seen lately.

The cache holds pairs (h_j, w_j) of a top output and the word that followed it. With
a = softmax_j(θ h·h_j), p_cache(w) = Σ_j a_j [w_j = w] and p = (1 - λ) p_model + λ p_cache.
Here θ is `sharpness` and λ is `share`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from corpora.dataset import Documents
from models.recipe import rounded
from models.scoring import Scores, readings, sum_by_document
from models.updating.method import Choice, Tried, UpdateMethod

RUNNING_WINDOWS, DATED_WINDOWS = (100, 500, 2_000), (500, 2_000, 8_000)
# θ times the outputs' mean squared length, which makes one grid fit every width.
RELATIVE_SHARPNESS = (1, 2, 4, 6, 8, 12, 24)
SHARES = (0.0, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
_QUERIES_AT_ONCE = 256

Pairs = tuple[Tensor, Tensor]  # outputs [pairs, width] and the words after them [pairs]


class CachePointer(UpdateMethod):
    tuning_tokens = 80_000
    _cache: Pairs | None = None

    def score(self, documents: Documents, choice: Choice) -> Scores:
        votes = self._votes(documents, choice["window"], [choice["sharpness"]])
        parts = [_mixed(losses, cached[0], choice["share"]) for losses, cached in votes]
        return sum_by_document(self.model, documents, parts)

    def learn(self, documents: Documents, timestep: int, choice: Choice) -> None:
        """Remember one timestep. It has no order, so what fits of it is a random sample."""
        order = np.random.default_rng(self.seed).permutation(len(documents))
        sizes = documents.lengths[order] - 1
        fitting = documents.take(order[np.cumsum(sizes) - sizes < choice["window"]][::-1])
        for outputs, _, targets in readings(self.model, fitting):
            self._cache = _extended(self._cache, outputs, targets, choice["window"])

    def forget(self) -> None:
        self._cache = None

    @property
    def holds_text(self) -> bool:
        return self._cache is not None

    def state_dict(self) -> dict[str, Any]:
        return {"cache": list(self._cache or ())}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["cache"]:
            outputs, words = (part.to(self.model.device) for part in state["cache"])
            self._cache = outputs, words

    def search(self, past: Documents, held_out: Documents) -> Iterator[Tried]:
        """Yield each window and sharpness with its best share."""
        windows = RUNNING_WINDOWS if self.model.reads_running_text else DATED_WINDOWS
        self.learn(past, self.data.train_timesteps, {"window": max(windows)})
        length = float(next(readings(self.model, held_out))[0].square().sum(1).mean()) or 1.0
        sharpnesses = [rounded(factor / length) for factor in RELATIVE_SHARPNESS]
        for window in windows:
            votes = self._votes(held_out, window, sharpnesses)
            losses, cached = (torch.cat(parts, dim=-1) for parts in zip(*votes, strict=True))
            means = torch.stack([_mixed(losses, cached, share).mean(1) for share in SHARES])
            for sharpness, loss, best in zip(sharpnesses, *means.min(0), strict=True):
                choice = {"window": window, "sharpness": sharpness, "share": SHARES[best]}
                yield {**choice, "loss": float(loss)}
        self.forget()

    def _votes(
        self, documents: Documents, window: int, sharpnesses: Sequence[float]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the targets' losses under the model [tokens], and their probabilities under the
        cache [sharpnesses, tokens]. An empty cache agrees with the model.

        The pairs of running text join the cache once they are scored; dated text only reads it.
        """
        cache, grows = self._cache, self.model.reads_running_text
        for reading in readings(self.model, documents):
            pieces = (part.split(_QUERIES_AT_ONCE) for part in reading)
            for outputs, losses, targets in zip(*pieces, strict=True):
                if grows:
                    keys, words = cache = _extended(cache, outputs, targets, window + len(targets))
                elif cache:
                    keys, words = cache[0][-window:], cache[1][-window:]
                else:
                    yield losses, (-losses).exp().expand(len(sharpnesses), -1)
                    continue
                similarity = outputs @ keys.T  # [tokens, pairs]
                visible = torch.ones_like(similarity, dtype=torch.bool)
                if grows:
                    before = len(keys) - len(targets)
                    visible = visible.tril(before - 1).triu(before - window)
                hidden, hits = ~visible, words == targets[:, None]
                logits = ((one * similarity).masked_fill_(hidden, -math.inf) for one in sharpnesses)
                cached = torch.stack([(part.softmax(1) * hits).sum(1) for part in logits])
                yield losses, torch.where(visible.any(1), cached, (-losses).exp())


def _extended(cache: Pairs | None, outputs: Tensor, words: Tensor, size: int) -> Pairs:
    if cache:
        outputs, words = torch.cat([cache[0], outputs]), torch.cat([cache[1], words])
    return outputs[-size:], words[-size:]


def _mixed(losses: Tensor, cached: Tensor, share: float) -> Tensor:
    return -torch.logaddexp(math.log1p(-share) - losses, (share * cached).log())
