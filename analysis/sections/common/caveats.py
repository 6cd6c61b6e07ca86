"""This module lists what a reader must know before trusting a study's figures."""

from functools import lru_cache

from analysis.results import Results
from analysis.results.learning import unconverged
from analysis.sections.common.leaks import leak_warnings
from analysis.sections.common.names import SUBWORDS
from analysis.sections.common.wording import counted, listing, paragraph
from study.metrics import MICRO
from study.view import EXPORT, RunId

FEW_SOURCES = 30
_NAMED_PROBLEMS = 10
_BUDGETS = {
    "smoke": "This is a smoke test: its tiny models only show that everything runs.",
    "quick": "This is a preview, with small networks trained briefly. Confirm its findings at the "
    "standard or paper budget.",
}


@lru_cache(maxsize=32)
def standing(study: Results) -> str:
    """Say briefly why a study's figures are not final results, if they are not."""
    reasons = {
        "Unfinished study.": _missing(study),
        "Placebo: dates were shuffled.": study.corpus["shuffle_dates"],
        "Development study on rewound dates.": study.corpus.get("rewind"),
        "From a preview: small networks, trained briefly.": study.is_preview,
    }
    return paragraph(*(reason for reason, holds in reasons.items() if holds))


def caveats(study: Results) -> list[str]:
    """List a study's caveats, the most serious first."""
    corpus, config = study.corpus, study.config
    found = _unfinished(study)
    if corpus["shuffle_dates"]:
        found.append("This is a placebo: dates were shuffled, so no model of time should win.")
    found += leak_warnings(study)
    if study.is_preview:
        found.append(_BUDGETS[config.budget])
    if study.baseline not in study.models:
        title = study.title(study.baseline)
        found.append(f"The baseline {title} is not in this study: choose another with --baseline.")
    is_random = any(entry.is_random for entry in study.folder.models.values())
    if is_random and config.seeds == 1:
        found.append("With one seed, seed noise is unknown, so no comparison gets a verdict.")
    found += _unconverged_models(study)
    if is_random and config.seeds == 2:
        found.append("Two seeds say little about seed noise, so intervals are very wide.")
    if not config.trials and (study.trained or study.classifiers):
        found.append("There was no search, so a model may lose only because it is untuned.")
    if corpus["equal_timesteps"]:
        found.append("This is a control with periods of equal size.")
    if rewind := corpus.get("rewind"):
        found.append(
            f"This is a development study: its training ends {counted(rewind, 'period')} earlier "
            "than usual, and it is tested on the usual training and validation text."
        )
    found += _earlier_winners(study)
    if "subwords" in corpus:
        found.append(SUBWORDS)
    problems = [f"{message}; it is left out." for message in study.folder.damaged]
    problems += _ended_runs(study) + _unconverged_classifiers(study)
    if (more := len(problems) - _NAMED_PROBLEMS) > 1:
        problems[_NAMED_PROBLEMS:] = [f"{more} more runs have such problems."]
    return found + _few_sources(study) + problems


def _earlier_winners(study: Results) -> list[str]:
    """Say how a start from an earlier study's winners may favour a model."""
    if not (earlier := study.folder.definition.started_from):
        return []
    start = f"The searches started from the winners of the study {earlier}."
    if cold := [
        str(name) for name, s in study.folder.searches.items() if s.space and s.start is None
    ]:
        return [paragraph(start, f"It had none for {listing(cold)}, which began at the recipe.")]
    return [start]


def _unconverged_models(study: Results) -> list[str]:
    found = (curve for setting in study.all_settings for curve in unconverged(study, setting))
    names = {study.title(curve.model): None for curve in found}
    if not names:
        return []
    who = "any model" if len(names) == len(study.trained) > 1 else listing(names)
    return [f"Training had not converged for {who}, so longer training could change the results."]


def _few_sources(study: Results) -> list[str]:
    found = []
    for setting in study.all_settings:
        documents = study.scores(setting, MICRO).documents
        sources = documents["cluster"][documents["test"]].nunique() if len(documents) else 0
        if 0 < sources < FEW_SOURCES:
            where = f" of the {setting} setting" if study.dated else ""
            found.append(
                f"The test text{where} comes from only {counted(sources, 'independent source')}, "
                "which limits what can be detected."
            )
    return found


def _missing(study: Results) -> list[RunId]:
    """List the missing runs that could change a figure. An export is never tested."""
    return [run_id for run_id in study.folder.missing() if run_id.stage != EXPORT]


def _unfinished(study: Results) -> list[str]:
    if not (missing := _missing(study)):
        return []
    return [
        f"This study is unfinished: it lacks {counted(len(missing), 'run')}. Running "
        "`driftstudy tune` with its folder as --out completes it, and may change these figures."
    ]


def _ended_runs(study: Results) -> list[str]:
    """Name the runs that gave no result, though the tables would have shown one."""
    folder = study.folder
    ended = [
        f"{run.id} {run.record['state']} and is left out."
        for run in folder.current_runs
        if run.id.stage != "search" and not run.complete
    ]
    return ended + [
        f"No trial of {study.title(model)} completed in the {setting} setting, so it has no result."
        for setting in study.all_settings
        for model in folder.models
        if folder.trials(setting, model) and not folder.winner(setting, model)
    ]


def _unconverged_classifiers(study: Results) -> list[str]:
    return [
        f"The classifier of {run.id} stopped before it converged."
        for setting in study.all_settings
        for model in study.models
        for run in study.folder.results("classification", setting, model)
        if run.record.get("classifier", {}).get("converged") is False
    ]
