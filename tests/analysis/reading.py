"""What a report says and tabulates."""

import json

from typer.testing import CliRunner

from analysis.report import app
from analysis.sections import SECTIONS, fill_sections
from analysis.sections.section import Prose


def report(study, out=None):
    """Runs the command, and gives the report's folder."""
    result = CliRunner().invoke(app, [str(study), *(["--out", str(out)] if out else [])])
    assert result.exit_code == 0, result.output
    return out or study / "report"


def answers(out):
    """The records of a report's answers.json, by question."""
    records = json.loads((out / "answers.json").read_text())
    return {record["question"]: record for record in records}


def prose(study):
    return {section.name: Prose(section, study) for section in SECTIONS if section.applies(study)}


def findings(study, name):
    (section,) = (section for section in SECTIONS if section.name == name)
    return dict(Prose(section, study).findings)


def said(study):
    return " ".join(
        sentence
        for name, text in prose(study).items()
        if name != "methods"
        for sentence in (text.answer, *text.warnings, *(found for _, found in text.findings))
    )


def tables(*studies):
    return {table.name: table for filled in fill_sections(list(studies)) for table in filled.tables}
