"""A check reads a study and new text, and says in a few sentences whether it has fallen behind."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from corpora.errors import InputError
from corpora.new_text import read_new_text
from corpora.options import CorpusOptions
from corpora.printing import listed
from study.console.terminal import count
from study.define.own_code import code_change
from study.monitor import Verdict
from study.monitor.accuracy import Accuracy, MainClassifier, Score, check_accuracy
from study.monitor.language import (
    FEWEST_CLUSTERS,
    FEWEST_WORDS,
    KnownText,
    Language,
    check_language,
)
from study.plan.study import Study
from study.store.files import FolderError
from study.store.folder import data_names
from study.store.ids import STALENESS

SETTINGS = (STALENESS, "modeling", "prediction")  # those that keep the most words come first
WITHIN = (5, 2)  # points, for which the number of labels is given
SHOWN = 10  # words or labels in a sentence
_HEADLINES = {
    Verdict.BEHIND: "The models have fallen behind.",
    Verdict.CURRENT: "The models show no sign of falling behind.",
    Verdict.UNKNOWN: "We cannot tell whether the models have fallen behind.",
}


@dataclass(frozen=True)
class Findings:
    latest_period: str
    texts: int  # that were checked
    dropped: dict[str, int]  # by reason
    language: Language | None  # None if no text is new
    classifier: MainClassifier | None
    accuracy: Accuracy | None
    notes: list[str]

    @property
    def verdict(self) -> Verdict:
        if self.accuracy and self.accuracy.verdict is Verdict.BEHIND:
            return Verdict.BEHIND
        return self.language.verdict if self.language else Verdict.UNKNOWN

    def sentences(self) -> list[str]:
        """Give the verdict, and then a short paragraph for each finding."""
        lines = [_HEADLINES[self.verdict], self._amount()]
        if self.language:
            lines += _language(self.language, self.latest_period)
        if self.classifier and self.accuracy:
            lines += _accuracy(self.classifier, self.accuracy)
        if self.classifier and not (self.accuracy and self.accuracy.verdict is not Verdict.UNKNOWN):
            lines.append(_labels_needed(self.classifier, self.accuracy))
        return lines

    def to_plain(self) -> dict[str, Any]:
        """Give what `--json` prints."""
        main, classifier = self.classifier, None
        if main:
            needed = [{"points": points, "labels": main.labels_for(points)} for points in WITHIN]
            classifier = {"name": main.name, "metric": main.metric, "labels_needed": needed}
        found = asdict(self) | {"classifier": classifier}
        return {"verdict": self.verdict, "sentences": self.sentences()} | found

    def _amount(self) -> str:
        dropped = ", ".join(f"{reason} ({number:,})" for reason, number in self.dropped.items())
        texts = count(self.texts, "text")
        amount = f"We held {texts} against the study's latest period, {self.latest_period}."
        if not self.texts:
            amount = "None of the texts is new to the study."
        return f"{amount} Left out: {dropped}." if dropped else amount


def check_text(
    study: Study, options: CorpusOptions, tolerance: float, score_tolerance: float
) -> Findings:
    """Check the text that the options name. The tolerances are in percent and in points."""
    settings = _settings_with_text(study)
    known = KnownText.read(study, settings[0])
    new = read_new_text(_as_in_study(options, study), study.corpus)
    new = known.without_copies(new)
    notes, main = list(new.notes), MainClassifier.find(study, settings)
    if known.lacks_latest_words:
        notes.append(
            "This study's vocabulary ends with its training periods, so new words go unseen. "
            "A study with --settings staleness keeps every word."
        )
    accuracy = None
    if len(new.labels.rows.values) and main:
        accuracy = check_accuracy(study, main, new, score_tolerance)
        if change := code_change(study.definition, main.name):
            notes.append(f"The classifier was fitted as it is now: {change}.")
    elif len(new.labels.rows.values):
        notes.append("The labels were not used, because the study has no tfidf or own classifier.")
    language = check_language(known, new, tolerance) if len(new) else None
    latest = study.corpus["timeline"][known.timesteps.max()]["label"]
    return Findings(latest, len(new), new.dropped, language, main, accuracy, notes)


def _settings_with_text(study: Study) -> list[str]:
    dated = [setting for setting in SETTINGS if setting in study.config.settings]
    if not dated:
        raise InputError(f"{study.path} is a study of running text, which has no latest period.")
    if stored := [s for s in dated if all((study.path / n).is_file() for n in data_names(s))]:
        return stored
    raise FolderError(
        f"A check needs the study's text, which {study.path / 'data'} lacks. Copy that folder "
        f"from the original study, or restore it with `driftstudy tune --out {study.path}`."
    )


def _as_in_study(options: CorpusOptions, study: Study) -> CorpusOptions:
    """Go on with the study's choices, where the options make none."""
    stored = study.config.corpus
    return replace(
        options,
        label_column=options.label_column or (None if study.labelled else "none"),
        cluster_column=options.cluster_column or ("none" if stored.declines_clusters else None),
        label_separator=stored.label_separator,
        pretokenised=stored.pretokenised,
    )


