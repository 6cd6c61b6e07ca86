"""This module holds a run in progress. It knows neither Ray nor the study folder."""

import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch

from corpora.dataset import Dataset
from models.estimators.ngram import Ngram
from models.language_model import LanguageModel
from models.registry import find_model
from models.scoring import Scorer, mean_loss
from models.spec import ModelSpec
from models.training import Diverged, Training
from study.hardware import device_name
from study.runs import payloads
from study.runs.job import Job
from study.store.definition import Recipe
from study.store.runs import Check, Record


class Work:
    """A stage reads its job, data and device from here, and adds its record and files."""

    def __init__(self, job: Job, data: Dataset, device: torch.device) -> None:
        self.job, self.data, self.device = job, data, device
        self.training: Training | None = None
        self.files: dict[str, bytes] = {}
        self.record = Record(
            state="complete",
            random_seed=job.seed,
            recipe=job.recipe,
            params=job.params,
            device=device.type,
            threads=torch.get_num_threads(),
            hardware=device_name(device),
            seconds=0.0,
        )
        torch.manual_seed(job.seed)  # a reused worker must not remember its last run

    @cached_property
    def spec(self) -> ModelSpec:
        """Give the specification of the job's model."""
        return find_model(self.job.base, self.job.recipe)

    @property
    def curve(self) -> list[Check]:
        """Give the validation checks so far."""
        return self.record.get("curve", [])

    def trained_model(self) -> LanguageModel:
        """Load the weights of the training that this run needs."""
        model = self.spec.build(self.job.recipe, self.data.without_test())
        model.load_state_dict(payloads.load_tensors(self.job.files["weights.pt"]))
        return model.to(self.device).eval()

    def add_table(self, name: str, columns: Mapping[str, Any]) -> None:
        """Store a table with the run, unless it has no rows."""
        if any(map(len, columns.values())):
            self.files[f"{name}.parquet"] = payloads.table_bytes(columns)

    def add_weights(self, model: Scorer) -> None:
        """Store a network's weights. Counts would spell out the text, and are soon made again."""
        if not isinstance(model, Ngram):
            weights = {key: weight.cpu() for key, weight in model.state_dict().items()}
            self.files["weights.pt"] = payloads.tensor_bytes(weights)

    def new_training(self, recipe: Recipe) -> Training:
        """Prepare to train the job's model with a recipe. Training never sees test text."""
        spec = find_model(self.job.base, recipe)
        return Training(spec, recipe, self.data.without_test(), self.job.seed, self.device)

    def train(self) -> Generator[None, None, Scorer]:
        """Train the job's model, from its checkpoint if it has one, and yield after every step."""
        if self.job.kind == "counts":
            return self._count()
        self.training = training = self.new_training(self.job.recipe)
        if self.job.checkpoint:
            state, self.job.checkpoint = payloads.load_tensors(self.job.checkpoint), None
            if state["recipe"] == self.job.recipe:
                training.load_state_dict(state["training"])
                self.record.update({"seconds": state["seconds"], "resumed_at": training.progress})
        self.record["parameters"] = training.model.parameter_count
        self.record["curve"] = training.curve  # type: ignore[typeddict-item]
        self.record["training_curve"] = training.training_curve  # type: ignore[typeddict-item]
        yield from training.run()
        self.record["valid_loss"] = training.valid_loss
        return training.model

    def _count(self) -> Ngram:
        data = self.data.without_test()
        model = Ngram.count(data, self.job.recipe["order"])
        self.record.update({"parameters": model.parameter_count, "curve": []})
        self.record["valid_loss"] = mean_loss(model, data.valid)
        return model

    def checkpoint(self) -> bytes | None:
        """Save the state of training, if any is going on."""
        if self.training is None:
            return None
        state = {"training": self.training.state_dict(), "recipe": self.job.recipe}
        return payloads.tensor_bytes({**state, "seconds": self.record["seconds"]})

    @contextmanager
    def measured(self) -> Iterator[None]:
        """Add the time of some work to the record. Divergence is a result, so record that too."""
        start = time.perf_counter()
        try:
            yield
        except Diverged as error:
            self.record.update({"state": "diverged", "valid_loss": None, "error": str(error)})
        self.record["seconds"] += time.perf_counter() - start
