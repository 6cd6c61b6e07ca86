"""Which runs make a whole study, and which others each one needs first."""

from collections.abc import Callable, Mapping
from typing import Any

from study.folder.ids import CORPUS, FLOORS, STAGES, UNDECIDED, RunId, followers
from study.folder.runs import Run

Plan = dict[RunId, tuple[RunId, ...]]


def priority(run_id: RunId) -> tuple[int, int]:
    """Long chains first, and all searches abreast, so that only short runs are left at the end."""
    if run_id.stage == "search":
        return 0, run_id.trial or 0
    short = run_id.trial is not None and run_id.seed is not None
    return STAGES.index(run_id.stage), int(short)


def make_plan(
    study: Mapping[str, Any],
    labelled: bool,
    finished: Mapping[RunId, Run],
    winner_of: Callable[[str, str], int | None],
) -> Plan:
    """Every run in an order that respects needs. `winner_of` gives None while undecided."""
    config = study["config"]
    plan: Plan = {}
    for setting in config["settings"]:
        for model in config["models"]:
            trials = [RunId("search", setting, model, n) for n in range(config["trials"])]
            for n, trial in enumerate(trials):
                plan[trial] = tuple(trials[: max(0, n + 1 - config["search"]["lag"])])
            # Without a search the finals use the recipe, which is what trial 0 would have tried.
            winner = winner_of(setting, model) if trials else 0
            template = RunId("finals", setting, model, UNDECIDED if winner is None else winner)
            finals = [template._replace(seed=seed) for seed in range(config["seeds"])]
            plan |= dict.fromkeys(finals, tuple(trials))
            usable = [run for run in finals if run not in finished or finished[run].complete]
            plan |= _after_finals(study, labelled, setting, model, usable)
        if labelled:
            plan |= {RunId("classification", setting, floor): () for floor in FLOORS}
        if _is_probed(config, setting):
            plan[RunId("probes", setting, CORPUS)] = ()
    return _without_orphans(plan, finished)


def _is_illustrated(config: Mapping[str, Any], setting: str) -> bool:
    return setting == "modeling" or "modeling" not in config["settings"]


def _is_probed(config: Mapping[str, Any], setting: str) -> bool:
    return config.get("probes", setting == "static") and _is_illustrated(config, setting)


def _after_finals(
    study: Mapping[str, Any], labelled: bool, setting: str, model: str, finals: list[RunId]
) -> Plan:
    config, traits = study["config"], study["models"][model]
    followed = traits["adapts"] and setting == "prediction"
    plan: Plan = {}
    for follower in followers(study, setting, model) if finals else []:
        choice = finals[0]._replace(stage="recursive", model=follower, seed=None)
        plan[choice] = (finals[0],)
        plan |= {choice._replace(seed=final.seed): (final, choice) for final in finals}
    if labelled and traits["skip_gram"]:
        for name in [model, f"{model}-f"] if followed else [model]:
            for seed in range(config["seeds"]):
                plan[RunId("classification", setting, name, seed=seed)] = ()
    elif labelled:
        for final in finals:
            plan[final._replace(stage="classification")] = (final,)
            if followed:
                recursive = final._replace(stage="recursive", model=f"{model}-f")
                plan[recursive._replace(stage="classification")] = (final, recursive)
    if finals and setting != "static" and _is_illustrated(config, setting):
        plan[finals[0]._replace(stage="generation")] = (finals[0],)
    if finals and _is_probed(config, setting):
        plan[finals[0]._replace(stage="probes")] = (finals[0],)
    return plan


def _without_orphans(plan: Plan, finished: Mapping[RunId, Run]) -> Plan:
    """Nothing follows from a diverged run, though a search learns from its diverged trials."""
    ended = {key for key, run in finished.items() if key.stage != "search" and not run.complete}
    kept: Plan = {}
    for run_id, needs in plan.items():
        if ended and ended.intersection(needs):
            ended.add(run_id)
        else:
            kept[run_id] = needs
    return kept
