"""This application holds every command."""

import typer

from analysis.drift.__main__ import drift
from analysis.report import report
from corpora.commands import with_plain_errors
from corpora.inspect import inspect
from study.bench.commands import app as bench
from study.cli.check import check
from study.cli.export import export
from study.cli.rerun import rerun
from study.cli.scaling import scaling
from study.cli.status import status
from study.cli.tune import tune

app = typer.Typer(
    help="Study models on text that changes over time.",
    add_completion=False,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in (inspect, drift, tune, status, report, check, export, rerun, scaling):
    app.command()(with_plain_errors(command))
app.add_typer(bench, name="bench")
