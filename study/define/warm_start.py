"""`--from` starts a study from an earlier one's configuration and winners."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpora.errors import InputError
from models.toolbox.parts import USUAL
from study.define.config_file import Tables
from study.define.configuration import overlay
from study.define.draft import Draft
from study.plan.study import Study
from study.store.definition import Bounds, Definition, Params, Range
from study.store.ids import NGRAM, STALENESS, TFIDF, SearchId

_IN_TIME_ORDER = ("prediction", STALENESS)
_OF_THE_OLD_TIMELINE = ("train_until", "rewind", "seed")
_SIZES = ("budget", "trials", "seeds", "network", "softmax", "optimiser")
_OF_ONE_OPTIMISER = ("learning_rate", "weight_decay")  # their values mean nothing to another


def inherited(earlier: Study, given: Mapping[str, Any]) -> Tables:
    """Fill in what the user left out from the earlier study's configuration."""
    values = earlier.definition.config_values()
    values["time_limit"] = None
    values["corpus"] |= dict.fromkeys(_OF_THE_OLD_TIMELINE)
    before, own = earlier.config.corpus.corpus, given.get("corpus")
    if isinstance(own, Mapping) and own.get("corpus", before) != before:
        values["corpus"]["data"] = None
    if "budget" in given or "time_limit" in given:  # the user sizes the study anew
        values |= dict.fromkeys(_SIZES)
        values["corpus"] |= {"max_tokens": None, "max_vocabulary": None}
        values["search"]["lag"] = None
    return overlay(overlay({}, values), given)  # the inner one drops what is None


def started_from(earlier: Study, draft: Draft) -> Draft:
    """Let each new search start from the winner of the same search in the earlier study."""
    searches = dict(draft.definition.searches)
    for search_id, search in searches.items():
        is_new = draft.stored is None or search_id not in draft.stored.searches
        if is_new and (won := _winning_values(earlier, search_id)):
            _check_order(earlier, draft, search_id.setting)
            usual = USUAL["optimiser"]
            if won.get("optimiser", usual) != search.recipe.get("optimiser", usual):
                won = {k: value for k, value in won.items() if k not in _OF_ONE_OPTIMISER}
            start = {k: won[k] for k, b in search.space.items() if k in won and _fits(b, won[k])}
            searches[search_id] = search.replace(start=start)
    # A study of the floors alone has its configuration to hand on, if no winner.
    starts = [search.start for key, search in searches.items() if key.model not in (NGRAM, TFIDF)]
    if starts and all(start is None for start in starts):
        raise InputError(
            f"--from {earlier.path}: that study has no winner for any of these models and settings"
        )
    definition = draft.definition.replace(searches=searches, started_from=earlier.name)
    return replace(draft, definition=definition)


def check_same_start(earlier: Study, stored: Definition, path: Path) -> None:
    """Refuse `--from` for a study that did not begin from the earlier one."""
    if stored.started_from != earlier.name or path.samefile(earlier.path):
        raise InputError(f"{path} already holds a study: give --out a new folder for --from")


def _fits(bounds: Bounds, value: Any) -> bool:
    """A number outside its new range moves to the nearest end, so only a choice can be lost."""
    return type(value) in (int, float) if isinstance(bounds, Range) else bounds.holds(value)


def _winning_values(earlier: Study, search: SearchId) -> Params | None:
    """Give a winner's values. A study without trials hands on those that it started from."""
    if winner := earlier.winner(*search):
        return winner.record["recipe"] | winner.record["params"]
    return earlier.searches[search].start if search in earlier.searches else None


def _check_order(earlier: Study, draft: Draft, setting: str) -> None:
    """Refuse winners that were chosen on text that the new study tests on."""
    before, now = earlier.config.corpus.seed, draft.definition.config.corpus.seed
    if setting == "modeling" and before != now:
        raise InputError(
            f"--from {earlier.path}: another seed splits the text anew, so its winners were "
            f"chosen on text that this study tests on. Give --seed {before}"
        )
    if setting not in _IN_TIME_ORDER:
        return
    validated = earlier.corpus["timeline"][earlier.dataset(setting).valid.timesteps.max() + 1]
    tested = draft.corpus["timeline"][draft.datasets[setting].test.timesteps.min()]
    if validated["start"] and tested["start"] and tested["start"] < validated["start"]:
        raise InputError(
            f"--from {earlier.path}: its winners were chosen on text before {validated['label']}, "
            f"and this study's test text begins in {tested['label']}. Give a later --train-until"
        )
