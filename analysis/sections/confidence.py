"""This section asks whether the main difference could be chance, or an artefact of the dates."""

from analysis.results import Results
from analysis.sections.common.leaks import caution, sides_of
from analysis.sections.common.perplexity import winners
from analysis.sections.common.wording import (
    counted,
    leader,
    listing,
    paragraph,
    power_statement,
    verdict,
)
from analysis.sections.section import Findings, Section
from analysis.statistics.comparisons import BASELINE, BETTER, UNTESTED, show_p
from study.metrics import MICRO


def _answer(study: Results) -> str:
    setting = study.main_setting
    best = winners(study, setting)[:1] or study.against_baseline(setting, MICRO)
    return paragraph(_chance(study, setting), caution(study, setting, sides_of(best)))


def _chance(study: Results, setting: str) -> str:
    if found := winners(study, setting):
        best, title = found[0], study.title(found[0].model)
        p = f"p = {show_p(best.p_holm)}".replace("= <", "< ")
        return paragraph(
            f"{title}'s gain is unlikely to be the luck of {listing(study.noise(of_gaps=True))} "
            f"({p}, corrected for {counted(best.tests, 'comparison')}).",
            "It also holds on known words alone." if study.has_unknown_words(setting) else "",
        )
    if not (comparisons := study.against_baseline(setting, MICRO)):
        return ""
    baseline, best = study.title(study.baseline), leader(comparisons)
    if best.outcome == UNTESTED:
        return f"This cannot be tested: {best.gap.untestable}."
    if best.withheld:
        return f"The gap between {study.title(best.model)} and {baseline} is {verdict(best)}."
    if best.significant:
        return f"Even the best rival is worse than {baseline}, by more than chance explains."
    return (
        f"The gap between {study.title(best.model)} and {baseline} may be chance; "
        f"{power_statement([best])}."
    )


def _placebo(study: Results) -> list[str]:
    comparisons = [c for s in study.settings for c in study.against_baseline(s, MICRO)]
    tested = any(c.outcome != UNTESTED for c in comparisons)
    if not study.corpus["shuffle_dates"] or study.baseline != BASELINE or not tested:
        return []
    # Another kind of network may beat the LSTM without time, so it is judged by its counterpart.
    found = (
        c for s in study.settings for c in winners(study, s) if c.model not in study.networks[s]
    )
    if names := {study.title(c.model): None for c in found}:
        return [
            f"{listing(names)} beat LSTM although dates were shuffled. That gain cannot come "
            "from time, so do not credit time with a gain of that size on real dates."
        ]
    kind = "recurrent model" if any(study.networks.values()) else "model"
    return [f"No {kind} of time beats LSTM on shuffled dates, as it should be."]


def _placebo_of_networks(study: Results) -> list[str]:
    gains = {
        f"{study.title(model)} beat {study.title(other)}": None
        for setting in study.settings
        for model, other in study.counterparts[setting].items()
        if (gap := study.compared(setting, MICRO).get((model, other))) and gap.outcome == BETTER
    }
    if not study.corpus["shuffle_dates"] or not gains:
        return []
    return [f"{listing(gains)} although dates were shuffled, so that gain is not from time."]


def _findings(study: Results) -> Findings:
    yield "Placebo", _placebo(study) + _placebo_of_networks(study)
    if _answer(study):
        noise = listing(study.noise(of_gaps=True))
        scope = "They speak of text like that tested, not of other corpora or larger networks."
        yield "What is covered", [f"Intervals and tests cover the noise of {noise}.", scope]


SECTION = Section(
    "confidence",
    "Is the difference real?",
    applies=lambda study: bool(study.settings),
    answer=_answer,
    findings=_findings,
    in_brief=True,
)
