"""These functions count a model's parameters, and find the size that gives a wanted count."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import torch

from corpora.dataset import Dataset
from models.language_model import LanguageModel
from models.recipe import Recipe

WIDEST = 2**14


def count_parameters(
    build: Callable[[Recipe, Dataset], LanguageModel], recipe: Recipe, data: Dataset
) -> int:
    """Count a model's parameters without allocating them."""
    sample = replace(data, train=data.train.take([0]))
    with torch.device("meta"):
        return build(recipe, sample).parameter_count


def nearest_size(count: Callable[[int], int], wanted: int) -> int:
    """Find the size at which `count`, which rises, comes nearest to `wanted`."""
    count = cache(count)
    high = 32
    while high < WIDEST and count(high) < wanted:
        high *= 2
    above = bisect_left(range(high), wanted, lo=2, key=count)
    return min((above - 1, above), key=lambda size: abs(count(size) - wanted))
