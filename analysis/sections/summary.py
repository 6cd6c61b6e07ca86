"""This section gives a study's answer, and what a reader must know before trusting it."""

from collections import Counter

from analysis.results import Results
from analysis.sections.common.wording import SUBWORDS, listing, on_known_words
from analysis.sections.section import Section
from analysis.statistics.comparisons import BASELINE, BETTER, UNTESTED, Comparison
from analysis.statistics.metrics import MACRO, MICRO

FEW_CLUSTERS = 30
_NAMED_PROBLEMS = 10
_BUDGETS = {
    "smoke": "This is a smoke test: its tiny models only show that everything runs.",
    "quick": "This is a preview: the quick budget trains small networks briefly on a subsample. "
    "Confirm its findings at the standard or paper budget.",
}


def answer(study: Results) -> str:
    """Sum up the trained models in one sentence, from future text if the study has any."""
    for setting in study.settings:
        if not (comparisons := _perplexities(study, setting)):
            continue
        text = "future text" if setting == "prediction" else "held-out text"
        baseline = study.title(study.baseline)
        if winners := [c for c in comparisons if c.outcome == BETTER]:
            best = winners[0]
            known = on_known_words(study, setting, best)
            confirmed = known and known.outcome == BETTER
            return (
                f"{study.title(best.model)} predicts {text} better than {baseline}, with "
                f"{best.size(-best.gap.value)} lower perplexity"
                f"{', but only if all periods weigh the same' if best.metric is MACRO else ''}"
                f"{'' if confirmed else ', though known words alone do not confirm it'}."
            )
        if any(c.outcome != UNTESTED for c in comparisons):
            return f"No model trained on the same text was shown to beat {baseline} on {text}."
    return "No comparison of perplexities can be tested yet."


def _perplexities(study: Results, setting: str) -> list[Comparison]:
    return study.against_baseline(setting, MICRO) + study.against_baseline(setting, MACRO)


def _placebo(study: Results) -> list[str]:
    comparisons = [c for setting in study.settings for c in _perplexities(study, setting)]
    tested = [c for c in comparisons if c.outcome != UNTESTED]
    if not study.corpus["shuffle_dates"] or study.baseline != BASELINE or not tested:
        return []
    if winners := {study.title(c.model): None for c in tested if c.outcome == BETTER}:
        return [
            f"{listing(winners)} beat LSTM although dates were shuffled. That gain cannot come "
            "from time, so do not credit time with a gain of that size on real dates."
        ]
    return ["No model of time beats LSTM on shuffled dates, as it should be."]


def caveats(study: Results) -> list[str]:
    """List what a reader must know before trusting the study's figures."""
    corpus, config, rewind = study.corpus, study.config, study.corpus.get("rewind")
    notes = {
        _BUDGETS.get(config["budget"], ""): config["budget"] in _BUDGETS,
        "This is a placebo with shuffled dates: time should not help.": corpus["shuffle_dates"],
        "This is a control with timesteps of equal size.": corpus["equal_timesteps"],
        f"This is a development study: its cut lies {rewind} timesteps earlier than usual, and it "
        "is tested on the usual training and validation text.": rewind,
        SUBWORDS: "subwords" in corpus,
        "There was no search, so a model may lose only by being untuned.": not config["trials"],
        "With one seed, seed noise is unknown and there are no verdicts.": config["seeds"] == 1,
        "Two seeds say little about seed noise, so intervals are very wide.": config["seeds"] == 2,
        f"The baseline {study.title(study.baseline)} is not in this study: choose another with "
        "--baseline.": study.baseline not in study.models,
    }
    found = [note for note, holds in notes.items() if holds]
    for setting in study.settings:
        documents = study.scores(setting, MICRO).documents
        n = documents["cluster"][documents["test"]].nunique() if len(documents) else 0
        if 0 < n < FEW_CLUSTERS:
            found.append(
                f"The {setting} test text comes from only {n} independent source{'s' * (n != 1)}, "
                "which limits what can be detected."
            )
    problems = [f"{message}; it is left out." for message in study.folder.damaged]
    problems += _ended_runs(study) + _unconverged_classifiers(study)
    if (more := len(problems) - _NAMED_PROBLEMS) > 0:
        problems[_NAMED_PROBLEMS:] = [f"{more} more runs have such problems."]
    return found + _unfinished(study) + problems


def _unfinished(study: Results) -> list[str]:
    if not (missing := study.folder.missing()):
        return []
    parts = []
    for stage in dict.fromkeys(run.stage for run in missing):
        counts = Counter(study.title(run.model) for run in missing if run.stage == stage)
        parts.append(f"{stage} ({', '.join(f'{title} {n}' for title, n in counts.items())})")
    return [
        f"This study is unfinished. Missing runs: {'; '.join(parts)}. Running its study.tune "
        "command again completes it, and may change these figures."
    ]


def _ended_runs(study: Results) -> list[str]:
    """Name the runs that gave no result, though the tables would have shown one."""
    folder = study.folder
    ended = [
        f"{run_id} {run.record['state']} and is left out, which may flatter its model."
        for run_id in folder.plan(provisional=True)
        if run_id.stage != "search" and (run := folder.finished.get(run_id)) and not run.complete
    ]
    return ended + [
        f"No trial of {study.title(model)} completed in the {setting} setting, so it has no result."
        for setting in study.settings
        for model in study.trained
        if folder.trials(setting, model) and not folder.winner(setting, model)
    ]


def _unconverged_classifiers(study: Results) -> list[str]:
    return [
        f"The classifier of {run.id} stopped before it converged."
        for setting in study.settings
        for model in study.models
        for run in study.folder.results("classification", setting, model)
        if run.record.get("classifier", {}).get("converged") is False
    ]


SECTION = Section(
    "findings",
    "Findings",
    "Percentages are changes in micro perplexity, where lower is better. Intervals cover seeds and "
    "test documents. They leave out the luck of the search, and speak of the periods tested.",
    answer=answer,
    warnings=caveats,
    findings=lambda study: [("Placebo", _placebo(study))],
)
