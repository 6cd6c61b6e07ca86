"""This module measures the update policies on test text, and compares them as models are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from analysis.results.scores import Scores
from analysis.results.study import Results, level_of
from analysis.statistics.comparisons import BASELINE, Comparison, corrected
from analysis.statistics.sampling import Measurement
from study.metrics import MICRO, Metric
from study.view import (
    NEVER,
    REFIT,
    RETRAIN,
    STALENESS,
    Course,
    advised_course,
    best_course,
    courses_of,
    interval_table,
)

Key = TypeVar("Key")


def _compared(
    metric: Metric,
    measured: Mapping[Key, Measurement],
    pairs: Sequence[tuple[Key, Key]],
    model_of: Callable[[Key], str],
) -> dict[tuple[Key, Key], Comparison]:
    """Compare these pairs, with one correction for all. A model's own runs are paired by seed."""
    pairs = [(a, b) for a, b in dict.fromkeys(pairs) if a != b]
    found = [
        Comparison.between(metric, (model_of(a), model_of(b)), measured[a], measured[b])
        for a, b in pairs
    ]
    return dict(zip(pairs, corrected(found), strict=True))


class Policies:
    """This holds every course of a study. `best` and `advised` are chosen on validation text."""

    def __init__(self, study: Results, courses: list[Course]) -> None:
        self.courses = courses
        self.best, self.advised = best_course(courses), advised_course(courses)
        self._by_name = {(c.model, c.policy, c.every): c for c in courses}
        final = study.folder.results("finals", STALENESS, courses[0].model)[0].table("scores")
        scores = Scores(final.assign(test=final["split"] == "test"))
        for number, course in enumerate(courses):
            scores.seeds[str(number)] = course.seeds
            scores.values[str(number)] = {"loss": course.losses}
        measured = {}
        for course, perplexity in zip(courses, scores.measure(MICRO).values(), strict=True):
            luck = study.luck[STALENESS].get(course.model, 0) * float(perplexity.values.mean())
            measured[course] = replace(perplexity, luck=luck)
        self.levels = {course: level_of(one, MICRO) for course, one in measured.items()}
        pairs = [(course, self.never(course)) for course in courses]
        pairs += [(self.advised, self.best), *self.rivals()]
        self.comparisons = _compared(MICRO, measured, pairs, lambda course: course.model)

    def never(self, course: Course) -> Course:
        """Give the same model, left as it was."""
        return self._by_name[course.model, NEVER, 0]

    def rivals(self) -> list[tuple[Course, Course]]:
        """Pair keep-current with the fine-tuned LSTM and with retraining, at one interval."""
        every = min((course.every for course in self.courses if course.every), default=0)
        return [
            (course, self._by_name[rival])
            for course in self.courses
            if (course.policy, course.every) == ("keep-current", every)
            for rival in ((BASELINE, "fine-tune", every), (course.model, RETRAIN, every))
            if rival in self._by_name
        ]


def policies_of(study: Results) -> Policies | None:
    """Measure a study's courses, unless no model has been updated yet."""
    courses = [course for model in study.trained for course in courses_of(study.folder, model)]
    return Policies(study, courses) if any(course.every for course in courses) else None


class Refits:
    """This holds each model's classifier by (model, interval), where an interval of 0 keeps it."""

    def __init__(self, study: Results) -> None:
        metric, folder = study.main_score, study.folder
        measured: dict[tuple[str, int], Measurement] = {}
        for model in study.trained:
            runs = [r for r in folder.results("policies", STALENESS, model) if r.id.part == REFIT]
            scores = Scores()
            for every in (0, *folder.definition.staleness_schedule.intervals) if runs else ():
                scores.add(runs, "predictions", study.corpus, str(every), interval_table(every))
            measured |= {(model, int(key)): one for key, one in scores.measure(metric).items()}
        self.levels = {key: level_of(one, metric) for key, one in measured.items()}
        pairs = [((model, every), (model, 0)) for model, every in measured]
        self.comparisons = _compared(metric, measured, pairs, lambda key: key[0])
