"""Use a study from Python: its results as DataFrames, and its trained models on new text.

`open_study`, and the members of `Study` and `TrainedModel` without an underscore, are the
supported interface. Whatever the caller can put right raises `ValueError`.
"""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch

from corpora.errors import InputError
from study.folder import CORPUS, RECURSIVE, ModelName, Run, StudyFolder, followers
from study.trained_model import TrainedModel

__all__ = ["Study", "TrainedModel", "open_study"]


def open_study(path: str | os.PathLike[str]) -> "Study":
    """Read the study folder at `path`, finished or not. Nothing is ever written to it."""
    return Study(StudyFolder(path))


class Study:
    """A study as it stood when it was opened. Where a method takes a `setting`, the default is
    "prediction" if the study has it."""

    def __init__(self, folder: StudyFolder) -> None:
        self._folder = folder

    def trials(self) -> pd.DataFrame:
        """A row for each finished trial of each search, with the values that it tried."""
        folder, rows = self._folder, []
        for setting in folder.config["settings"]:
            for model in folder.config["models"]:
                winner = folder.winner(setting, model)
                for run in folder.trials(setting, model):
                    loss = run.record.get("valid_loss")
                    rows.append(
                        {
                            "setting": setting,
                            "model": model,
                            "trial": run.id.trial,
                            "state": run.record["state"],
                            "best": run is winner,
                            "valid_ppl": np.nan if loss is None else np.exp(loss),
                            **(run.record.get("params") or {}),
                        }
                    )
        fixed = ["setting", "model", "trial", "state", "best", "valid_ppl"]
        return pd.DataFrame(rows, columns=None if rows else fixed)

    def results(self) -> pd.DataFrame:
        """Test perplexities: a row for each setting, model and finished seed."""
        rows = [
            (setting, model, run.id.seed, *_perplexities(run.table("scores")))
            for setting in self._folder.config["settings"]
            for model in self._names(setting)
            for run in self._runs(setting, model)
        ]
        return pd.DataFrame(rows, columns=["setting", "model", "seed", "micro_ppl", "macro_ppl"])

    def scores(self, name: str, *, setting: str | None = None) -> pd.DataFrame:
        """A model's loss on each validation and test document, for each finished seed."""
        runs = self._finished(name, setting)
        table = pd.concat([run.table("scores").assign(seed=run.id.seed) for run in runs])
        periods = np.array([step["label"] for step in self._folder.corpus["timeline"]])
        table["period"] = periods[table["timestep"]]
        place = ["seed", "document", "split", "timestep", "period", "cluster"]
        losses = ["loss", "tokens", "known_loss", "known_tokens"]
        return table[place + losses].reset_index(drop=True)

    def model(
        self, name: str, *, setting: str | None = None, seed: int = 0, device: str = "cpu"
    ) -> "TrainedModel":
        """A fresh copy of one seed's final model."""
        first, parent = self._finished(name, setting)[0], ModelName(name).parent
        runs = {run.id.seed: run for run in self._runs(first.id.setting, parent)}
        if ModelName(name).update == RECURSIVE:
            raise InputError(f"{name} has no weights of its own: load {parent} and call update().")
        if seed not in runs:
            raise InputError(f"{name} has no finished seed {seed!r}. It has: {_listed(runs)}.")
        return TrainedModel(self._folder, runs[seed], torch.device(device), name)

    def context(self, name: str) -> pd.DataFrame:
        """A model's context probe: a row for each change, distance and validation target."""
        return self._probed(name, "context")

    def mutual_information(self) -> pd.DataFrame:
        """Of training tokens at each distance, in nats, beside the same with them shuffled."""
        return self._probed(CORPUS, "information")

    def _probed(self, name: str, table: str) -> pd.DataFrame:
        for setting in self._folder.config["settings"]:
            for run in self._folder.results("probes", setting, name):
                if run.has(table):
                    return run.table(table)
        raise InputError(
            f"This study has no finished probe of {name!r}. Probes are the last stage; they cover "
            "each trained model, and on dated text need `probes = true`."
        )

    def _names(self, setting: str) -> list[str]:
        study, names = self._folder.definition, self._folder.config["models"]
        return names + [follower for name in names for follower in followers(study, setting, name)]

    def _runs(self, setting: str, name: str) -> list[Run]:
        stage = "recursive" if ModelName(name).update else "finals"
        return self._folder.results(stage, setting, name)

    def _finished(self, name: str, setting: str | None) -> list[Run]:
        settings = self._folder.config["settings"]
        if setting is None:
            setting = "prediction" if "prediction" in settings else settings[0]
        if setting not in settings:
            raise InputError(f"This study has no setting {setting!r}. It has: {_listed(settings)}.")
        if name not in (names := self._names(setting)):
            raise InputError(
                f"The {setting} setting has no model {name!r}. It has: {_listed(names)}."
            )
        if not (runs := self._runs(setting, name)):
            raise InputError(
                f"No final run of {name} is complete in the {setting} setting. "
                f"`python -m study.status {self._folder.path}` shows what is missing."
            )
        return runs


def _perplexities(scores: pd.DataFrame) -> tuple[float, float]:
    sums = scores[scores["split"] == "test"].groupby("timestep")[["loss", "tokens"]].sum()
    micro = np.exp(sums["loss"].sum() / sums["tokens"].sum())
    return float(micro), float(np.exp(sums["loss"] / sums["tokens"]).mean())


def _listed(names: Iterable[Any]) -> str:
    return ", ".join(map(str, names))
