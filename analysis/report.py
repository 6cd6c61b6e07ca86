"""`python -m analysis.report` makes tables, figures and a web page from study folders."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from corpora.commands import standalone
from corpora.errors import InputError


def report(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Studies. Default: every study under studies/."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Default: report/ in the study; studies/report for several."
        ),
    ] = None,
    baseline: Annotated[
        str, typer.Option(metavar="MODEL", help="The model that the others are compared with.")
    ] = "lstm",
    full: Annotated[
        bool, typer.Option("--full", help="Print every finding and table, not only the answers.")
    ] = False,
) -> None:
    """Write the tables, figures and web page of finished or partial studies."""
    # These take seconds to import, which --help should not wait for.
    from rich.console import Console

    from analysis.rendering.escaping import printable
    from analysis.rendering.output import report_files, write_report
    from analysis.rendering.terminal import print_answers, print_everything
    from analysis.results.discovery import STUDIES, analyse, open_studies
    from analysis.sections import fill_sections

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        opened, passed_over = open_studies(folders or [])
        studies = analyse(opened, baseline)
        out = out or (STUDIES if opened[1:] else opened[0].path) / "report"
        sections = fill_sections(studies)
        write_report(out, report_files(studies, sections))
    except OSError as error:
        raise InputError(str(error)) from None
    console = Console(width=None if sys.stdout.isatty() else 100)
    (print_everything if full else print_answers)(console, sections)
    for problem in passed_over:
        typer.echo(f"Left out of the report: {printable(problem)}", err=True)
    if not full:
        typer.echo("\nThe page has every finding, caveat and table; --full prints them here.")
    typer.echo(f"Report: {printable(str(out / 'index.html'))}")


app = standalone(report)

if __name__ == "__main__":
    app()