def _language(found: Language, period: str) -> list[str]:
    interval = f"95% interval: {found.ci_low:+z.1f}% to {found.ci_high:+z.1f}%"
    measure = (
        f"Against fresh text of {period}, words that have surged change the perplexity by "
        f"{found.estimate:+z.1f}% ({interval}). The tolerance is {found.tolerance:g}%."
    )
    if found.verdict is Verdict.BEHIND:
        counts = [
            f"{cause.word} ({cause.count:,} against "
            f"{'few' if cause.latest_count is None else f'{cause.latest_count:,}'})"
            for cause in found.causes[:SHOWN]
        ]
        causes = (
            f"These words are the main cause, counted in the {found.words:,} new words and in the "
            f"{found.latest_words:,} of {period}: {', '.join(counts)}."
        )
        return [measure, causes if counts else "No single word stands out as the cause."]
    if found.is_too_little:
        return [
            f"The text is too little to rule a change out: it has {count(found.words, 'word')} in "
            f"{count(found.clusters, 'separate text or thread')}, and a check needs "
            f"{FEWEST_WORDS:,} in {FEWEST_CLUSTERS}."
        ]
    if found.verdict is Verdict.UNKNOWN:
        measure += " More text, or a column that names its threads, would help to tell."
    return [measure]


def _accuracy(main: MainClassifier, found: Accuracy) -> list[str]:
    def shown(score: Score) -> str:
        return f"{score.estimate:.1f}% ({score.ci_low:.1f} to {score.ci_high:.1f})"

    change = found.change
    judgement = {
        Verdict.BEHIND: "That is a real fall, beyond",
        Verdict.CURRENT: "Any fall is within",
        Verdict.UNKNOWN: "These labels do not settle whether it fell by more than",
    }[found.verdict]
    lines = [
        f"{main.title} was fitted on {found.fitted:,} earlier texts. "
        f"Its {main.metric} is {shown(found.new)} on "
        f"{count(found.labelled, 'labelled text')}, and was {shown(found.latest)} on "
        f"{' to '.join(found.latest_periods)}. The change is {change.estimate:+z.1f} points "
        f"(95% interval: {change.ci_low:+z.1f} to {change.ci_high:+z.1f}). "
        f"{judgement} the tolerance of {found.tolerance:g} points."
    ]
    if found.new_labels:
        names = [f"{name:.60} ({number:,})" for name, number in found.new_labels.items()]
        lines.append(f"These labels are new to the study: {listed(names, SHOWN)}.")
    return lines


def _labels_needed(main: MainClassifier, found: Accuracy | None) -> str:
    rough, fine = WITHIN
    opening = "" if found else "Without labels, this speaks of the text alone. "
    return (
        f"{opening}About {main.labels_for(rough):,} labels on texts chosen at random would give "
        f"the {main.metric} of {main.title} within {rough} points, and "
        f"{main.labels_for(fine):,} within {fine}."
    )
