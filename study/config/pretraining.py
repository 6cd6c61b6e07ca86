"""These functions say what a study records of a pretrained model's origin."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from corpora.errors import InputError
from corpora.time.dates import read_day
from models.pretrained.spec import Pretrained
from study.records.stored import ModelEntry, Pretraining, StudyEntry

CUTOFF = "cutoff"  # this key of a recipe table changes no run, so it may be stated at any time


def describe_pretraining(name: str, spec: Pretrained, cutoff: Any) -> Pretraining:
    """Describe a model by the cut-off that the user states, or else by the one that we know."""
    known = spec.cutoff if cutoff is None else _last_day(f"recipe.{name}.{CUTOFF}", str(cutoff))
    return {"source": spec.choices["source"], "revision": "", "cutoff": known}


def _last_day(place: str, date: str) -> str:
    days = {read_day(date, order, last=True) for order in ("dmy", "mdy")}
    if len(days := {day for day in days if not np.isnan(day)}) != 1:
        problem = "could be read in several ways" if days else "is not a date"
        raise InputError(f'{place} is {date!r}, which {problem}: write it as "2017-12-31"')
    return str(np.datetime64(int(days.pop()), "D"))


def without_cutoffs(
    recipes: Mapping[str, Mapping[str, Any]], models: Mapping[str, ModelEntry]
) -> dict[str, dict[str, Any]]:
    """Take the cut-offs out of the recipe tables. Another model may have a setting of that name."""
    pretrained = {name for name, entry in models.items() if "pretrained" in entry}
    apart = pretrained | {"all"} if pretrained else set()
    return {
        name: {key: value for key, value in table.items() if key != CUTOFF or name not in apart}
        for name, table in recipes.items()
    }


def record_revisions(study: StudyEntry) -> None:
    """Note the exact revision that each pretrained model's searches began with."""
    for name, search in study["searches"].items():
        if entry := study["models"][name.partition("/")[2]].get("pretrained"):
            entry["revision"] = search["recipe"]["snapshot"].rpartition("@")[2]
