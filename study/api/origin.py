"""This module gathers all that a trained model needs from its study.

The result is made of tensors and plain values, and does not follow the layout of `study.json`, so
that a saved model can keep it.
"""

from dataclasses import dataclass
from typing import Any

import torch

from corpora.dataset import Dataset
from corpora.errors import InputError
from corpora.time.periods import Period
from corpora.time.timeline import Timeline
from study.plan.courses import advised_course, courses_of
from study.plan.study import Study
from study.runs.payloads import load_tensors
from study.store.ids import RECURSIVE, RETRAIN, STALENESS, ModelName
from study.store.runs import Run


@dataclass(frozen=True)
class Origin:
    """An origin is a model as its final run left it. It holds none of the study's text."""

    name: str
    base: str  # the built-in model or `package:Class` that it is made from
    code: str | None  # the fingerprint of a user's own source code
    recipe: dict[str, Any]
    seed: int
    weights: dict[str, torch.Tensor]
    facts: dict[str, Any]  # of the setting's dataset, such as its vocabulary
    corpus: dict[str, Any]  # only its tokeniser, period and timeline, by which new text is read
    policy: str | None
    choice: dict[str, Any] | None  # the settings of its updates, if the study has chosen any
    adapting: list[str]  # the study's models that can learn from a new period
    shares_date_features: bool = True  # or else its classifier reads the model's own state of time

    def label(self, timestep: int) -> str:
        """Name a timestep, which may lie after the corpus."""
        if timestep < len(timeline := self.corpus["timeline"]):
            return timeline[timestep]["label"]
        period, first = Period.parse(self.corpus["period"]), timeline[0]
        start = Timeline(period, 0, 0).locate(first["start"] or first["label"])
        return period.label(start + timestep)


def origin_of(
    folder: Study, final: Run, name: ModelName, policy: str | None
) -> tuple[Origin, Dataset]:
    """Describe a final run's model, and give its setting's text. Staleness takes a policy."""
    setting = final.id.setting
    if setting == STALENESS:
        policy, choice = _policy(folder, name, policy)
    elif policy is not None:
        raise InputError(f'A policy needs setting="{STALENESS}", in which the study tunes it.')
    else:
        run = folder.choice(name if name.update else name.updated_by(RECURSIVE))
        choice = run.record["choice"] if run else None
    facts, arrays = folder.plain_dataset(setting)
    origin = Origin(
        name=str(name),
        base=str(folder.definition.base_model(name)),
        code=folder.models[name.parent].code,
        recipe=final.record["recipe"],
        seed=final.record["random_seed"],
        weights=load_tensors(final.read("weights.pt")),
        facts=facts,
        corpus={key: folder.corpus[key] for key in ("tokeniser", "period", "timeline")},
        policy=policy,
        choice=choice,
        adapting=[model for model, traits in folder.models.items() if traits.adapts],
    )
    return origin, Dataset.from_plain(facts, arrays)


def study_text(folder: Study, setting: str) -> Dataset:
    """Read the text of a setting, for a saved model that lacks it."""
    if setting not in folder.config.settings:
        raise InputError(f"{folder.path} is not the model's study: it has no {setting} setting.")
    return folder.dataset(setting)


def _policy(folder: Study, model: str, asked: str | None) -> tuple[str | None, Any]:
    """Give a policy and its settings: by default the one that validation text advises."""
    runs = folder.results("policies", STALENESS, model)
    tuned = {run.id.part: run.record["choice"] for run in runs if run.id.seed is None}
    tuned[RETRAIN] = {}
    if asked is None:
        if not (courses := [course for course in courses_of(folder, model) if course.every]):
            return None, None
        asked = advised_course(courses).policy
    if (policy := str(asked).strip().lower().replace("_", "-")) not in tuned:
        names = ", ".join(map(str, tuned))
        raise InputError(f"This study has tuned no policy {asked!r} for {model}. It has: {names}.")
    return policy, tuned[policy] | {"every": 1}  # each call of `update` is an update
