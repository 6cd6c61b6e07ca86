"""Test-time variants of a trained model, such as `lstm+cache`: choosing their settings on
validation text, and scoring held-out text from what came before it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from corpora.dataset import Dataset
from models.hardware import seeded
from models.language_model import LanguageModel
from models.scoring import Scores
from models.training import Diverged
from models.updating.cache_pointer import CachePointer
from models.updating.dynamic_evaluation import DynamicEvaluation
from models.updating.recursive import split_sources

Method = CachePointer | DynamicEvaluation

METHODS: dict[str, type[Method]] = {"cache": CachePointer, "dynamic": DynamicEvaluation}
# Settings are chosen on this many of a validation stream's first tokens.
TUNING_TOKENS = {"cache": 80_000, "dynamic": 20_000}
_HOPELESS = 2  # times the loss of a uniform guess


def choose_variant(kind: str, model: LanguageModel, data: Dataset, seed: int) -> dict[str, Any]:
    """On dated text, part of the validation timestep plays the past of the rest."""
    valid = data.valid
    if model.reads_stream:
        past, held_out = valid.take([]), valid.take(valid.offsets[:-1] < TUNING_TOKENS[kind])
    else:
        past, held_out = split_sources(valid, seed)
        if not len(held_out):
            past, held_out = held_out, past
    with seeded(model.device, seed):
        tried = METHODS[kind](model, data, seed).choose(past, held_out)
    if not (tried := [choice for choice in tried if math.isfinite(choice["loss"])]):
        raise Diverged("Every setting gave a loss that was not finite.")
    best = min(tried, key=lambda choice: choice["loss"])
    return {key: value for key, value in best.items() if key != "loss"} | {"tried": tried}


def follow_variant(
    kind: str, model: LanguageModel, data: Dataset, choice: Mapping[str, Any], seed: int
) -> Scores:
    """Rows are the validation documents, then the test documents.

    Each stream starts afresh. A timestep is scored from earlier timesteps only, as by a -F model.
    """
    with seeded(model.device, seed):
        method = METHODS[kind](model, data, seed)
        if model.reads_stream:
            parts = [method.score(split, choice) for split in (data.valid, data.test)]
            order = np.arange(len(data.valid) + len(data.test))
        else:
            future, parts = data.valid.followed_by(data.test), []
            for timestep in np.unique(future.timesteps):
                documents = future.take(future.timesteps == timestep)
                parts.append(method.score(documents, choice))
                if timestep < future.timesteps.max():
                    method.learn(documents, choice)
            order = np.argsort(np.argsort(future.timesteps, kind="stable"))
    scores = {key: np.concatenate([part[key] for part in parts])[order] for key in parts[0]}
    if (
        not scores["loss"].sum()
        < _HOPELESS * math.log(len(data.vocabulary)) * scores["tokens"].sum()
    ):
        raise Diverged("Held-out text was predicted far worse than by guessing.")
    return scores
