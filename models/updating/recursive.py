"""Recursive inference: score a timestep, then learn from it, then move on.

A model with a chain of posteriors fits only the new timestep's; any other is fine-tuned whole.
Either way dropout is off, Adam starts afresh, and its rate falls linearly to zero.
"""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpora.dataset import Dataset, Documents
from corpora.errors import InputError
from models.batching.batches import batch_count, shuffled_batches
from models.conditioning import Filtering
from models.hardware import seeded
from models.language_model import LanguageModel
from models.optimisers.adam import Adam, Group, scheduled
from models.recipe import rounded, total_steps
from models.scoring import Scores, mean_loss, score
from models.spec import ModelSpec
from models.training import Diverged

RATE_FACTORS = (1 / 3, 1, 3)
FEWEST_STEPS, USUAL_STEPS, MOST_STEPS = 6, 40, 200
HELD_OUT_SHARE = 0.3


@dataclass(frozen=True)
class Followed:
    """Rows are the validation documents, then the test documents."""

    scores: Scores
    features: NDArray[Any]
    trajectory: dict[str, NDArray[Any]] | None


def adapt(
    spec: ModelSpec,
    model: LanguageModel,
    documents: Documents,
    timestep: int,
    choice: Mapping[str, Any],
    seed: int,
) -> None:
    """Learn, in place, from the documents of one timestep after those that the model knows."""
    _require_adaptation(spec)
    chain = model.conditioning
    if not isinstance(chain, Filtering):
        _fit(model, model.groups(), documents, timestep, choice, seed)
        return
    chain.skip_to(timestep)
    if not len(documents):
        chain.append(None)
        return
    model.conditioning = chain.next_posterior(documents, model.recipe["tokens_per_step"])
    posterior = model.conditioning
    try:
        _fit(model, posterior.groups(), documents, timestep, choice, seed)
    finally:
        model.conditioning = chain
    chain.append(posterior)


def _fit(
    model: LanguageModel,
    groups: list[Group],
    documents: Documents,
    timestep: int,
    choice: Mapping[str, Any],
    seed: int,
) -> None:
    if not len(documents):
        return
    size = model.recipe["tokens_per_step"]
    # The cap on epochs keeps a thin timestep from being learnt by heart.
    steps = min(choice["steps"], math.ceil(choice["epochs"] * batch_count(documents, size)))
    dated = replace(documents, timesteps=np.full(len(documents), timestep))
    batches, optimiser = shuffled_batches(dated, size, seed, model.device), Adam(groups)
    moving = {parameter for group in groups for parameter in group.parameters}
    frozen = [p for p in model.parameters() if p.requires_grad and p not in moving]
    model.eval()
    for parameter in frozen:
        parameter.requires_grad_(False)
    try:
        with seeded(model.device, seed, timestep):
            for step in range(steps):
                model.loss(next(batches))[0].backward()
                optimiser.step(scheduled(choice["learning_rate"], step, steps, decay_share=1))
    finally:
        for parameter in frozen:
            parameter.requires_grad_(True)


def choose_adaptation(
    spec: ModelSpec, model: LanguageModel, data: Dataset, seed: int
) -> dict[str, Any]:
    """Fit on part of the validation timestep and keep what best predicts the rest of it."""
    rate = _require_adaptation(spec)
    fitted, held_out = split_sources(data.valid, seed)
    # Following every later timestep may take a third of the steps that training took.
    later = max(6, data.timesteps - data.train_timesteps - 1)
    longest = min(MOST_STEPS, max(FEWEST_STEPS, total_steps(model.recipe, data) // (3 * later)))
    batches = max(1, batch_count(fitted, model.recipe["tokens_per_step"]))

    def candidate(factor: float, steps: int) -> dict[str, Any]:
        # A short fit needs longer strides, or it could not follow a sharp change.
        stride = rounded(rate * factor * math.sqrt(USUAL_STEPS / steps))
        return {"learning_rate": stride, "steps": steps, "epochs": steps / batches}

    if not len(held_out):
        return {**candidate(1, longest // 2), "tried": []}
    tried = []
    for steps in (longest // 2, longest):
        for factor in RATE_FACTORS:
            choice, adapted = candidate(factor, steps), _fork(model)
            adapt(spec, adapted, fitted, data.train_timesteps, choice, seed)
            if math.isfinite(loss := mean_loss(adapted, held_out)):
                tried.append({**choice, "loss": loss})
    if not tried:
        raise Diverged("Every way of adapting gave a loss that was not finite.")
    best = min(tried, key=lambda choice: choice["loss"])
    return {key: best[key] for key in ("learning_rate", "steps", "epochs")} | {"tried": tried}


def follow(
    spec: ModelSpec, model: LanguageModel, data: Dataset, choice: Mapping[str, Any], seed: int
) -> Followed:
    """Go through the future in order, on a copy of the model."""
    model, future = _fork(model), data.valid.followed_by(data.test)
    rows, scores, features = [], [], []
    for timestep in range(data.train_timesteps, data.timesteps):
        rows.append(np.flatnonzero(future.timesteps == timestep))
        documents = future.take(rows[-1])
        scores.append(score(model, documents))
        if not np.isfinite(scores[-1]["loss"]).all():
            raise Diverged(f"The loss was not finite at timestep {timestep}.")
        features.append(model.features(documents).cpu().numpy())
        # Nothing is predicted from the last timestep, but its state belongs to the trajectory.
        if timestep + 1 < data.timesteps or model.conditioning.context_width:
            adapt(spec, model, documents, timestep, choice, seed)
    order = np.argsort(np.concatenate(rows))
    return Followed(
        {key: np.concatenate([part[key] for part in scores])[order] for key in scores[0]},
        np.concatenate(features)[order],
        model.trajectory(data.timesteps),
    )


def _require_adaptation(spec: ModelSpec) -> float:
    if spec.adaptation_rate is None:
        raise InputError(f"{spec.title} has no way to learn from a new period.")
    return spec.adaptation_rate


def _fork(model: LanguageModel) -> LanguageModel:
    """A copy that can adapt. It shares the weights that adapting leaves frozen."""
    frozen = model.parameters() if isinstance(model.conditioning, Filtering) else ()
    return copy.deepcopy(model, {id(parameter): parameter for parameter in frozen})


def split_sources(documents: Documents, seed: int) -> tuple[Documents, Documents]:
    """Documents to fit and to hold out; a source stays whole unless it is the only one."""
    names, sources = np.unique(documents.clusters, return_inverse=True)
    if len(names) < 2:
        sources = np.arange(len(documents))
    count = int(sources.max()) + 1
    ranks = np.random.default_rng(seed).permutation(count)
    held = ranks[sources] < min(count - 1, math.ceil(HELD_OUT_SHARE * count))
    return documents.take(~held), documents.take(held)
