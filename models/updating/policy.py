"""A policy is an update method that gathers new text and learns from it at a fixed interval."""

import copy
import math
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from corpora.dataset import Dataset, Documents
from corpora.splits.schedule import is_update_due
from models.hardware import seeded
from models.language_model import LanguageModel
from models.recipe import rounded
from models.scoring import joined, loss_per_token
from models.spec import ModelSpec
from models.updating.method import Choice, UpdateMethod

MOST_MOVES = 4  # of one setting, each by a factor of 2
LEAST_GAIN = 0.001  # nats a word, for which a setting moves on


class Policy(UpdateMethod):
    """A choice holds `every`, the interval in timesteps, beside the policy's own settings."""

    divergence_factor = math.inf
    # The settings that are tuned, in order, each with the value that its search starts from.
    starts: ClassVar[Mapping[str, float]] = {}
    highest: ClassVar[Mapping[str, float]] = {}  # for those whose cost would have no bound

    def __init__(
        self,
        spec: ModelSpec,
        model: LanguageModel,
        data: Dataset,
        seed: int,
        fixed: Choice | None = None,
    ) -> None:
        """`fixed` holds the settings that `choose` does not tune."""
        super().__init__(spec, model, data, seed)
        self._fixed = fixed or {}
        self.forget()

    @abstractmethod
    def update(self, new: Documents, choice: Choice) -> int:
        """Change `self.model`, and count the steps taken. `self.seen` already ends with `new`."""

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
        if not (len(new) and is_update_due(timestep, self.data.train_timesteps, choice["every"])):
            return
        if self.model is self.trained:
            self.model = copy.deepcopy(self.trained)
        self.seen, self._waiting, self.timestep = self.seen.followed_by(new), new.take([]), timestep
        start = time.perf_counter()
        with seeded(self.model.device, self.seed, timestep):
            steps = self.update(new, choice)
        self.model.embedding.sum().item()  # waits for a GPU, so that the time is whole
        seconds = time.perf_counter() - start
        self.updates.append({"timestep": timestep, "steps": steps, "seconds": seconds})

    def validation_parts(self) -> tuple[Documents, Documents]:
        """Let the first validation period, which no update can help, be the past of the others."""
        first = self.data.valid.timesteps == self.data.train_timesteps
        return self.data.valid.take(first), self.data.valid.take(~first)

    def loss_after(self, past: Documents, held_out: Documents, choice: Choice) -> float:
        parts, documents = [], past
        for timestep in range(self.data.train_timesteps, int(held_out.timesteps.max())):
            self.learn(documents, timestep, choice)
            documents = held_out.take(held_out.timesteps == timestep + 1)
            parts.append(self.score(documents, choice))
        return loss_per_token(joined(parts))

    def search(self, past: Documents, held_out: Documents) -> Iterator[dict[str, Any]]:
        """Double or else halve each setting in turn, for as long as that pays."""
        choice = {**self._fixed, **self.starts}
        yield (best := self.attempt(past, held_out, choice))
        for key, start in self.starts.items():
            for factor in (2, 0.5):
                for move in range(1, MOST_MOVES + 1):
                    moved = choice | {key: rounded(start * factor**move)}
                    if moved[key] > self.highest.get(key, math.inf):
                        break
                    yield (tried := self.attempt(past, held_out, moved))
                    if not tried["loss"] < best["loss"] - LEAST_GAIN:
                        break
                    best, choice = tried, moved
                if choice[key] != start:
                    break

    def later_text(self) -> Documents:
        """Give the text that the updates have learnt from."""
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
