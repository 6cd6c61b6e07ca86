"""Use a study from Python: its results as DataFrames, and its trained models on new text.

`open_study`, and the members of `Study` and `TrainedModel` without an underscore, are the
supported interface. Whatever the caller can put right raises `ValueError`.
"""

import datetime
import io
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from corpora.dataset import END, Dataset, Documents
from corpora.encoding import encode_texts
from corpora.errors import InputError
from corpora.timeline import timestep_of
from models.generation import beam_search
from models.hardware import seeded
from models.recursive import adapt
from models.scoring import score
from models.variants import METHODS
from study.folder import CORPUS, Run, StudyFolder, followers, parent_model, variant_kind
from study.names import spec_of

__all__ = ["Study", "TrainedModel", "open_study"]

Date = str | int | datetime.date

# A model steps through every timestep up to a date, so a mistyped year could cost hours.
_LEAST_HORIZON = 100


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
        first, parent = self._finished(name, setting)[0], parent_model(name)
        runs = {run.id.seed: run for run in self._runs(first.id.setting, parent)}
        if name != parent and not variant_kind(name):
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
        stage = "finals" if name == parent_model(name) else "recursive"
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


class TrainedModel:
    """A language model from `Study.model`. A date is written like 2013, "2013Q2" or "2013-03-31",
    or is a `datetime.date`, and stands for the timestep that holds it. Running text has none."""

    def __init__(self, folder: StudyFolder, run: Run, device: torch.device, name: str) -> None:
        data = Dataset.from_plain(*folder.dataset(run.id.setting)).without_test()
        self._spec = spec_of(folder.definition, run.id.setting, name)
        self._seed = run.record["random_seed"]
        with seeded(device, self._seed):  # leaves the caller's random numbers alone
            self._model = self._spec.build(run.record["recipe"], data)
        weights = torch.load(io.BytesIO(run.read("weights.pt")), "cpu", weights_only=True)
        self._model.load_state_dict(weights)
        self._model.to(device).eval()
        self._folder, self._vocabulary, self._name = folder, data.vocabulary, name
        kind = variant_kind(name)
        self._method = METHODS[kind](self._model, data, self._seed) if kind else None
        self._seen = data.train_timesteps - 1
        self._seen_date: Date = folder.corpus["timeline"][self._seen]["label"]

    def score(
        self, texts: str | Iterable[str], date: Date | Iterable[Date] | None = None
    ) -> pd.DataFrame:
        """A row for each text, at one date or at one date for each. A model of running text reads
        the texts as the lines of one stream."""
        texts, dates = _many(texts), _many(date)
        if len(dates) == 1:
            dates *= len(texts)
        timesteps = self._timesteps(dates)
        documents = self._encode(texts, timesteps)
        if self._method:
            scores = self._method.score(documents, self._choice())
        else:
            scores = score(self._model, documents)
        perplexity = np.exp(scores["loss"] / scores["tokens"])
        return pd.DataFrame(
            {"text": texts, "date": dates, "timestep": timesteps, **scores, "ppl": perplexity}
        )

    def generate(
        self, prompt: str, date: Date | Iterable[Date] | None = None, *, normalise: bool = False
    ) -> pd.DataFrame:
        """The likeliest text that begins with `prompt`, at one date or at each of several.

        `normalise` ranks by log-probability per token, which favours longer texts.
        """
        if self._method:
            raise InputError(f"{self._name} only scores: generate with {parent_model(self._name)}.")
        dates = _many(date)
        timesteps, opening = (
            self._timesteps(dates),
            self._encode([prompt], [0]).tokens[:-1].tolist(),
        )
        start = [END] * self._model.reads_stream  # a line follows the end of another
        found = beam_search(self._model, start + opening, timesteps, normalise=normalise)
        texts = [" ".join(self._vocabulary[word] for word in opening + one.words) for one in found]
        chances = [one.log_probability for one in found]
        return pd.DataFrame(
            {"date": dates, "timestep": timesteps, "text": texts, "log_probability": chances}
        )

    def update(self, texts: str | Iterable[str], date: Date) -> pd.DataFrame:
        """Learn, in place, from all the text of one new period, as the study's variant does.

        Returns the texts' scores from before the update.
        """
        if self._model.reads_stream:
            raise InputError("Running text has no periods: score it with a +dynamic model instead.")
        choice = self._choice()
        if len(dates := _many(date)) != 1:
            raise InputError("An update takes one date: call it once for each period, in order.")
        [timestep], texts = self._timesteps(dates), _many(texts)
        if timestep <= self._seen:
            raise InputError(
                f"The model has learnt from text up to {self._seen_date}, "
                f"and {dates[0]} is not in a later period."
            )
        if not texts:
            raise InputError("An update needs at least one text.")
        before, documents = self.score(texts, dates), self._encode(texts, [timestep] * len(texts))
        if self._method:
            self._method.learn(documents, choice)
        else:
            adapt(self._spec, self._model, documents, timestep, choice, self._seed)
        self._seen, self._seen_date = timestep, dates[0]
        return before

    def _choice(self) -> Mapping[str, Any]:
        name = self._name
        if not (self._method or self._spec.adapts):
            able = [other for other, traits in self._folder.models.items() if traits["adapts"]]
            others = f" In this study these can: {_listed(able)}." if able else ""
            raise InputError(f"{name} cannot learn from a new period.{others}")
        if (run := self._folder.choice(name if self._method else f"{name}-f")) is None:
            raise InputError(
                f"This study has not chosen a step size for {name}-f. "
                "Run it with the prediction setting, through the recursive stage."
            )
        return run.record["choice"]

    def _timesteps(self, dates: list[Date]) -> list[int]:
        if any((date is None) != self._model.reads_stream for date in dates):
            running = "This model is of running text, which has no dates: give none."
            raise InputError(running if self._model.reads_stream else "This model needs a date.")
        if self._model.reads_stream:
            return [0] * len(dates)
        corpus = self._folder.corpus
        length = len(corpus["timeline"])
        limit = max(self._seen, length - 1) + (horizon := max(_LEAST_HORIZON, length))
        found = {text: timestep_of(text, corpus) for text in dict.fromkeys(map(str, dates))}
        for text, timestep in found.items():
            if timestep > limit:
                raise InputError(f"{text} is more than {horizon} timesteps after the latest text.")
        return [found[str(date)] for date in dates]

    def _encode(self, texts: list[str], timesteps: list[int]) -> Documents:
        return encode_texts(texts, timesteps, self._vocabulary, self._folder.corpus)


def _perplexities(scores: pd.DataFrame) -> tuple[float, float]:
    sums = scores[scores["split"] == "test"].groupby("timestep")[["loss", "tokens"]].sum()
    micro = np.exp(sums["loss"].sum() / sums["tokens"].sum())
    return float(micro), float(np.exp(sums["loss"] / sums["tokens"]).mean())


def _many(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _listed(names: Iterable[Any]) -> str:
    return ", ".join(map(str, names))
