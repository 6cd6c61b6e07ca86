"""This module defines a section of the report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from analysis.rendering.drawing import Plot, Styles, styled
from analysis.rendering.table import Table
from analysis.results import Results

Findings = Iterable[tuple[str, Sequence[str]]]  # each a heading and its sentences
Tables = Iterable[Table | None]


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
    answer: Callable[[Results], str] = lambda study: ""  # to the title, in a sentence or two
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
        self.study, self.subject, self.answer = study, section.subject(study), section.answer(study)
        self.warnings = list(section.warnings(study))
        self.findings = [(head, " ".join(text)) for head, text in section.findings(study) if text]


class FilledSection:
    """This holds what one section shows for the studies of a report."""

    def __init__(self, section: Section, studies: list[Results]) -> None:
        self.section, self._styles = section, Styles(studies)
        self.studies = list(filter(section.applies, studies))
        said = (Prose(section, study) for study in self.studies)
        self.prose = [prose for prose in said if prose.answer or prose.warnings or prose.findings]
        self.tables = [table for table in section.tables(self.studies) if table and table.rows]

    @cached_property
    def plots(self) -> list[Plot]:
        """Draw the figures when first needed, as they take most of a report's time."""
        with styled():
            return list(filter(None, self.section.figures(self.studies, self._styles)))
