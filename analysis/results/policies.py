"""This module measures the update policies on test text, and compares them as models are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TypeVar

from analysis.results.recency import as_one_period
from analysis.results.scores import Scores
from analysis.results.study import Results, level_of
from analysis.statistics.comparisons import BASELINE, Comparison, corrected
from analysis.statistics.inference import level
from analysis.statistics.sampling import Measurement
from study.metrics import MICRO, Floats, Metric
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
    tested_part,
)

Key = TypeVar("Key")

_GUESSING = "it was not shown to beat a guess that ignores the text"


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
        # Beside networks, counting is a floor and no candidate.
        candidates = [course for course in courses if course.model in study.trained] or courses
        self.best, self.advised = best_course(candidates), advised_course(candidates)
        self._by_name = {(c.model, c.policy, c.every): c for c in courses}
        final = study.folder.results("finals", STALENESS, courses[0].model)[0].table("scores")
        test = final[final["split"] == "test"].reset_index(drop=True)
        scores = Scores(test.assign(test=True))
        for number, course in enumerate(courses):
            scores.seeds[str(number)] = tuple(seed for seed in course.seeds if seed is not None)
            scores.values[str(number)] = {"loss": course.losses}
        measured, pooled = (self._measured(study, one) for one in (scores, as_one_period(scores)))
        self.levels = {course: level_of(one, MICRO) for course, one in measured.items()}
        advice, model_of = (self.advised, self.never(self.advised)), attrgetter("model")
        self.comparisons = {
            **_compared(MICRO, measured, [(self.advised, self.best), *self.rivals()], model_of),
            **_compared(MICRO, pooled, [(one, self.never(one)) for one in courses], model_of),
            # The advice was fixed before the test, so its own comparison needs no correction.
            **_compared(MICRO, pooled, [advice], model_of),
        }
        self.gain = self.comparisons.get(advice)

    def _measured(self, study: Results, scores: Scores) -> dict[Course, Measurement]:
        luck = study.luck[STALENESS]
        return {
            course: replace(one, luck=luck.get(course.model, 0) * float(one.values.mean()))
            for course, one in zip(self.courses, scores.measure(MICRO).values(), strict=True)
        }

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
    """Measure the courses that have followed the test periods, unless none has an update."""
    models = (*study.trained, *study.counting)
    courses = [course for model in models for course in courses_of(study.folder, model)]
    started = {course.model for course in courses if course.seeds and course.policy == NEVER}
    courses = [course for course in courses if course.seeds and course.model in started]
    updated = {course.model for course in courses if course.every}
    return None if updated.isdisjoint(study.trained or study.counting) else Policies(study, courses)


class Refits:
    """This holds each model's classifier by (model, interval), where an interval of 0 keeps it."""

    def __init__(self, study: Results) -> None:
        metric, folder = study.main_score, study.folder
        measured: dict[tuple[str, int], Measurement] = {}
        guessing = set()
        for model in study.trained:
            runs = folder.results("policies", STALENESS, model)
            if not (runs := [run for run in runs if run.id.part == tested_part(REFIT)]):
                continue
            scores = Scores()
            for every in (0, *folder.definition.staleness_schedule.intervals):
                scores.add(runs, "predictions", study.corpus, str(every), interval_table(every))
            if not _beats_a_guess(scores, metric, study.corpus["multi_label"]):
                guessing.add(model)
            found = as_one_period(scores).measure(metric)
            measured |= {(model, int(key)): one for key, one in found.items()}
        self.levels = {key: level_of(one, metric) for key, one in measured.items()}
        pairs = [((model, every), (model, 0)) for model, every in measured]
        self.comparisons = _compared(metric, measured, pairs, lambda key: key[0])
        for pair, gap in self.comparisons.items():
            if gap.model in guessing:
                self.comparisons[pair] = gap.withhold(_GUESSING)


def _beats_a_guess(scores: Scores, metric: Metric, multi_label: bool) -> bool:
    """Say whether the classifier that is refitted most often has any skill to keep current."""
    guessed = scores.guessed(metric, scores.documents["test"], multi_label)
    often = min((key for key in scores.values if int(key)), key=int)
    leads: dict[str, Floats] = {
        metric.source.value: scores.values[often][metric.source.value] - guessed
    }
    lead = level(replace(scores, values={often: leads}).measure(metric)[often])
    return lead.value > lead.margin
