"""The continuous cache pointer: mix the model with a vote among the words seen lately.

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

from corpora.dataset import Dataset, Documents
from models.language_model import LanguageModel
from models.recipe import rounded
from models.scoring import Scores, readings, tally

STREAM_WINDOWS, DATED_WINDOWS = (100, 500, 2_000), (500, 2_000, 8_000)
# θ times the outputs' mean squared length, which makes one grid fit every width.
RELATIVE_SHARPNESS = (1, 2, 4, 6, 8, 12, 24)
SHARES = (0.0, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
_QUERIES_AT_ONCE = 256

Pairs = tuple[Tensor, Tensor]  # outputs [pairs, width] and the words after them [pairs]


def _joined(memory: Pairs | None, outputs: Tensor, words: Tensor) -> Pairs:
    return (
        (outputs, words)
        if memory is None
        else (torch.cat([memory[0], outputs]), torch.cat([memory[1], words]))
    )


def _latest(memory: Pairs, window: int) -> Pairs:
    return memory[0][-window:], memory[1][-window:]


def _votes(
    model: LanguageModel,
    documents: Documents,
    memory: Pairs | None,
    window: int,
    sharpnesses: Sequence[float],
) -> Iterator[tuple[Tensor, Tensor]]:
    """Runs of tokens: each target's loss under the model [tokens], and its probability under the
    cache [sharpnesses, tokens]. An empty cache agrees with the model.

    A stream's pairs join the cache once they are scored; dated documents only read `memory`.
    """
    for run in readings(model, documents):
        for outputs, losses, targets in zip(*(p.split(_QUERIES_AT_ONCE) for p in run), strict=True):
            if model.reads_stream:
                memory = _latest(_joined(memory, outputs, targets), window + len(targets))
            elif memory is None:
                yield losses, (-losses).exp().expand(len(sharpnesses), -1)
                continue
            keys, words = memory if model.reads_stream else _latest(memory, window)
            likeness = outputs @ keys.T  # [tokens, pairs]
            visible = torch.ones_like(likeness, dtype=torch.bool)
            if model.reads_stream:
                before = len(keys) - len(targets)
                visible = visible.tril(before - 1).triu(before - window)
            hidden, hits = ~visible, words == targets[:, None]
            chances = [
                ((sharpness * likeness).masked_fill_(hidden, -math.inf).softmax(1) * hits).sum(1)
                for sharpness in sharpnesses
            ]
            yield losses, torch.where(visible.any(1), torch.stack(chances), (-losses).exp())


def _mixed(losses: Tensor, chances: Tensor, share: float) -> Tensor:
    return -torch.logaddexp(math.log1p(-share) - losses, (share * chances).log())


class CachePointer:
    def __init__(self, model: LanguageModel, data: Dataset, seed: int) -> None:
        self._model, self._seed = model, seed
        self._memory: Pairs | None = None

    def score(self, documents: Documents, choice: Mapping[str, Any]) -> Scores:
        votes = _votes(
            self._model, documents, self._memory, choice["window"], [choice["sharpness"]]
        )
        parts = [_mixed(losses, chances[0], choice["share"]) for losses, chances in votes]
        return tally(self._model, documents, parts)

    def learn(self, documents: Documents, choice: Mapping[str, Any]) -> None:
        """Remember one timestep. It has no order, so what fits of it is a random sample."""
        order = np.random.default_rng(self._seed).permutation(len(documents))
        sizes = documents.lengths[order] - 1
        fitting = documents.take(order[np.cumsum(sizes) - sizes < choice["window"]][::-1])
        for outputs, _, targets in readings(self._model, fitting):
            self._memory = _latest(_joined(self._memory, outputs, targets), choice["window"])

    def forget(self) -> None:
        self._memory = None

    def choose(self, past: Documents, held_out: Documents) -> list[dict[str, Any]]:
        """Each window and sharpness with its best share, and their mean loss on `held_out`."""
        windows = STREAM_WINDOWS if self._model.reads_stream else DATED_WINDOWS
        self.learn(past, {"window": max(windows)})
        length = float(next(readings(self._model, held_out))[0].square().sum(1).mean()) or 1.0
        sharpnesses = [rounded(factor / length) for factor in RELATIVE_SHARPNESS]
        tried = []
        for window in windows:
            votes = _votes(self._model, held_out, self._memory, window, sharpnesses)
            losses, chances = (torch.cat(parts, dim=-1) for parts in zip(*votes, strict=True))
            means = torch.stack([_mixed(losses, chances, share).mean(1) for share in SHARES])
            for sharpness, loss, best in zip(sharpnesses, *means.min(0), strict=True):
                choice = {"window": window, "sharpness": sharpness, "share": SHARES[best]}
                tried.append({**choice, "loss": float(loss)})
        self.forget()
        return tried
