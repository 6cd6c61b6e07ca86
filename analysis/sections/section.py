"""This module defines a section of the report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from analysis.rendering.drawing import Plot, Styles, styled
from analysis.rendering.table import Table
from analysis.results import Results
from analysis.sections.common.caveats import standing
from analysis.sections.common.wording import paragraph
from analysis.statistics.comparisons import BETTER, Comparison

Findings = Iterable[tuple[str, Sequence[str]]]  # each a heading and its sentences
Tables = Iterable[Table | None]


@dataclass(frozen=True)
class Answer:
    """An answer is a headline sentence with the figures behind it: a record of `answers.json`."""

    question: str  # future, within, updating, classification, stale or advice
    model: str
    shown: bool  # whether the sentence makes the claim, such as that the model is better
    estimate: float  # in the sentence's unit: percent of perplexity, or points of a score
    ci_low: float
    ci_high: float
    sentence: str

    @classmethod
    def of(cls, question: str, comparison: Comparison, sentence: str) -> Self:
        """Answer whether a model is better than what it is compared with."""
        shown = comparison.outcome == BETTER
        return cls(question, comparison.model, shown, *comparison.percents, sentence)


Headline = str | Sequence[Answer | str]  # plain text where there is nothing to claim


def paragraphs_of(headline: Headline) -> list[str]:
    """Give a headline's text, with a paragraph for each answer."""
    parts = [headline] if isinstance(headline, str) else headline
    return [part if isinstance(part, str) else part.sentence for part in parts if part]


def text_of(headline: Headline) -> str:
    return paragraph(*paragraphs_of(headline))


@dataclass(frozen=True)
class Section:
    """A section says which studies it applies to, and makes its sentences, tables and figures.

    Sentences are about one study. Tables and figures get all, to set them side by side.
    Whatever comes out empty is left out, and so is a section with nothing to show.
    """

    name: str  # its anchor on the page
    title: str  # the reader's question
    introduction: str = ""  # to its tables and figures
    applies: Callable[[Results], bool] = lambda study: True
    subject: Callable[[Results], str] = lambda study: ""  # what a reader needs before the answer
    answer: Callable[[Results], Headline] = lambda study: ""  # to the title
    warnings: Callable[[Results], Iterable[str]] = lambda study: ()
    findings: Callable[[Results], Findings] = lambda study: ()
    tables: Callable[[list[Results]], Tables] = lambda studies: ()
    figures: Callable[[list[Results], Styles], Iterable[Plot | None]] = lambda studies, styles: ()
    long_tables: Callable[[Results], Mapping[str, pd.DataFrame]] = lambda study: {}  # by CSV file
    in_brief: bool = False  # the terminal gives its answer even without --full


def each(*makers: Callable[..., Any]) -> Callable[..., list[Any]]:
    """Turn makers of one study's table or figure into a section's `tables` or `figures`."""
    return lambda studies, *rest: [make(study, *rest) for study in studies for make in makers]


class Prose:
    """This holds what one section says about one study."""

    def __init__(self, section: Section, study: Results) -> None:
        self.study, self.subject = study, section.subject(study)
        headline = section.answer(study)
        self.answer, self.paragraphs = text_of(headline), paragraphs_of(headline)
        self.records = [part for part in headline if isinstance(part, Answer)]
        self.warnings = list(section.warnings(study))
        texts = ((heading, paragraph(*sentences)) for heading, sentences in section.findings(study))
        self.findings = [(heading, text) for heading, text in texts if text]


class FilledSection:
    """This holds what one section shows for the studies of a report."""

    def __init__(self, section: Section, studies: list[Results]) -> None:
        self.section, self._styles = section, Styles(studies)
        self.studies = list(filter(section.applies, studies))
        said = (Prose(section, study) for study in self.studies)
        self.prose = [prose for prose in said if prose.answer or prose.warnings or prose.findings]
        tables = (table for table in section.tables(self.studies) if table and table.rows)
        self.tables = [replace(table, caveat=self._caveat(table, studies)) for table in tables]

    def _caveat(self, table: Table, studies: list[Results]) -> str:
        """Say what a table's reader must know of its studies, even without the rest of the page."""
        if len(studies) == 1:
            return standing(studies[0])
        owners = [study for study in self.studies if table.name.endswith(study.suffix)]
        shown = [max(owners, key=lambda study: len(study.suffix))] if owners else self.studies
        return paragraph(*(f"{s.label}: {standing(s)}" for s in shown if standing(s)))

    @cached_property
    def plots(self) -> list[Plot]:
        """Draw the figures when first needed, as they take most of a report's time."""
        with styled():
            return list(filter(None, self.section.figures(self.studies, self._styles)))
