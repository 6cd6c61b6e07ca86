"""Small models for tests."""

import torch

from models.hardware import seeded
from models.recipe import PUBLISHED_DROPOUTS, Scale
from models.registry import find_model
from models.training import Training

CPU = torch.device("cpu")
TINY = Scale(units=12, layers=2, tokens_per_step=96, epochs=2)


def start(name, data, scale=TINY, seed=0, device=CPU, **settings):
    """A run without dropout, unless `settings` ask for it."""
    spec = find_model(name)
    recipe = {**spec.recipe(scale, data), **dict.fromkeys(PUBLISHED_DROPOUTS, 0), **settings}
    return Training(spec, recipe, data, seed, device)


def finish(training):
    list(training.run())
    return training


def scrambled(name, data, **settings):
    """A model in training mode with every parameter away from its special starting value."""
    model = start(name, data, **settings).model
    with seeded(CPU, 1), torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return model


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)
