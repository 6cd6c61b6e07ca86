"""This module fits some of a trained model's weights to new text."""

from collections.abc import Iterator

from models.batching.batches import Batch
from models.language_model import LanguageModel
from models.optimisers.adam import Adam, scheduled
from models.optimisers.base import Group


def fit(
    model: LanguageModel, groups: list[Group], batches: Iterator[Batch], steps: int, rate: float
) -> None:
    """Move only `groups`, with dropout off and a fresh Adam whose rate falls linearly to zero."""
    optimiser = Adam(groups)
    moving = {parameter for group in groups for parameter in group.parameters}
    frozen = [p for p in model.eval().parameters() if p.requires_grad and p not in moving]
    for parameter in frozen:
        parameter.requires_grad_(False)
    try:
        for step in range(steps):
            model.loss(next(batches))[0].backward()
            optimiser.step(scheduled(rate, step, steps, decay_share=1))
    finally:
        for parameter in frozen:
            parameter.requires_grad_(True)
