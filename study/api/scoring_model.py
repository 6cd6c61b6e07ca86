"""Every language model scores new text in the same way, and the n-gram model does nothing else."""

import datetime
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from corpora.dataset import Dataset, Documents
from corpora.errors import InputError
from corpora.text.encoding import encode_texts
from corpora.text.tokeniser import Tokeniser
from corpora.time.timeline import timestep_of
from models.batching.running_text import is_running_text
from models.estimators.ngram import Ngram
from models.scoring import Scores, score
from models.spelling import Spelling
from study.api.model_file import as_arrays, as_tensors, refusal_of_text, write_model
from study.api.origin import Origin

Date = str | int | datetime.date

# A model steps through every timestep up to a date, so a mistyped year could cost hours.
_LEAST_HORIZON = 100


class ScoringModel(ABC):
    """A date is written like 2013, "2013Q2" or "2013-03-31", or is a `datetime.date`, and stands
    for the timestep that holds it. Running text has none."""

    def __init__(self, origin: Origin, data: Dataset) -> None:
        self._origin, self._data, self._running_text = origin, data, is_running_text(data)

    @property
    def _last_timestep(self) -> int:
        """Give the last timestep that the model has learnt from."""
        return self._data.train_timesteps - 1

    @abstractmethod
    def _score(self, documents: Documents) -> Scores: ...

    def score(
        self, texts: str | Iterable[str], date: Date | Iterable[Date] | None = None
    ) -> pd.DataFrame:
        """Give each text's loss, at one date or at one date for each. A model of running text reads
        the texts as consecutive lines.

        An unknown word also pays for its spelling. That part of `loss` is `spelling_loss`.
        """
        rows, documents = self._dated(texts, date)
        scores, spelling = self._score(documents), self._spelling_losses(list(rows["text"]))
        scores["loss"] += spelling
        ppl = np.exp(scores["loss"] / scores["tokens"])
        return rows.assign(**scores, ppl=ppl, spelling_loss=spelling)

    def _spelling_losses(self, texts: list[str]) -> np.ndarray:
        if self._data.merges is not None or not texts:  # subwords spell every word themselves
            return np.zeros(len(texts))
        words = Tokeniser(**self._origin.corpus["tokeniser"])(texts)
        return self._spelling.unknown_losses(words, given=0 if self._running_text else 1)

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling(self._data.vocabulary)

    def _dated(self, texts: Any, date: Any) -> tuple[pd.DataFrame, Documents]:
        """Pair texts with one date or with one each, as rows of a result and as documents."""
        texts, dates = many(texts), many(date)
        if len(dates) == 1:
            dates *= len(texts)
        documents = self._encode(texts, timesteps := self._timesteps(dates))
        return pd.DataFrame({"text": texts, "date": dates, "timestep": timesteps}), documents

    def _timesteps(self, dates: list[Date]) -> list[int]:
        if any((date is None) != self._running_text for date in dates):
            running = "This model is of running text, which has no dates: give none."
            raise InputError(running if self._running_text else "This model needs a date.")
        if self._running_text:
            return [0] * len(dates)
        corpus = self._origin.corpus
        length = len(corpus["timeline"])
        limit = max(self._last_timestep, length - 1) + (horizon := max(_LEAST_HORIZON, length))
        found = {text: timestep_of(text, corpus) for text in dict.fromkeys(map(str, dates))}
        for text, timestep in found.items():
            if timestep > limit:
                raise InputError(f"{text} is more than {horizon} timesteps after the latest text.")
        return [found[str(date)] for date in dates]

    def _encode(self, texts: list[str], timesteps: int | list[int]) -> Documents:
        data = self._data
        return encode_texts(texts, timesteps, data.vocabulary, self._origin.corpus, data.merges)


class CountedModel(ScoringModel):
    """This is the n-gram model from `Study.model`. It is counted anew from its training text."""

    def __init__(self, origin: Origin, text: Dataset) -> None:
        nothing = text.train.take([])
        super().__init__(origin, replace(text, valid=nothing, test=nothing, written=None))
        self._counts = Ngram.count(text, origin.recipe["order"])

    @classmethod
    def _from_plain(cls, content: Mapping[str, Any]) -> Self:
        origin = Origin(**content["origin"])
        return cls(origin, Dataset.from_plain(origin.facts, as_arrays(content["text"])))

    @property
    def learnt_until(self) -> str:
        """Name the last period that the model has counted."""
        return self._origin.label(self._last_timestep)

    def save(self, path: str | os.PathLike[str], *, with_text: bool = False) -> None:
        """Write the model to one file. That is its training text, so it needs `with_text`."""
        write_model(Path(path).expanduser(), self._content(with_text))

    def _content(self, with_text: bool) -> dict[str, Any]:
        permit_counts(self._origin.name, with_text)
        text = as_tensors(self._data.to_plain()[1])
        return {"kind": "counts", "origin": vars(self._origin), "text": text}

    def _score(self, documents: Documents) -> Scores:
        return score(self._counts, documents)


def permit_counts(name: str, with_text: bool) -> None:
    """Refuse to save the n-gram model, unless the user has asked for text."""
    if not with_text:
        raise refusal_of_text(f"The counts of {name} can spell out its training text")


def many(value: Any) -> list[Any]:
    """List some texts or dates, or a lone one."""
    if isinstance(value, pd.DataFrame | Mapping):  # these would give their columns' names
        raise InputError(f'Give one column, such as table["text"], not a {type(value).__name__}.')
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
