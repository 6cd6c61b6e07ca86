"""This module puts a study's trained network to use on new text. `study.api` hands these out."""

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
from corpora.text.subwords import spell
from models.language_model import LanguageModel
from models.tasks.classification import Classifier
from models.tasks.generation import completed_texts, real_words
from study.api.model_file import write_model
from study.api.model_state import ModelState
from study.api.scoring_model import Date, ScoringModel, many
from study.store.ids import ModelName

# Above this cosine with itself, a word keeps about nine of its ten nearest neighbours.
_UNMOVED_COSINE = 0.99
_DATE_QUANTILES = {"period": 0.5, "earliest": 0.05, "latest": 0.95}


class TrainedModel(ScoringModel):
    """This is a network from `Study.model`."""

    def __init__(self, state: ModelState) -> None:
        super().__init__(state.origin, state.method.data)  # whose text may be a stand-in
        self._state, self._name = state, ModelName(state.origin.name)

    @property
    def _last_timestep(self) -> int:
        return self._state.timestep

    @property
    def policy(self) -> str | None:
        """Name the policy that `update` follows. Only the staleness setting's models have one."""
        return self._origin.policy

    @property
    def learnt_until(self) -> str:
        """Name the last period that the model has learnt from."""
        return self._state.date

    def generate(
        self, prompt: str, date: Date | Iterable[Date] | None = None, *, normalise: bool = False
    ) -> pd.DataFrame:
        """Find the likeliest text that begins with `prompt`, at one date or at each of several.

        `normalise` ranks by log-probability per token, which favours longer texts.
        """
        model, dates = self._own_model("generate"), many(date)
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
        texts, timesteps = many(texts), self._state.summary.trained_timesteps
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
        if len(dates := many(date)) != 1:
            raise InputError("An update takes one date: call it once for each period, in order.")
        [timestep], texts = self._timesteps(dates), many(texts)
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
        given = {timestep: self._encode(many(texts), timestep) for timestep, texts in dated}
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

    @cached_property
    def _classifier(self) -> Classifier:
        return self._state.fitted_classifier()

    def _word(self, word: str, date: Date | None) -> Documents:
        """Make a document of one word, which with subwords may be several tokens."""
        if not isinstance(word, str) or len(dates := many(date)) != 1:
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
