"""These are the commands of `driftstudy bench`.

Each imports its benchmark when it runs, so that `--help` waits for no slow library.
"""

import json
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from corpora import flags
from corpora.commands import with_plain_errors
from study.bench import training
from study.bench.rows import Row
from study.console.terminal import console, table

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.callback(invoke_without_command=True)(with_plain_errors(training.main))


class Check(StrEnum):
    nulls = "nulls"
    staleness = "staleness"
    planted = "planted"
    check = "check"
    verdicts = "verdicts"


class Part(StrEnum):
    surfaces = "surfaces"
    searches = "searches"
    samplers = "samplers"
    load = "load"
    verdicts = "verdicts"


class Records(StrEnum):
    reddit = "reddit"
    papers = "papers"
    reddit_adamw = "reddit-adamw"
    papers_adamw = "papers-adamw"


class Optimiser(StrEnum):
    adam = "adam"
    adamw = "adamw"


RecordsOption = Annotated[
    Records, typer.Option(help="Whose recorded runs to replay. Methods were chosen on the papers.")
]


def _print_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    for row in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def _print_checks(rows: Iterable[Row]) -> None:
    _print_rows(
        ["check", "measured", "target", "met"],
        ([row.check, row.measured, row.target, "yes" if row.met else "no"] for row in rows),
    )


@app.command()
@with_plain_errors
def trust(
    checks: Annotated[list[Check] | None, typer.Argument(help="By default, all.")] = None,
    share: Annotated[
        float, typer.Option(min=0.001, help="Of the usual number of draws; less is rougher.")
    ] = 1.0,
    corpus: Annotated[str, typer.Option(help="Whose texts get made-up dates.")] = "sotu",
    records: RecordsOption = Records.reddit_adamw,
    news: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="American headlines up to 2020, for one more row."),
    ] = None,
    dated: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A real labelled corpus, for more rows of check."),
    ] = None,
) -> None:
    """Check that the defaults find nothing where there is nothing, and find a real gain."""
    from study.bench.trust import CHECKS, Inputs

    inputs = Inputs(share, corpus, records, news, dated or ())
    rows = (row for check in checks or Check for row in CHECKS[check](inputs))
    _print_checks(rows)


@app.command()
@with_plain_errors
def meaning(
    english: Annotated[
        Path | None, typer.Option(metavar="DIR", help="English words that people judged.")
    ] = None,
    german: Annotated[Path | None, typer.Option(metavar="DIR", help="The same in German.")] = None,
    news: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Dated headlines, as JSON lines.")
    ] = None,
    corpus: Annotated[str, typer.Option(help="Whose texts get made-up dates.")] = "sotu",
    share: Annotated[
        float, typer.Option(min=0.001, help="Of the usual number of draws; less is rougher.")
    ] = 1.0,
) -> None:
    """Check drift's changes of meaning, its groups and its page. Rows without data are left out."""
    from study.bench.meaning import rows

    _print_checks(rows(english, german, news, corpus, share))


@app.command()
@with_plain_errors
def staleness(
    corpora: Annotated[list[Path], typer.Argument(help="JSON lines, with text, date and labels.")],
    tenfold: Annotated[bool, typer.Option("--tenfold", help="Also on ten times the text.")] = False,
) -> None:
    """Time the default staleness study, and check its floors."""
    from study.bench.default_study import rows

    _print_checks(rows(corpora, tenfold))


@app.command()
def yardstick(
    parts: Annotated[list[Part] | None, typer.Argument(help="By default, all.")] = None,
    records: RecordsOption = Records.reddit_adamw,
    studies: Annotated[int, typer.Option(min=1, help="For verdicts; others take a share.")] = 2000,
) -> None:
    """Replay recorded runs through the product's own sampler, pruner and statistics."""
    from study.bench.yardstick import load, searches, surface, verdicts

    makers = {
        Part.surfaces: surface.rows,
        Part.searches: searches.rows,
        Part.samplers: searches.sampler_rows,
        Part.load: load.rows,
        Part.verdicts: verdicts.rows,
    }
    rows = (row for part in parts or Part for row in makers[part](records, studies))
    _print_rows(["row", "result", "replays"], rows)


@app.command()
@with_plain_errors
def record(
    corpora: Annotated[list[str], typer.Argument(help="Each as NAME=FILE.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a file NAME.csv for each.")],
    runs: Annotated[int, typer.Option(min=1, max=2_000, help="Of each model and corpus.")] = 180,
    optimiser: Annotated[Optimiser, typer.Option(help="Of every run.")] = Optimiser.adamw,
) -> None:
    """Record real runs for the yardstick: those that the files do not hold yet."""
    from study.bench.yardstick.record import record_runs

    record_runs(corpora, optimiser, runs, out)


@app.command()
def calibration(
    studies: Annotated[int, typer.Option(min=10, help="For each figure.")] = 2000,
) -> None:
    """Count false alarms and power, in percent, in simulated studies with known noise."""
    from study.bench.calibration import HEADER, rows

    _print_rows(HEADER, rows(studies))


@app.command()
@with_plain_errors
def search(
    corpus: Annotated[str, typer.Option(help="As for tune.")] = "sotu",
    data: flags.Data = None,
    model: str = "lstm",
    budget: str = "quick",
    max_tokens: Annotated[int | None, typer.Option(help="Another sample size.")] = None,
    repeats: Annotated[int, typer.Option(min=1)] = 3,
) -> None:
    """Compare our search with a plain one on real training runs, without Ray."""
    from study.bench.search import HEADER, median_rows

    reading = {"corpus": corpus, "data": data, "max_tokens": max_tokens}
    console.print(table(HEADER, median_rows(reading, model, budget, repeats)))


@app.command()
def reading(titles: Annotated[int, typer.Option(min=1_000)] = 1_000_000) -> None:
    """Prepare synthetic titles, and again from the cache. Print time and peak memory as JSON."""
    from study.bench.reading import prepare_twice

    print(json.dumps(prepare_twice(titles)))


@app.command()
@with_plain_errors
def driver() -> None:
    """Measure the driver's CPU time for each run, in a small plan and in a huge one."""
    from study.bench.driver import PLANS, driver_cost

    for trials, seeds in PLANS:
        print(driver_cost(trials, seeds), flush=True)
