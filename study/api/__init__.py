"""Run a study from Python, read its results as DataFrames, and use its models on new text.

`tune`, `open_study`, `load_model`, and the members without an underscore of what they return, are
the supported interface. Whatever the caller can put right raises `ValueError`.
"""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from corpora.errors import InputError
from study.api.lookup import final_run, model_names, results_of, scored_runs
from study.api.model_file import read_model
from study.api.model_state import ModelState
from study.api.origin import origin_of, study_text
from study.api.scoring_model import CountedModel, Date
from study.api.subprocesses import report_frame, run_study
from study.api.trained_classifier import TrainedClassifier
from study.api.trained_model import TrainedModel
from study.metrics import MACRO, MICRO
from study.plan.study import Study as PlannedStudy
from study.store.ids import CORPUS, STALENESS, ModelName

__all__ = [
    "CountedModel",
    "Study",
    "TrainedClassifier",
    "TrainedModel",
    "load_model",
    "open_study",
    "tune",
]

Model = TrainedModel | CountedModel | TrainedClassifier


def tune(
    corpus: str | os.PathLike[str] | pd.DataFrame | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    **options: Any,
) -> "Study":
    """Run, resume or extend a study as `driftstudy tune` does, printing its progress, and open it.

    `corpus` is a DataFrame, a file, a folder or a built-in name; a study that `out` already holds
    needs none. `config` is a TOML file, or a dict with the same keys. The options are the command's
    flags, such as `budget="quick"`, `models=["lstm", "drlm"]` and `text_column="title"`. A run that
    fails raises `RuntimeError`.
    """
    return open_study(run_study(corpus, out, config, options))


def open_study(path: str | os.PathLike[str]) -> "Study":
    """Read the study folder at `path`, finished or not. Nothing is ever written to it."""
    return Study(PlannedStudy(Path(path).expanduser().absolute()))


def load_model(
    path: str | os.PathLike[str],
    *,
    device: str = "cpu",
    study: "str | os.PathLike[str] | Study | None" = None,
    updates: Mapping[Date, Iterable[str]] | None = None,
    allow_pickle: bool = False,
) -> Model:
    """Open the file that a model's `save` wrote, or the folder of `driftstudy export`.

    `catch_up`, and the policies that read earlier text again, need the text that `save` leaves out.
    For those, name the model's `study`, and give any texts of its `updates` again, by their date.

    A `package:factory` classifier is a pickle, which can run any code, so it needs `allow_pickle`.
    """
    content = read_model(Path(path).expanduser())
    if content["kind"] != "network" and (study or updates):
        raise InputError("This model takes no updates, so it needs neither study= nor updates=.")
    if content["kind"] == "counts":
        return CountedModel._from_plain(content)
    if content["kind"] == "classifier":
        return TrainedClassifier._from_plain(content, _usable_device(device), allow_pickle)
    state = ModelState.from_plain(content, _usable_device(device))
    model = TrainedModel(state)
    if study is None:
        if updates:
            raise InputError("The texts of updates follow the study's text: give study= too.")
        return model
    folder = (study if isinstance(study, Study) else open_study(study))._folder
    return model._with_text(study_text(folder, state.origin), updates or {})


class Study:
    """This is a study as it stood when it was opened. A notebook shows it as its report. Where a
    method takes a `setting`, the default is "prediction" if the study has it."""

    def __init__(self, folder: PlannedStudy) -> None:
        self._folder = folder

    def __repr__(self) -> str:
        return f"open_study({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return self._report

    @cached_property
    def _report(self) -> str:
        return report_frame(self.path)

    @property
    def path(self) -> Path:
        """Give the study's folder."""
        return self._folder.path

    def trials(self) -> pd.DataFrame:
        """Give a row for each finished trial of each search, with the values that it tried."""
        folder, rows = self._folder, []
        for setting in folder.config.settings:
            for model in folder.models:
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
                            "valid_score": run.record.get("objective_score", np.nan),
                            **(run.record.get("params") or {}),
                        }
                    )
        fixed = ["setting", "model", "trial", "state", "best", "valid_ppl", "valid_score"]
        return pd.DataFrame(rows, columns=None if rows else fixed)

    def results(self) -> pd.DataFrame:
        """Give the test perplexities, in a row for each setting, model and finished seed."""
        rows = [
            (setting, model, run.id.seed or 0, *_perplexities(run.table("scores")))
            for setting in self._folder.config.settings
            for model in model_names(self._folder, setting)
            for run in results_of(self._folder, setting, model)
        ]
        return pd.DataFrame(rows, columns=["setting", "model", "seed", "micro_ppl", "macro_ppl"])

    def scores(self, name: str, *, setting: str | None = None) -> pd.DataFrame:
        """Give a model's loss on each validation and test document, for each finished seed."""
        runs = scored_runs(self._folder, name, setting)
        table = pd.concat([run.table("scores").assign(seed=run.id.seed or 0) for run in runs])
        periods = np.array([step["label"] for step in self._folder.corpus["timeline"]])
        table["period"] = periods[table["timestep"]]
        place = ["seed", "document", "split", "timestep", "period", "cluster"]
        losses = ["loss", "tokens", "known_loss", "known_tokens"]
        return table[place + losses].reset_index(drop=True)

    def model(
        self,
        name: str,
        *,
        setting: str | None = None,
        seed: int = 0,
        device: str = "cpu",
        policy: str | None = None,
    ) -> Model:
        """Load a fresh copy of the model or classifier that one seed's final run trained.

        In the staleness setting a network updates by `policy`: by default, the one advised for it.
        """
        final = final_run(self._folder, name, setting or (STALENESS if policy else None), seed)
        entry = self._folder.models[final.id.model]
        if policy and not entry.is_network:
            raise InputError(f"{name} follows no policy: only a network does.")
        if entry.is_classifier:
            return TrainedClassifier._of_final(self._folder, final, _usable_device(device))
        origin, text = origin_of(self._folder, final, ModelName(name), policy)
        if not entry.is_network:
            return CountedModel(origin, text)
        return TrainedModel(ModelState.start(origin, text, _usable_device(device)))

    def context(self, name: str) -> pd.DataFrame:
        """Give a model's context probe, in a row for each change, distance and target."""
        return self._probed(name, "context")

    def mutual_information(self) -> pd.DataFrame:
        """Give the nats that training tokens share at each distance, and when shuffled."""
        return self._probed(CORPUS, "information")

    def _probed(self, name: str, table: str) -> pd.DataFrame:
        for setting in self._folder.config.settings:
            for run in self._folder.results("probes", setting, name):
                if run.has(table):
                    return run.table(table)
        raise InputError(
            f"This study has no finished probe of {name!r}. Probes are the last stage; they cover "
            "each trained model, and on dated text need `probes = true`."
        )


def _perplexities(scores: pd.DataFrame) -> tuple[float, float]:
    test = scores[scores["split"] == "test"]
    return MICRO.of(test, test["timestep"]), MACRO.of(test, test["timestep"])


def _usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).item()
    except Exception as error:  # torch raises many kinds for a device that it lacks
        why = str(error).strip().partition("\n")[0][:200]
        raise InputError(f'The device {name!r} cannot be used, unlike "cpu": {why}') from None
    return torch.device(name)
