"""What a report says and tabulates."""

from typer.testing import CliRunner

from analysis.report import app
from analysis.sections import fill_sections


def report(study, out=None):
    """Runs the command, and gives the report's folder."""
    result = CliRunner().invoke(app, [str(study), *(["--out", str(out)] if out else [])])
    assert result.exit_code == 0, result.output
    return out or study / "report"


def prose(study):
    return {filled.section.name: text for filled in fill_sections([study]) for text in filled.prose}


def findings(study, section):
    return dict(prose(study)[section].findings)


def said(study):
    return " ".join(
        sentence
        for name, text in prose(study).items()
        if name != "methods"
        for sentence in (text.answer, *text.warnings, *(found for _, found in text.findings))
    )


def tables(*studies):
    return {table.name: table for filled in fill_sections(list(studies)) for table in filled.tables}
