"""`python -m analysis.report` makes tables, figures and a web page from study folders."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from analysis.rendering.escaping import printable
from analysis.rendering.output import report_files, write_report
from analysis.results.discovery import STUDIES, analyse, open_studies
from analysis.sections import fill_sections
from analysis.sections.section import FilledSection
from analysis.statistics.comparisons import BASELINE
from study.folder import FolderError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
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
    ] = BASELINE,
) -> None:
    """Write the tables, figures and web page of finished or partial studies."""
    try:
        opened, passed_over = open_studies(folders or [])
        studies = analyse(opened, baseline)
        out = out or (STUDIES if opened[1:] else opened[0].path) / "report"
        sections = fill_sections(studies)
        write_report(out, report_files(studies, sections))
    except (FolderError, OSError) as error:
        typer.echo(f"Error: {printable(str(error))}", err=True)
        raise typer.Exit(2) from None
    _show(sections)
    for problem in passed_over:
        typer.echo(f"Left out of the report: {printable(problem)}", err=True)
    typer.echo(f"Report: {printable(str(out / 'index.html'))}")


def _show(sections: list[FilledSection]) -> None:
    console = Console(width=None if sys.stdout.isatty() else 120)
    for filled in sections:
        for prose in filled.prose:
            heading = f"\n{filled.section.title}: {printable(prose.study.heading)}"
            console.print(Text(heading, "bold"))
            for text in filter(
                None, [prose.answer, *prose.warnings, *map(": ".join, prose.findings)]
            ):
                console.print(Text(printable(text), "yellow" if text in prose.warnings else ""))
        for table in filled.tables:
            if not table.folded:
                console.print(table.terminal())


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app()
