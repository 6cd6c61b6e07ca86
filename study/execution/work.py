"""Doing one run. Nothing here knows Ray or the folder, so a run can be repeated anywhere."""

import io
import time
from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np
import torch

from corpora.dataset import Dataset
from corpora.measures.mutual_information import information_by_distance
from models.batching.running_text import is_running_text
from models.language_model import LanguageModel
from models.recipe import Scale
from models.registry import find_model
from models.scoring import Scores, score
from models.spec import ModelSpec
from models.tasks.classification import classify
from models.tasks.context_probe import probe_context
from models.tasks.floors import floor_predictions
from models.tasks.generation import generate_table
from models.tasks.skipgram import skip_gram_features
from models.tasks.word_trends import word_trends
from models.training import Diverged, Training
from models.updating import choose, follow
from study.execution import payloads
from study.execution.jobs import Job
from study.execution.provenance import hardware
from study.folder import CORPUS, FLOORS, RunId, parent_model, variant_kind
from study.search.proposals import is_hopeless


class Outcome(TypedDict):
    record: dict[str, Any]
    files: dict[str, bytes]


class Work:
    """A run that advances in slices, between which it can report and be checkpointed."""

    def __init__(self, job: Job, data: Dataset, device: torch.device) -> None:
        self.job, self.data, self.device = job, data, device
        self.id = RunId.parse(job["id"])
        self.seed = job["random_seed"]
        self.training: Training | None = None
        self.seconds = 0.0
        self.files: dict[str, bytes] = {}
        self.record: dict[str, Any] = {
            "state": "complete",
            **{key: job.get(key) for key in ("random_seed", "recipe", "params")},
            "device": device.type,
            "threads": torch.get_num_threads(),
            "hardware": hardware(device),
        }
        self._steps = self._run()

    def advance(self, seconds: float) -> Outcome | None:
        """Works for about `seconds`; returns the outcome once there is one."""
        start = time.perf_counter()
        for _ in self._steps:
            if time.perf_counter() - start >= seconds:
                self.seconds += time.perf_counter() - start
                return None
        self.seconds += time.perf_counter() - start
        return Outcome(record={**self.record, "seconds": self.seconds}, files=self.files)

    def checkpoint(self) -> bytes:
        assert self.training is not None, "only training pauses"
        state = {"training": self.training.state_dict(), "recipe": self.job["recipe"]}
        return payloads.tensor_bytes({**state, "seconds": self.seconds})

    @property
    def _spec(self) -> ModelSpec:
        return find_model(self.job["base"], self.job["recipe"])

    def _run(self) -> Iterator[None]:
        torch.manual_seed(self.seed)  # a reused worker must not remember its last run
        try:
            if self.id.stage in ("search", "finals"):
                yield from self._train()
            elif kind := variant_kind(self.id.model):
                self._vary(kind)
            elif self.id.stage == "recursive":
                self._follow()
            elif self.id.stage == "classification":
                self._classify()
            elif self.id.stage == "generation":
                self._generate()
            else:
                self._probe()
        except Diverged as error:
            self.record |= {"state": "diverged", "valid_loss": None, "error": str(error)}

    def _train(self) -> Iterator[None]:
        spec, recipe = self._spec, self.job["recipe"]
        training = Training(spec, recipe, self.data.without_test(), self.seed, self.device)
        self.training = training
        if checkpoint := self.job.pop("checkpoint", None):
            state = payloads.load_tensors(checkpoint)
            if state["recipe"] == recipe:
                training.load_state_dict(state["training"])
                self.seconds = state["seconds"]
                self.record["resumed_at"] = training.progress
        self.record |= {"parameters": training.model.parameter_count, "curve": training.curve}
        limits = self.job.get("limits", [])
        for _ in training.run():
            if is_hopeless(training.curve, limits):
                self.record |= {"state": "pruned", "valid_loss": training.valid_loss}
                return
            yield
        self.record["valid_loss"] = training.valid_loss
        if self.id.stage == "finals":
            start = time.perf_counter()
            model = training.model
            scores = self._held_out_scores(model)
            trajectory = model.trajectory(self.data.timesteps)
            self.files = payloads.score_files(self.data, scores, trajectory)
            self.record["scoring_seconds"] = time.perf_counter() - start
            weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
            self.files["weights.pt"] = payloads.tensor_bytes(weights)

    def _held_out_scores(self, model: LanguageModel) -> Scores:
        if not model.reads_running_text:
            return score(model, self.data.valid.followed_by(self.data.test))
        valid, test = score(model, self.data.valid), score(model, self.data.test)  # two streams
        return {key: np.append(valid[key], test[key]) for key in valid}

    def _trained_model(self) -> Any:
        model = self._spec.build(self.job["recipe"], self.data.without_test())
        model.load_state_dict(payloads.load_tensors(self.job["weights"]))
        return model.to(self.device).eval()

    def _follow(self) -> None:
        spec, model = self._spec, self._trained_model()
        if self.id.seed is None:
            data = self.data.without_test()
            self.record["choice"] = choose("recursive", spec, model, data, self.seed)
            return
        self.record["choice"] = self.job["choice"]
        followed = follow("recursive", spec, model, self.data, self.job["choice"], self.seed)
        self.files = payloads.score_files(self.data, followed.scores, followed.trajectory)
        if followed.features is not None and self.data.label_names and not self.job["skip_gram"]:
            self.files["features.npy"] = payloads.array_bytes(followed.features)

    def _vary(self, kind: str) -> None:
        model = self._trained_model()
        if self.id.seed is None:
            self.record["choice"] = choose(
                kind, self._spec, model, self.data.without_test(), self.seed
            )
            return
        self.record["choice"] = self.job["choice"]
        scores = follow(kind, self._spec, model, self.data, self.job["choice"], self.seed).scores
        self.files = payloads.score_files(self.data, scores, None)

    def _probe(self) -> None:
        data = self.data.without_test()
        if self.id.model == CORPUS:
            name = "information"
            columns = information_by_distance(data.train, is_running_text(data), self.seed)
        else:
            name, columns = "context", probe_context(self._trained_model(), data, self.seed)
        if len(columns["distance"]):
            self.files[f"{name}.parquet"] = payloads.table_bytes(columns)

    def _classify(self) -> None:
        if self.id.model in FLOORS:
            predictions = floor_predictions(self.id.model, self.data)
        else:
            train, held_out, valid = self._features()
            predictions = classify(train, held_out, self.data, self.seed, valid)
        self.record["classifier"] = predictions.details
        self.files = payloads.prediction_files(self.data, predictions.predicted)

    def _features(self) -> tuple[Any, Any, Any]:
        """Of training and held-out text, and, for a -F model, its parent's of validation text."""
        data, parent = self.data, parent_model(self.id.model)
        if self.job["skip_gram"]:
            scale, filtering = Scale(**self.job["network"]), parent != self.id.model
            spec = find_model(self.job["base"])
            return *skip_gram_features(spec, data, scale, self.seed, self.device, filtering), None
        model = self._trained_model()
        train = model.features(data.train)
        if "features" in self.job:
            return train, np.load(io.BytesIO(self.job["features"])), model.features(data.valid)
        return train, model.features(data.valid.followed_by(data.test)), None

    def _generate(self) -> None:
        model = self._trained_model()
        tables = {"generations": generate_table, "words": word_trends}
        for name, make in tables.items():
            columns = make(model, self.data)
            if len(columns["timestep"]):
                self.files[f"{name}.parquet"] = payloads.table_bytes(columns)
