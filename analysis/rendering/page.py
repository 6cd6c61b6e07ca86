"""This module writes the report as one self-contained web page."""

import base64
from typing import Any

import jinja2
from markupsafe import Markup

from analysis.rendering.escaping import printable
from analysis.results import Results
from analysis.sections.common.wording import listing
from analysis.sections.section import FilledSection


def _as_text(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _question(studies: list[Results]) -> str:
    if dated := [study.heading for study in studies if study.dated]:
        return f"Does modelling time help on {listing(dated)}?"
    return f"Which model predicts {listing(study.heading for study in studies)} best?"


def render(studies: list[Results], sections: list[FilledSection]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("analysis.rendering"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("report.html").render(
        question=_question(studies),
        studies=studies,
        sections=[filled for filled in sections if filled.prose or filled.tables or filled.plots],
    )
