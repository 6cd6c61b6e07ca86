"""A policy is an update method that gathers new text and trains on it at a fixed interval.

A -F model follows one, `RecursiveInference`, and the staleness setting compares the others.
"""

import copy
import math
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from corpora.dataset import Documents
from corpora.splits.schedule import is_update_due
from models.batching.batches import Batch
from models.hardware import seeded
from models.language_model import LanguageModel
from models.optimisers.adam import Adam, scheduled
from models.optimisers.base import Group
from models.recipe import rounded
from models.updating.method import Choice, Followed, Tried, UpdateMethod

MOST_MOVES = 4  # of one setting, each by a factor of 2
LEAST_GAIN = 0.001  # nats a word, for which a setting moves on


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


class Policy(UpdateMethod):
    """A choice may hold `every`, the interval in timesteps. Without one, every period is learnt.

    The intervals are counted from the timestep `counted_from`, or else from the end of training.
    """

    divergence_factor = math.inf
    # The settings that are tuned, in order, each with the value that its search starts from.
    starts: ClassVar[Mapping[str, float]] = {}
    highest: ClassVar[Mapping[str, float]] = {}  # for those whose cost would have no bound

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.forget()

    @abstractmethod
    def update(self, new: Documents, choice: Choice) -> int:
        """Change `self.model`, and count the steps taken.

        With `rereads_text`, `self.seen` holds all the text so far, and already ends with `new`.
        """

    def pass_time(self, timestep: int) -> None:
        """Do whatever a period without any text calls for."""

    def own_model(self) -> LanguageModel:
        """Give the model that updates change, which is copied from the trained one at first."""
        if self.model is self.trained:
            self.model = copy.deepcopy(self.trained)
        return self.model

    def rebuilt(self) -> LanguageModel:
        """Make a model of the shape that the latest update gives, whatever its weights."""
        return copy.deepcopy(self.trained)

    def forget(self) -> None:
        self.model, self.seen = self.trained, self.data.train
        self.timestep = self.data.train_timesteps - 1  # of the latest update
        self.updates: list[dict[str, Any]] = []  # the timestep, steps and seconds of each
        self._waiting = self.seen.take([])

    def learn(self, documents: Documents, timestep: int, choice: Choice) -> None:
        new = self._waiting = self._waiting.followed_by(documents)
        if not len(new):
            self.pass_time(timestep)
            return
        first = choice.get("counted_from", self.data.train_timesteps)
        if not is_update_due(timestep, first, choice.get("every", 1)):
            return
        self._waiting, self.timestep = new.take([]), timestep
        if self.rereads_text:
            self.seen = self.seen.followed_by(new)
        device, start = self.own_model().device, time.perf_counter()
        with seeded(device, self.seed, timestep):
            steps = self.update(new, choice)
        self.model.embedding.sum().item()  # waits for a GPU, so that the time is whole
        seconds = time.perf_counter() - start
        self.updates.append({"timestep": timestep, "steps": steps, "seconds": seconds})

    def follow(self, choice: Choice) -> Followed:
        return super().follow(choice)._replace(updates=self.updates)

    def search(self, past: Documents, held_out: Documents) -> Iterator[Tried]:
        """Double or else halve each setting in turn, for as long as that pays."""
        ladders = {key: [self._ladder(key, 2), self._ladder(key, 0.5)] for key in self.starts}
        yield from self.climb(past, held_out, {**self.fixed, **self.starts}, ladders, LEAST_GAIN)

    def _ladder(self, key: str, factor: float) -> list[float]:
        values = (rounded(self.starts[key] * factor**move) for move in range(1, MOST_MOVES + 1))
        return [value for value in values if value <= self.highest.get(key, math.inf)]

    def later_text(self) -> Documents:
        """Give the text that the updates have learnt from, if the policy keeps it."""
        return self.seen.take(np.arange(len(self.data.train), len(self.seen)))

    def recall(self, later: Documents) -> None:
        """Take over another's `later_text`, which its state dict leaves out."""
        self.seen = self.data.train.followed_by(later)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"timestep": self.timestep}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.timestep = state["timestep"]
        if self.timestep >= self.data.train_timesteps:
            with seeded(self.model.device, self.seed):
                self.model = self.rebuilt().eval()
        super().load_state_dict(state)
