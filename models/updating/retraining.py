"""These policies learn from all the past: from nothing, or by going on from the last model."""

import math
from dataclasses import replace
from typing import ClassVar

from corpora.dataset import Dataset, Documents
from corpora.splits.staleness import training_data
from models.batching.batches import batch_count, shuffled_batches
from models.language_model import LanguageModel
from models.optimisers.base import RunLength
from models.training import Training
from models.updating.method import Choice
from models.updating.policy import Policy

# Of the epochs that the model's own training took. Overheads bring it to a fifth of retraining.
COST_SHARE = 0.18
WARM_UP_SHARE = 0.1  # of an update's steps, since the optimiser starts without its moments


class Retraining(Policy):
    """A new model is trained on all the past, with the same recipe and seed."""

    rereads_text = starts_afresh = True

    def _data(self) -> Dataset:
        return training_data(self.data, self.seen, self.timestep, self.seed)

    def rebuilt(self) -> LanguageModel:
        return self.spec.build(self.trained.recipe, self._data()).to(self.trained.device)

    def update(self, new: Documents, choice: Choice) -> int:
        recipe, device = self.trained.recipe, self.trained.device
        training = Training(self.spec, recipe, self._data(), self.seed, device)
        for _ in training.run():
            pass
        self.model = training.model
        return training.step


class KeepCurrent(Policy):
    """The model's timeline grows, and its training goes on briefly, mostly on recent text.

    `rate_factor` multiplies the recipe's learning rate. A document is drawn half as often with
    every `half_life` periods of its age. `trained_epochs` is the length of the model's training.
    """

    rereads_text = True
    starts: ClassVar = {"rate_factor": 0.5, "half_life": 4.0}

    def rebuilt(self) -> LanguageModel:
        model = super().rebuilt()
        model.conditioning = self._grown().conditioning
        return model

    def _grown(self) -> LanguageModel:
        """Build an untrained model whose timeline ends at the latest update."""
        data = replace(self.data.without_test(), train=self.seen, train_timesteps=self.timestep + 1)
        return self.spec.build(self.trained.recipe, data).to(self.trained.device)

    def update(self, new: Documents, choice: Choice) -> int:
        model, conditioning = self.model, self._grown().conditioning
        conditioning.carry_over(model.conditioning)
        model.conditioning = conditioning

        size, rate = model.recipe["tokens_per_step"], model.recipe["learning_rate"]
        epoch = batch_count(self.seen, size)
        steps = math.ceil(COST_SHARE * choice["trained_epochs"] * epoch)
        recipe = model.recipe | {"learning_rate": rate * choice["rate_factor"], "decay_share": 1.0}
        optimiser = self.spec.optimiser(recipe, model.groups(), RunLength(steps, epoch))
        weights = 0.5 ** ((self.timestep - self.seen.timesteps) / choice["half_life"])
        seed = self.seed + self.timestep
        batches = shuffled_batches(self.seen, size, seed, model.device, weights=weights)
        model.train()
        for step in range(steps):
            model.loss(next(batches))[0].backward()
            optimiser.step(step, min(1, (step + 1) / (WARM_UP_SHARE * steps)))
        with optimiser.judged_weights():
            judged = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        model.eval().load_state_dict(judged)
        return steps
