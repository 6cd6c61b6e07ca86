"""This probe perturbs the context beyond a distance, to show how much of it a model uses.

Every condition scores the same validation targets, each from a zero state and its own context.
"""

from typing import Any

import numpy as np
import torch

from corpora.dataset import Dataset, Documents, Integers
from models.language_model import LanguageModel
from models.recipe import total_steps

CHANGES = ("truncate", "shuffle", "reverse", "drop")
CONTEXTS = (300, 100, 30)  # the longest for which there is time for enough targets
DISTANCES = (1, 2, 5, 10, 20, 50, 100, 200)
FEWEST_TARGETS, ENOUGH_TARGETS, MOST_TARGETS = 200, 1_000, 10_000
_CHEAPER = 8  # tokens read without a softmax or gradients, for each one that training read
_TOKENS_AT_ONCE = 16_384


def perturbed(
    contexts: Integers, change: str, distance: int, random: np.random.Generator
) -> Integers:
    """Change `contexts` [targets, length], but for their nearest `distance` tokens.

    Dropping removes a random half of the others; to drop them all is to truncate.
    """
    far, near = contexts[:, :-distance], contexts[:, -distance:]
    if change == "truncate":
        return near
    if change == "reverse":
        return np.hstack([far[:, ::-1], near])
    order = random.random(far.shape).argsort(axis=1)
    if change == "drop":
        order = np.sort(order[:, : far.shape[1] // 2], axis=1)
    return np.hstack([np.take_along_axis(far, order, axis=1), near])


def _candidates(documents: Documents, running: bool, longest: int) -> tuple[int, Integers]:
    """Give the context's length, and the places of the tokens that have so much before them."""
    before = np.arange(len(documents.tokens))
    if not running:
        before = before - np.repeat(documents.offsets[:-1], documents.lengths)
    length = int(min(longest, np.quantile(before, 0.75)))
    return length, np.flatnonzero(before >= length)


def _losses(model: LanguageModel, contexts: Integers, targets: Integers, times: Integers) -> Any:
    rows, parts = min(512, _TOKENS_AT_ONCE // contexts.shape[1]), []
    for start in range(0, len(targets), rows):
        span = slice(start, start + rows)
        probabilities = (
            model.next_words(torch.tensor(contexts[span]).long(), times[span])[0].cpu().numpy()
        )
        parts.append(-probabilities[np.arange(len(probabilities)), targets[span]])
    return np.concatenate(parts)


def probe_context(model: LanguageModel, data: Dataset, seed: int) -> dict[str, Any]:
    """Make a table with a row for each change, distance and target. `target` is its place in the
    validation text, `intact` its loss after the whole `context`, and `loss` after the change."""
    valid, random = data.valid, np.random.default_rng(seed)
    tokens = total_steps(model.recipe, data) * model.recipe["tokens_per_step"] * _CHEAPER
    for longest in CONTEXTS:
        length, candidates = _candidates(valid, model.reads_running_text, longest)
        conditions = [(change, d) for change in CHANGES for d in DISTANCES if d < length]
        if not conditions:
            return {"distance": []}
        if (count := tokens // (length * len(conditions))) >= ENOUGH_TARGETS:
            break
    count = np.clip(count, FEWEST_TARGETS, MOST_TARGETS)
    places = np.sort(random.choice(candidates, min(count, len(candidates)), replace=False))
    owners = np.searchsorted(valid.offsets, places, side="right") - 1
    contexts = valid.tokens[places[:, None] + np.arange(-length, 0)]  # [targets, length]
    scored = valid.tokens[places], valid.timesteps[owners]
    losses = [_losses(model, perturbed(contexts, *each, random), *scored) for each in conditions]
    changes, distances = zip(*conditions, strict=True)
    return {
        "change": np.repeat(changes, len(places)),
        "distance": np.repeat(distances, len(places)),
        "context": np.full(len(conditions) * len(places), length),
        "target": np.tile(places, len(conditions)),
        "cluster": np.tile(valid.clusters[owners], len(conditions)),
        "intact": np.tile(_losses(model, contexts, *scored), len(conditions)),
        "loss": np.concatenate(losses),
    }
