"""This module holds what a trained model has learnt, and turns it into plain values and back.

A model's parts are built from its training text. Saved without that text, it is built from a
stand-in, and then takes over the few statistics that its parts had computed from the real one.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from corpora.dataset import END, SPLITS, Dataset, Documents
from corpora.errors import InputError
from models.hardware import seeded
from models.language_model import LanguageModel
from models.registry import find_model
from models.scoring import score
from models.tasks.classification import Classifier
from models.updating import Choice, Policy, UpdateMethod, method_named
from study.api.model_file import as_arrays, as_tensors, refusal_of_text
from study.api.origin import Origin, warn_of_changed_code
from study.store.ids import RECURSIVE, STALENESS, ModelName

_CHECKED_DOCUMENTS = 32


@dataclass(frozen=True)
class TextSummary:
    """This is what a model knows of its study's text, whether or not it has the text."""

    checksum: str  # of the training text, by which the study is recognised
    trained_timesteps: list[int]  # those with training text
    later_timesteps: list[int]  # those with text after them
    word_starts: list[int]  # the tokens with which a word of the training text begins

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Sum up a dataset."""
        tokens, timesteps, ends = data.train.tokens, data.train.timesteps, data.word_ends
        checksum = hashlib.sha256(tokens.tobytes() + timesteps.tobytes()).hexdigest()
        held_out = np.union1d(data.valid.timesteps, data.test.timesteps)
        starts = tokens if ends is None else tokens[np.roll(ends[tokens], 1)]
        return cls(
            checksum,
            np.unique(timesteps).tolist(),
            held_out[held_out >= data.train_timesteps].tolist(),
            np.unique(starts).tolist(),
        )

    def stand_in(self, facts: Mapping[str, Any]) -> Dataset:
        """Make a dataset with the study's vocabulary and timeline, and one word in each period."""
        train = Documents.from_lists(
            [[END + 1]] * len(self.trained_timesteps), self.trained_timesteps
        )
        splits = dict(zip(SPLITS, (train, train.take([]), train.take([])), strict=True))
        arrays = {
            f"{split}.{name}": array
            for split, documents in splits.items()
            for name, array in vars(documents).items()
        }
        return Dataset.from_plain(facts, arrays)


