"""This module puts a study's trained model to use on new text. `study.api` hands these out."""

import datetime
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from corpora.dataset import END, UNKNOWN, Dataset, Documents
from corpora.errors import InputError
from corpora.text.encoding import encode_texts
from corpora.text.subwords import spell
from corpora.text.tokeniser import Tokeniser
from corpora.time.timeline import timestep_of
from models.language_model import LanguageModel
from models.spelling import Spelling
from models.tasks.classification import Classifier
from models.tasks.generation import completed_texts, real_words
from study.api.model_file import write_model
from study.api.model_state import ModelState
from study.store.ids import ModelName

Date = str | int | datetime.date

# A model steps through every timestep up to a date, so a mistyped year could cost hours.
_LEAST_HORIZON = 100
# Above this cosine with itself, a word keeps about nine of its ten nearest neighbours.
_UNMOVED_COSINE = 0.99
_DATE_QUANTILES = {"period": 0.5, "earliest": 0.05, "latest": 0.95}


class TrainedModel:
    """This is a model from `Study.model`. A date is written like 2013, "2013Q2" or "2013-03-31", or
    is a `datetime.date`, and stands for the timestep that holds it. Running text has none."""

    def __init__(self, state: ModelState) -> None:
        self._state, self._origin = state, state.origin
        self._name = ModelName(state.origin.name)
        self._data = state.method.data  # whose text may be a stand-in
        self._running_text = state.method.model.reads_running_text

    @property
    def policy(self) -> str | None:
        """Name the policy that `update` follows. Only the staleness setting's models have one."""
        return self._origin.policy

    @property
    def learnt_until(self) -> str:
        """Name the last period that the model has learnt from."""
        return self._state.date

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

    def generate(
        self, prompt: str, date: Date | Iterable[Date] | None = None, *, normalise: bool = False
    ) -> pd.DataFrame:
        """Find the likeliest text that begins with `prompt`, at one date or at each of several.

        `normalise` ranks by log-probability per token, which favours longer texts.
        """
        model, dates = self._own_model("generate"), _many(date)
        timesteps, opening = self._timesteps(dates), self._encode([prompt], 0).tokens[:-1].tolist()
        found = completed_texts(model, self._data, opening, timesteps, normalise)
        return pd.DataFrame(
            {
                "date": dates,
                "timestep": timesteps,
                "text": [text for text, _ in found],
                "log_probability": [value for _, value in found],
            }
        )

    def classify(
        self, texts: str | Iterable[str], date: Date | Iterable[Date] | None = None
    ) -> pd.DataFrame:
        """Predict each text's label, at one date or at one date for each.

        The first call fits a linear classifier on the study's labelled training documents.
        """
        model, classifier = self._own_model("classify"), self._classifier
        rows, documents = self._dated(texts, date)
        inputs = self._state.features(model, documents), documents.timesteps
        names = np.array(self._data.label_names, dtype=object)
        probabilities, best = classifier.probabilities(*inputs).max(1)
        return rows.assign(
            label=names[classifier.labels[best.numpy()]],
            probability=probabilities.numpy(),
            labels=[names[row].tolist() for row in classifier.predict(*inputs)],
        )

    def vector(self, word: str, date: Date | None = None) -> np.ndarray:
        """Give the vector that the model reads for a word at a date.

        Of the built-in models, only DT, DWE and DRLM-Norm have vectors that change with the date.
        """
        return self._vectors(self._word(word, date))[0].numpy()

    def neighbours(self, word: str, date: Date | None = None, *, count: int = 10) -> pd.DataFrame:
        """List the `count` words whose vectors at a date have the highest cosine with a word's.

        `moved` says whether the word's own vector differs between periods. If not, the list says
        nothing about the date.
        """
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"count must be a whole number, at least 1, not {count!r}.")
        query, data = self._word(word, date), self._data
        seen = np.intersect1d(self._state.summary.word_starts, np.flatnonzero(real_words(data)))
        others = [[token] for token in seen.tolist() if [token, END] != query.tokens.tolist()]
        vectors = self._vectors(Documents.from_lists(others, query.timesteps.repeat(len(others))))
        cosines = torch.cosine_similarity(vectors, self._vectors(query)).numpy()
        order = np.argsort(-cosines, kind="stable")[:count]
        words = [spell(data, others[row]) for row in order]
        moved = self._has_moved(word, query)
        return pd.DataFrame({"word": words, "similarity": cosines[order], "moved": moved})

    def estimate_date(self, texts: str | Iterable[str]) -> pd.DataFrame:
        """Estimate when each text was written, among the periods that the model was trained on.

        Those periods start equally likely, and are weighted by the text's probability in each.
        `period` is the median of the result, and `earliest` to `latest` holds 90% of it.
        """
        texts, timesteps = _many(texts), self._state.summary.trained_timesteps
        documents = self._encode(texts, 0)
        dated = (replace(documents, timesteps=np.full(len(texts), step)) for step in timesteps)
        losses = np.stack([self._score(each)["loss"] for each in dated], axis=1)  # [texts, periods]
        if texts and not np.ptp(losses, axis=1).any():
            raise InputError(
                f"{self._name} scores a text alike at every date, so it cannot estimate one. "
                "Use a model of time, such as drlm."
            )
        below = softmax(-losses, axis=1).cumsum(axis=1)
        labels = np.array([self._origin.label(timestep) for timestep in timesteps])
        periods = {key: labels[(below < share).sum(1)] for key, share in _DATE_QUANTILES.items()}
        return pd.DataFrame({"text": texts, **periods})

    def update(self, texts: str | Iterable[str], date: Date) -> pd.DataFrame:
        """Learn, in place, from all the text of one new period, as the study does.

        Returns the texts' scores from before the update. A model that follows a policy first
        catches up with the study's text of any periods in between. If the call is interrupted or
        fails, the model stays as it was.
        """
        self._require_periods()
        state = self._state
        state.choice()
        if len(dates := _many(date)) != 1:
            raise InputError("An update takes one date: call it once for each period, in order.")
        [timestep], texts = self._timesteps(dates), _many(texts)
        if timestep <= state.timestep:
            raise InputError(
                f"The model has learnt from text up to {state.date}, "
                f"and {dates[0]} is not in a later period."
            )
        if not texts:
            raise InputError("An update needs at least one text.")
        before, documents = self.score(texts, dates), self._encode(texts, timestep)
        skipped = state.skipped(timestep)
        if self.policy:
            state = state.caught_up(skipped)
        elif skipped:
            first, last = (self._origin.label(skipped[end]) for end in (0, -1))
            warnings.warn(
                f"This update passes over the study's text from {first} to {last}. "
                "To learn that too, call catch_up() before the first update.",
                stacklevel=2,
            )
        self._state = state.updated(documents, timestep, str(dates[0]))
        return before

    def catch_up(self) -> None:
        """Learn, in place, from the periods of the study's text that follow `learnt_until`."""
        self._require_periods()
        self._state.choice()
        self._state = self._state.caught_up(self._state.skipped(self._data.timesteps))

    def save(self, path: str | os.PathLike[str], *, with_text: bool = False) -> None:
        """Write the model, with its updates, to one file that `load_model` opens without the study.

        The file holds the vocabulary but no text. `with_text` adds the study's text and the texts
        given to `update`, for `catch_up` and for the policies that read earlier text again.
        """
        write_model(Path(path).expanduser(), self._content(with_text))

    def _content(self, with_text: bool) -> dict[str, Any]:
        """Give what a saved model holds, as tensors and plain values."""
        if with_text:
            return self._state.plain_with_text()
        classifies = not self._name.update and len(self._data.train.labels) > 0
        classifier = self._classifier if classifies else self._state.classifier
        return self._state.plain_without_text(classifier)

    def _with_text(self, text: Dataset, updates: Mapping[Date, Iterable[str]]) -> Self:
        """Give a saved model back its study's text, and the texts of its updates by date."""
        dated = zip(self._timesteps(list(updates)), updates.values(), strict=True)
        given = {timestep: self._encode(_many(texts), timestep) for timestep, texts in dated}
        return type(self)(self._state.with_text(text, given))

    def _require_periods(self) -> None:
        if self._running_text:
            raise InputError("Running text has no periods: score it with a +dynamic model instead.")

    def _own_model(self, use: str) -> LanguageModel:
        if self._name.update:
            raise InputError(f"{self._name} only scores: {use} with {self._name.parent}.")
        return self._state.method.model

    def _score(self, documents: Documents) -> dict[str, np.ndarray]:
        return self._state.method.score(
            documents, self._state.choice() if self._name.update else {}
        )

    def _spelling_losses(self, texts: list[str]) -> np.ndarray:
        if self._data.merges is not None or not texts:  # subwords spell every word themselves
            return np.zeros(len(texts))
        words = Tokeniser(**self._origin.corpus["tokeniser"])(texts)
        return self._spelling.unknown_losses(words, given=0 if self._running_text else 1)

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling(self._data.vocabulary)

    @cached_property
    def _classifier(self) -> Classifier:
        return self._state.fitted_classifier()

    def _word(self, word: str, date: Date | None) -> Documents:
        """Make a document of one word, which with subwords may be several tokens."""
        if not isinstance(word, str) or len(dates := _many(date)) != 1:
            raise InputError("Give one word and one date.")
        document, ends = self._encode([word], self._timesteps(dates)), self._data.word_ends
        tokens = document.tokens[:-1]
        if (words := len(tokens) if ends is None else ends[tokens].sum()) != 1:
            raise InputError(f"{word!r} is read as {words} words; give one.")
        if UNKNOWN in tokens:
            known = len(self._data.vocabulary)
            raise InputError(f"{word!r} is not among the {known:,} words that the model knows.")
        return document

    def _has_moved(self, word: str, query: Documents) -> bool:
        """Say whether a word's vector differs in any period of training, and warn if it should."""
        timesteps = np.array(self._state.summary.trained_timesteps)
        others = self._vectors(replace(query.take([0] * len(timesteps)), timesteps=timesteps))
        vector = self._vectors(query)
        least = float(torch.cosine_similarity(others, vector).min())
        if least > _UNMOVED_COSINE and not torch.allclose(others, vector):
            warnings.warn(
                f"In this {self._name}, the vector of {word!r} has not moved: its cosine with "
                f"itself is above {_UNMOVED_COSINE} in every period. So its neighbours show "
                "no change of meaning, even if there was one. More text or training may move it.",
                stacklevel=3,
            )
        return least <= _UNMOVED_COSINE

    def _vectors(self, words: Documents) -> torch.Tensor:
        model = self._own_model("look at words")
        return model.mean_vectors(words).cpu()

    def _dated(self, texts: Any, date: Any) -> tuple[pd.DataFrame, Documents]:
        """Pair texts with one date or with one each, as rows of a result and as documents."""
        texts, dates = _many(texts), _many(date)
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
        limit = max(self._state.timestep, length - 1) + (horizon := max(_LEAST_HORIZON, length))
        found = {text: timestep_of(text, corpus) for text in dict.fromkeys(map(str, dates))}
        for text, timestep in found.items():
            if timestep > limit:
                raise InputError(f"{text} is more than {horizon} timesteps after the latest text.")
        return [found[str(date)] for date in dates]

    def _encode(self, texts: list[str], timesteps: int | list[int]) -> Documents:
        data = self._data
        return encode_texts(texts, timesteps, data.vocabulary, self._origin.corpus, data.merges)


def _many(value: Any) -> list[Any]:
    """List some texts or dates, or a lone one."""
    if isinstance(value, pd.DataFrame | Mapping):  # these would give their columns' names
        raise InputError(f'Give one column, such as table["text"], not a {type(value).__name__}.')
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
