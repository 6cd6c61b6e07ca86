"""This module holds the training loop of every model."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from corpora.dataset import Dataset
from models.backbones.fused_lstm import State
from models.batching.batches import Batch, shuffled_batches
from models.batching.running_text import Windows
from models.hardware import seeded
from models.optimisers.base import RunLength
from models.recipe import Recipe, epoch_steps, total_steps
from models.scoring import mean_loss, mean_loss_in_rows
from models.spec import ModelSpec

MOST_CHECKS = 20
TRAINING_POINTS = 24  # at which the training loss is noted. Unlike a check, one costs nothing


class Diverged(ArithmeticError):
    """The loss is no longer a finite number."""


def check_count(recipe: Recipe, steps: int) -> int:
    """Count a run's validation checks, which are evenly spaced: one an epoch, up to a limit."""
    return int(min(steps, recipe["epochs"] or MOST_CHECKS, MOST_CHECKS))


class Training:
    """This trains one run. Its batches and noise depend only on the seed and the step's number, so
    every model sees the same order of documents, and a checkpoint needs no random state."""

    def __init__(
        self, spec: ModelSpec, recipe: Recipe, data: Dataset, seed: int, device: torch.device
    ) -> None:
        with seeded(device, seed):
            self.model = spec.build(recipe, data).to(device)
        self._recipe, self._seed, self._device = recipe, seed, device
        self._train, self._valid = data.train, data.valid
        self._weights = spec.document_weights(recipe, data)
        self._epoch_steps = epoch_steps(recipe, data)
        self.steps = total_steps(recipe, data)
        length = RunLength(self.steps, self._epoch_steps)
        self._optimiser = spec.optimiser(recipe, self.model.groups(), length)
        self._windows = Windows(data.train, recipe) if self.model.reads_running_text else None
        self._carried: State = ()
        self.checks = check_count(recipe, self.steps)
        self.step = 0
        self.curve: list[dict[str, Any]] = []
        self.training_curve: list[dict[str, Any]] = []
        self._loss_since_check = torch.zeros((), device=device)
        self._loss_since_point = torch.zeros((), device=device)
        self._best: dict[str, Tensor] = {}

    @property
    def finished(self) -> bool:
        losses = [check["valid_loss"] for check in self.curve]
        return self.step == self.steps or (bool(losses) and self._optimiser.has_settled(losses))

    @property
    def progress(self) -> float:
        return 1.0 if self.finished else self.step / self.steps

    @property
    def valid_loss(self) -> float:
        """Give the mean token loss at the best validation check."""
        return float(min((check["valid_loss"] for check in self.curve), default=math.inf))

    def run(self) -> Iterator[None]:
        """Train on from the current step, yielding after each."""
        place = self._seed, self._device, self.step
        if self._windows:
            batches = self._windows.batches(*place)
        else:
            size = self._recipe["tokens_per_step"]
            batches = shuffled_batches(self._train, size, *place, self._weights)
        self.model.train()
        while not self.finished:
            self.learn(next(batches))
            if self.step * TRAINING_POINTS % self.steps < TRAINING_POINTS:
                self._note_training_loss()
            loss = None
            if self.step == self.steps * (len(self.curve) + 1) // self.checks:
                loss = self._check()
            if not self.finished and self._optimiser.wants_review(self.step):
                self._optimiser.review(self.step, self._validate() if loss is None else loss)
            yield

    def learn(self, batch: Batch) -> None:
        """Take one step, without ever waiting for the device."""
        with seeded(self._device, self._seed, self.step + 1):
            objective, token_loss, carried = self.model.loss_from(batch, self._starting_state())
            objective.backward()
            self._optimiser.step(self.step, self._windows.weight(batch) if self._windows else 1.0)
        self.step += 1
        self._carried = carried if self._windows and self.step % self._epoch_steps else ()
        self._loss_since_check += token_loss
        self._loss_since_point += token_loss

    def _starting_state(self) -> State | None:
        """Give the state after the previous window of running text, with random rows zeroed."""
        if self._carried and (probability := self._recipe.get("state_reset")):
            kept = torch.rand(len(self._carried[0]), device=self._device) >= probability
            return tuple(part * kept.view(-1, *[1] * (part.dim() - 1)) for part in self._carried)
        return self._carried or None

    def _validate(self) -> float:
        with self._optimiser.judged_weights():
            if self._windows and self._device.type == "cuda":
                return mean_loss_in_rows(self.model, self._valid)
            return mean_loss(self.model, self._valid)

    def _next_point(self, curve: list[dict[str, Any]], summed_loss: Tensor) -> dict[str, Any]:
        """Average the training loss since a curve's last point, and start its sum anew."""
        loss = summed_loss.item() / (self.step - (curve[-1]["step"] if curve else 0))
        summed_loss.zero_()
        return {"step": self.step, "epoch": self.step / self._epoch_steps, "train_loss": loss}

    def _note_training_loss(self) -> None:
        point = self._next_point(self.training_curve, self._loss_since_point)
        if math.isfinite(point["train_loss"]):  # otherwise the next check ends the run
            self.training_curve.append(point)

    def _check(self) -> float:
        point = self._next_point(self.curve, self._loss_since_check)
        valid_loss = self._validate()
        if not math.isfinite(point["train_loss"] + valid_loss):
            raise Diverged(f"The loss was not finite at step {self.step}.")
        is_best = valid_loss < self.valid_loss
        self.curve.append(point | {"valid_loss": valid_loss})
        if is_best:
            self._best = {}  # freed first: DWE's tables are large
            if not self.finished or self._optimiser.averages:
                with self._optimiser.judged_weights():
                    self._best = _copied(self.model.state_dict())
        if self.finished:
            if self._best:
                self.model.load_state_dict(self._best)
            self._best = {}
            self.model.eval()
        return valid_loss

    def state_dict(self) -> dict[str, Any]:
        """Take a snapshot on the CPU, which further training leaves alone."""
        state = {
            "step": self.step,
            "curve": self.curve,
            "loss_since_check": self._loss_since_check,
            "training_curve": self.training_curve,
            "loss_since_point": self._loss_since_point,
            "model": self.model.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "carried": list(self._carried),
        }
        return {**_copied(state), "best": self._best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.curve, self._best = state["step"], _copied(state["curve"]), state["best"]
        self._loss_since_check.copy_(state["loss_since_check"])
        # A checkpoint of folder format 1 has the training loss at its checks only.
        self.training_curve = _copied(state.get("training_curve", state["curve"]))
        self._loss_since_point.copy_(state.get("loss_since_point", state["loss_since_check"]))
        self.model.load_state_dict(state["model"])
        self._optimiser.load_state_dict(state["optimiser"])
        self._carried = tuple(part.to(self._device) for part in state.get("carried", ()))


def _copied(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.to("cpu", copy=True)
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value