@dataclass(frozen=True)
class ModelState:
    """Learning gives a new state and leaves this one alone, so an interrupt can lose nothing."""

    origin: Origin
    summary: TextSummary
    text: Dataset | None  # the study's, unless a file left it out
    method: UpdateMethod  # which holds the model
    timestep: int  # the last that it has learnt from
    date: str  # the same, as the user wrote it
    given: tuple[int, ...] = ()  # the timesteps whose text was given to `update`
    lacking: tuple[int, ...] = ()  # those of them whose text a file left out
    classifier: Classifier | None = None  # if a file brought one

    @classmethod
    def start(
        cls,
        origin: Origin,
        text: Dataset | None,
        device: torch.device,
        summary: TextSummary | None = None,
    ) -> Self:
        """Build the model as its final run left it, from the study's text or else its summary."""
        if text is not None:
            summary, data = TextSummary.of(text), text.without_test()
        else:
            assert summary is not None
            data = summary.stand_in(origin.facts)
        name, spec = ModelName(origin.name), find_model(origin.base, origin.recipe)
        warn_of_changed_code(name.parent, origin.base, origin.code)
        with seeded(device, origin.seed):  # leaves the caller's random numbers alone
            model = spec.build(origin.recipe, data)
        model.load_state_dict(origin.weights)
        kind = method_named(origin.policy or name.update or RECURSIVE)
        method = kind(spec, model.to(device).eval(), data, origin.seed)
        last = data.train_timesteps - 1
        return cls(origin, summary, text, method, last, origin.label(last))

    def study_text(self, need: str) -> Dataset:
        """Give the study's text, or say that `need` cannot do without it."""
        if self.text is None:
            raise InputError(
                f"{need} needs the study's text, and this model was saved without it. "
                "Open it with load_model(path, study=...), naming the study's folder."
            )
        return self.text

    def choice(self) -> Choice:
        """Give the settings with which the model learns from new text, or say why it has none."""
        name, adapting = ModelName(self.origin.name), self.origin.adapting
        if self.origin.choice is not None:
            return self.origin.choice
        if self.method.data.setting == STALENESS:
            raise InputError(f"This study has followed no policy for {name} yet: finish it first.")
        if not (name.update or name in adapting):
            others = f" In this study these can: {', '.join(adapting)}." if adapting else ""
            raise InputError(f"{name} cannot learn from a new period.{others}")
        raise InputError(
            f"This study has not chosen a step size for "
            f"{name if name.update else name.updated_by(RECURSIVE)}. "
            "Run it with the prediction setting, through the recursive stage."
        )

    def updated(self, documents: Documents, timestep: int, date: str) -> Self:
        """Learn from the user's text of one later timestep."""
        learnt = self._learnt(documents, timestep)
        return replace(learnt, date=date, given=(*self.given, timestep))

    def skipped(self, timestep: int) -> list[int]:
        """List the timesteps of the study's text that lie between the last learnt and this one."""
        return [later for later in self.summary.later_timesteps if self.timestep < later < timestep]

    def caught_up(self, timesteps: list[int]) -> Self:
        """Learn from the study's text of these timesteps, which are the next that it has."""
        if not timesteps:
            return self
        first = self.origin.label(timesteps[0])
        state, text = self, self.study_text(f"Catching up from {first}")
        later = _in_order(text.valid.followed_by(text.test))
        for end in timesteps[-1:] if self.method.starts_afresh else timesteps:
            new = later.take((later.timesteps > state.timestep) & (later.timesteps <= end))
            state = state._learnt(new, end)
        return state

    def _learnt(self, documents: Documents, timestep: int) -> Self:
        choice = self.choice()
        if self.method.rereads_text:
            self._require_all_text(f"The policy {self.origin.policy}")
        method = self.method.copy()
        method.learn(documents, timestep, choice)
        return replace(self, method=method, timestep=timestep, date=self.origin.label(timestep))

    def _require_all_text(self, need: str) -> Dataset:
        if self.lacking and self.method.rereads_text:
            dates = ", ".join(f'"{self.origin.label(timestep)}": ...' for timestep in self.lacking)
            raise InputError(
                f"{need} needs the study's text and the texts given to update(), and this model "
                f"was saved without them. Open it with load_model(path, study=..., "
                f"updates={{{dates}}}). A model saved with with_text=True needs neither."
            )
        return self.study_text(need)

    def fitted_classifier(self) -> Classifier:
        """Fit on the weights from before any update, as the study does for a -F model."""
        if self.classifier:
            return self.classifier
        data, trained = self.method.data, self.method.trained
        train, valid = (self.features(trained, part) for part in (data.train, data.valid))
        return Classifier(train, valid, data, self.origin.seed, self.origin.shares_date_features)

    def features(self, model: LanguageModel, documents: Documents) -> torch.Tensor:
        """Give what the classifier is told of some documents, apart from its own date features."""
        if self.origin.shares_date_features:
            return model.mean_vectors(documents)
        return model.features(documents)

    def plain_with_text(self) -> dict[str, Any]:
        """Give the state with the text that it has: the study's, and that given to `update`."""
        if self.text is None and self.method.holds_text:
            return self._plain_with_summary(None)
        _, arrays = self._require_all_text("Saving with text").to_plain()
        later = self.method.later_text() if isinstance(self.method, Policy) else None
        text = {"study": as_tensors(arrays), "later": as_tensors(vars(later)) if later else None}
        return {**self._plain(), "text": text}

    def plain_without_text(self, classifier: Classifier | None) -> dict[str, Any]:
        """Give the state with what was computed from the text, in place of the text."""
        if self.method.holds_text:
            raise refusal_of_text(f"What {self.origin.name} has learnt is the latest text itself")
        content = self._plain_with_summary(classifier)
        if ":" in self.origin.base and self.text is not None:
            self._check_rebuilding(content, self.text.train)
        return content

    def _plain_with_summary(self, classifier: Classifier | None) -> dict[str, Any]:
        return {
            **self._plain(),
            "summary": asdict(self.summary),
            "statistics": self.method.text_statistics(),
            "classifier": classifier.state_dict() if classifier else None,
        }

    def _plain(self) -> dict[str, Any]:
        has_learnt = self.timestep >= self.method.data.train_timesteps
        learnt = {"timestep": self.timestep, "date": self.date, "given": list(self.given)}
        learnt["method"] = self.method.state_dict() if has_learnt else None
        return {"kind": "network", "origin": vars(self.origin), "learnt": learnt}

    def _check_rebuilding(self, content: Mapping[str, Any], train: Documents) -> None:
        """Refuse a user's own model that would score otherwise once its text is gone."""
        sample = train.take(np.linspace(0, len(train) - 1, _CHECKED_DOCUMENTS))
        try:
            twin = self.from_plain(content, self.method.model.device)
            ours, its = (score(state.method.model, sample)["loss"] for state in (self, twin))
            is_same = np.allclose(ours, its, rtol=1e-4)
        except Exception:  # the user's code may raise anything
            is_same = False
        if not is_same:
            raise refusal_of_text(
                f"{self.origin.base} cannot be rebuilt without its training text, unless you keep "
                "what it computes from that text in buffers"
            )

    @classmethod
    def from_plain(cls, content: Mapping[str, Any], device: torch.device) -> Self:
        """Rebuild a state from its plain values, with or without text."""
        origin, learnt = Origin(**content["origin"]), content["learnt"]
        if text := content.get("text"):
            data = Dataset.from_plain(origin.facts, as_arrays(text["study"]))
            state = cls.start(origin, data, device)
            if text["later"]:
                state._recall(Documents(**as_arrays(text["later"])))
        else:
            state = cls.start(origin, None, device, TextSummary(**content["summary"]))
            fitted = content["classifier"] and Classifier.from_state_dict(content["classifier"])
            state = replace(state, classifier=fitted, lacking=tuple(learnt["given"]))
        if learnt["timestep"] > state.timestep:
            state.method.load_state_dict(learnt["method"])
        if not text:
            state.method.load_text_statistics(content["statistics"])
        given = tuple(learnt["given"])
        return replace(state, timestep=learnt["timestep"], date=learnt["date"], given=given)

    def with_text(self, text: Dataset, updates: Mapping[int, Documents]) -> Self:
        """Give back the study's text, and by timestep any texts that `update` was given."""
        if TextSummary.of(text).checksum != self.summary.checksum:
            raise InputError("That is not the model's study: it was trained on other text.")
        if unknown := sorted(updates.keys() - set(self.given)):
            raise InputError(f"update() was given no texts of {self.origin.label(unknown[0])}.")
        if self.text is not None:
            return self
        method = self.method.copy()
        method.data = text.without_test()
        lacking = tuple(timestep for timestep in self.lacking if timestep not in updates)
        state = replace(
            self, text=text, summary=TextSummary.of(text), method=method, lacking=lacking
        )
        later = text.valid.followed_by(text.test)
        learnt = (later.timesteps >= text.train_timesteps) & (later.timesteps <= self.timestep)
        later = later.take(learnt & ~np.isin(later.timesteps, self.given))
        for documents in updates.values():
            later = later.followed_by(documents)
        state._recall(_in_order(later))
        return state

    def _recall(self, later: Documents) -> None:
        if isinstance(self.method, Policy):
            self.method.recall(later)


def _in_order(documents: Documents) -> Documents:
    return documents.take(np.argsort(documents.timesteps, kind="stable"))
