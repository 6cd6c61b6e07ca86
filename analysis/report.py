"""`python -m analysis.report`: tables, figures and a web page from study folders."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from analysis.rendering.escaping import printable
from analysis.rendering.output import report_files, write_report
from analysis.results.discovery import STUDIES, labels, open_studies
from analysis.results.study import BASELINE, Results, find_baseline
from analysis.sections.caveats import SEARCH_LUCK, caveats
from analysis.sections.contents import Section, sections
from analysis.sections.findings import answer, findings
from study.folder import FolderError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_IN_TERMINAL = ("table", "configurations")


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
        model = find_baseline(baseline, opened)
        studies = [
            Results(f, model, label) for f, label in zip(opened, labels(opened), strict=True)
        ]
        out = out or (STUDIES if opened[1:] else opened[0].path) / "report"
        contents = sections(studies)
        write_report(out, report_files(studies, contents))
    except (FolderError, OSError) as error:
        typer.echo(f"Error: {printable(str(error))}", err=True)
        raise typer.Exit(2) from None
    _show(studies, contents)
    for problem in passed_over:
        typer.echo(f"Left out of the report: {printable(problem)}", err=True)
    typer.echo(f"Report: {printable(str(out / 'index.html'))}")


def _show(studies: list[Results], contents: list[Section]) -> None:
    console = Console(width=None if sys.stdout.isatty() else 120)
    for section in contents:
        tested = [table for table in section.details if table.name.startswith("comparisons")]
        shown = [table for table in section.tables if table.name.startswith(_IN_TERMINAL)]
        for table in shown + [table for table in tested if "-perplexity" in table.name]:
            console.print(table.terminal(console.width))
        for warning in section.warnings:
            console.print(Text(printable(warning), "yellow"))
    for study in studies:
        console.print(Text(f"\nFindings on {printable(study.heading)}", "bold"))
        console.print(Text(printable(answer(study))))
        for caveat in caveats(study):
            console.print(Text(printable(caveat), "yellow"))
        for heading, text in findings(study):
            console.print(Text.assemble("\n", (f"{heading}. ", "bold"), printable(text)))
    console.print(Text(f"\n{SEARCH_LUCK}\n", "dim"))


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app()
