"""This module gathers all that a trained model needs from its study.

The result is made of tensors and plain values, and does not follow the layout of `study.json`, so
that a saved model can keep it.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import torch

from corpora.dataset import Dataset
from corpora.errors import InputError
from corpora.splits.staleness import every_period
from corpora.time.periods import Period
from corpora.time.timeline import Timeline
from study.define.own_code import fingerprint
from study.plan.courses import advised_course, courses_of
from study.plan.study import Study
from study.runs.payloads import load_tensors
from study.store.ids import EXPORT, RECURSIVE, RETRAIN, STALENESS, ModelName
from study.store.runs import Run


@dataclass(frozen=True)
class Origin:
    """An origin is a model as its training left it. It holds none of the study's text."""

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
    shares_date_features: bool  # or else its classifier reads the model's own state of time
    is_of_every_period: bool  # whether it was trained on the held-out text too

    def label(self, timestep: int) -> str:
        """Name a timestep, which may lie after the corpus."""
        if timestep < len(timeline := self.corpus["timeline"]):
            return timeline[timestep]["label"]
        period, first = Period.parse(self.corpus["period"]), timeline[0]
        start = Timeline(period, 0, 0).locate(first["start"] or first["label"])
        return period.label(start + timestep)


def origin_of(
    folder: Study, trained: Run, name: ModelName, policy: str | None
) -> tuple[Origin, Dataset]:
    """Describe the model of a final or an export, and give its text. Staleness takes a policy."""
    setting, seed = trained.id.setting, trained.record["random_seed"]
    is_network, choice = folder.definition.is_network(name), None
    if is_network and setting == STALENESS:
        policy, choice = _policy(folder, name, policy)
    elif policy is not None:
        raise InputError(f'A policy needs setting="{STALENESS}", in which the study tunes it.')
    elif is_network:
        run = folder.choice(name if name.update else name.updated_by(RECURSIVE))
        choice = run.record["choice"] if run else None
    text, is_of_every_period = folder.dataset(setting), trained.id.stage == EXPORT
    text = every_period(text, seed) if is_of_every_period else text
    origin = Origin(
        name=str(name),
        base=str(folder.definition.base_model(name)),
        code=folder.models[name.parent].code,
        recipe=trained.record["recipe"],
        seed=seed,
        weights=load_tensors(trained.read("weights.pt")) if is_network else {},
        facts=text.to_plain()[0],
        corpus={key: folder.corpus[key] for key in ("tokeniser", "period", "timeline")},
        policy=policy,
        choice=choice,
        adapting=[model for model, traits in folder.models.items() if traits.adapts],
        shares_date_features=True,
        is_of_every_period=is_of_every_period,
    )
    return origin, text


def study_text(folder: Study, origin: Origin) -> Dataset:
    """Read a model's text from its study, for a saved model that lacks it."""
    if (setting := origin.facts["setting"]) not in folder.config.settings:
        raise InputError(f"{folder.path} is not the model's study: it has no {setting} setting.")
    text = folder.dataset(setting)
    return every_period(text, origin.seed) if origin.is_of_every_period else text


def warn_of_changed_code(name: str, base: str, code: str | None) -> None:
    """Warn the API's caller if a model's own source no longer has the fingerprint `code`."""
    if code and code != fingerprint(base):
        change = f"the code of {name} has changed since its runs were made"
        warnings.warn(f"{change}; `study.tune --changed-code` settles this", stacklevel=4)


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
