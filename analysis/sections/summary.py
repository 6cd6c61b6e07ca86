"""This section says what was studied, what won and by how much, and explains the names."""

from functools import partial

from analysis.results import Results
from analysis.sections.common.caveats import caveats
from analysis.sections.common.names import corpus_name, description, introduced
from analysis.sections.common.perplexity import best_model, reservation
from analysis.sections.common.wording import amount, counted
from analysis.sections.section import Findings, Section
from analysis.statistics.comparisons import BETTER
from analysis.statistics.metrics import MICRO
from study.folder import FLOORS

_TERMS = {
    "Perplexity": "How surprised a model is by text: the number of equally likely words that it "
    "is, in effect, choosing between. Percentages compare micro perplexity, which pools all words.",
    "Seed": "One training of a model, from its own random start.",
    "95% interval": "The true values that agree with the measurement, given its noise.",
    "Better, worse": "A difference that is significant at the 5% level after Holm's correction, "
    "which allows for making many comparisons.",
    "Could have been missed": "The size of a true difference that the study would detect four "
    "times in five. Smaller ones often go undetected.",
    "Known words": "The words in the vocabulary, which is taken from the training text. All others "
    "count as one unknown word.",
}
_PERIOD = "The stretch of time, such as a year, whose documents share a date; also called timestep."


def subject(study: Results) -> str:
    """Say what was studied, and how it was measured."""
    corpus, models = study.corpus, counted(len(study.trained), "language model")
    if not study.dated:
        text = f"{counted(corpus['documents'], 'line')} of {corpus_name(study)}"
    else:
        text = f"{counted(corpus['documents'], 'document')} of {corpus_name(study)}"
        text += f", {study.period(0)} to {study.period(-1)}"
    test = ""
    if "prediction" in study.settings:
        last = study.period(corpus["settings"]["prediction"]["train_timesteps"] - 1)
        test = f" Future text is later than the training text, which ends with {last}."
    return (
        f"This study {'compares' if study.trained[1:] else 'measures'} {models} on {text}.{test} "
        "Perplexity is a model's surprise at text that it has not seen; lower is better."
    )


def answer(study: Results) -> str:
    """Name the best trained model, and an updated one if it has the lowest perplexity of all."""
    scored = [setting for setting in study.settings if (setting, MICRO.name) in study.levels]
    setting = (scored or study.settings)[0]
    text = best_model(study, setting, partial(introduced, study))
    if levels := study.levels.get((setting, MICRO.name)):
        lowest = min(levels, key=lambda model: levels[model].mean)
        gap = study.compared(setting, MICRO).get((lowest, study.baseline))
        if lowest in study.updated and gap and gap.outcome == BETTER:
            text += (
                f" Lowest of all is {introduced(study, lowest)}: against "
                f"{study.title(study.baseline)} it is {amount(gap)}"
                f"{reservation(study, setting, gap)}."
            )
    return text


def _glossary(study: Results) -> Findings:
    for model in study.models:
        if model not in FLOORS and (text := description(study, model)):
            yield study.title(model), [f"{text[0].upper()}{text[1:].removesuffix('.')}."]
    yield from ((term, [meaning]) for term, meaning in _TERMS.items())
    yield "Period", [_PERIOD] * study.dated


SECTION = Section(
    "summary", "Summary", subject=subject, answer=answer, warnings=caveats, findings=_glossary
)
