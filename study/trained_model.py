"""A study's trained model, put to use on new text. `study.api` hands these out."""

import datetime
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch

from corpora.dataset import END, Dataset, Documents
from corpora.errors import InputError
from corpora.text.encoding import encode_texts
from corpora.text.subwords import spell
from corpora.time.timeline import timestep_of
from models.hardware import seeded
from models.registry import find_model
from models.tasks.generation import beam_search
from models.updating import METHODS, Choice
from study.config.own_code import code_change
from study.folder import RECURSIVE, ModelName, Run, StudyFolder
from study.records.stored import base_model
from study.stages.payloads import load_tensors

Date = str | int | datetime.date

# A model steps through every timestep up to a date, so a mistyped year could cost hours.
_LEAST_HORIZON = 100


class TrainedModel:
    """A language model from `Study.model`. A date is written like 2013, "2013Q2" or "2013-03-31",
    or is a `datetime.date`, and stands for the timestep that holds it. Running text has none."""

    def __init__(self, folder: StudyFolder, run: Run, device: torch.device, name: str) -> None:
        data = Dataset.from_plain(*folder.dataset(run.id.setting)).without_test()
        spec = find_model(base_model(folder.definition, name), run.record["recipe"])
        seed = run.record["random_seed"]
        if change := code_change(folder.definition, name):
            warnings.warn(f"{change}; `study.tune --changed-code` settles this", stacklevel=3)
        with seeded(device, seed):  # leaves the caller's random numbers alone
            model = spec.build(run.record["recipe"], data)
        model.load_state_dict(load_tensors(run.read("weights.pt")))
        self._folder, self._data, self._name = folder, data, ModelName(name)
        self._running_text = model.reads_running_text
        method = METHODS[self._name.update or RECURSIVE]
        self._method = method(spec, model.to(device).eval(), data, seed)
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
        scores = self._method.score(documents, self._choice() if self._name.update else {})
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
        if self._name.update:
            raise InputError(f"{self._name} only scores: generate with {self._name.parent}.")
        dates = _many(date)
        timesteps, opening = (
            self._timesteps(dates),
            self._encode([prompt], [0]).tokens[:-1].tolist(),
        )
        start = [END] * self._running_text  # a line follows the end of another
        found = beam_search(self._method.model, start + opening, timesteps, normalise=normalise)
        texts = [spell(self._data, opening + one.words) for one in found]
        log_probabilities = [one.log_probability for one in found]
        return pd.DataFrame(
            {
                "date": dates,
                "timestep": timesteps,
                "text": texts,
                "log_probability": log_probabilities,
            }
        )

    def update(self, texts: str | Iterable[str], date: Date) -> pd.DataFrame:
        """Learn, in place, from all the text of one new period, as the study's variant does.

        Returns the texts' scores from before the update.
        """
        if self._running_text:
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
        self._method.learn(documents, timestep, choice)
        self._seen, self._seen_date = timestep, dates[0]
        return before

    def _choice(self) -> Choice:
        name = self._name
        if not (name.update or self._folder.models[name]["adapts"]):
            able = [other for other, traits in self._folder.models.items() if traits["adapts"]]
            others = f" In this study these can: {', '.join(able)}." if able else ""
            raise InputError(f"{name} cannot learn from a new period.{others}")
        updated = name if name.update else name.updated_by(RECURSIVE)
        if (run := self._folder.choice(updated)) is None:
            raise InputError(
                f"This study has not chosen a step size for {updated}. "
                "Run it with the prediction setting, through the recursive stage."
            )
        return run.record["choice"]

    def _timesteps(self, dates: list[Date]) -> list[int]:
        if any((date is None) != self._running_text for date in dates):
            running = "This model is of running text, which has no dates: give none."
            raise InputError(running if self._running_text else "This model needs a date.")
        if self._running_text:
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
        data = self._data
        return encode_texts(texts, timesteps, data.vocabulary, self._folder.corpus, data.merges)


def _many(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
