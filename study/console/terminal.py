"""These functions write to the terminal, where users' text stays text, and end a command."""

import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from corpora.errors import InputError
from corpora.printing import printable
from study.folder import FolderError

_PLAIN: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}

console = Console(**_PLAIN)


class CommandFailed(Exception):
    """A command cannot go on, though its input is sound. The message is for the user."""


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(text: str = "", style: str | None = None) -> None:
    """Print a line."""
    console.print(_printable_lines(text), style=style, soft_wrap=True)


def warn(text: str) -> None:
    """Print a warning."""
    say(f"Warning: {text}", style="yellow")


def complain(text: str) -> None:
    """Print an error on standard error."""
    Console(stderr=True, **_PLAIN).print(_printable_lines(f"Error: {text}"), soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    """Make a table whose long cells wrap."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        grid.add_column(title, overflow="fold")
    for row in rows:
        grid.add_row(*(printable(str(cell)) for cell in row))
    return grid


def duration(seconds: float) -> str:
    """Write a time in seconds, minutes or hours."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    """Write a number with its noun, as in "2 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def command(module: str) -> str:
    """Write one of our commands in the form that the user has chosen."""
    short = sys.argv[0].startswith("driftstudy ")
    return f"driftstudy {module.rpartition('.')[2]}" if short else f"python -m {module}"


def command_line() -> str:
    """Write the `study.tune` command that is running."""
    return f"{command('study.tune')} {shlex.join(sys.argv[1:])}"


def run_command(main: Callable[..., None]) -> None:
    """Run `main` as a command, with one line in place of a traceback for a known failure."""

    @wraps(main)
    def guarded(**options: Any) -> None:
        try:
            main(**options)
        except (InputError, FolderError, CommandFailed) as error:
            complain(str(error))
            raise typer.Exit(1 if isinstance(error, CommandFailed) else 2) from None

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(guarded)
    app(prog_name=sys.argv[0] if sys.argv[0].startswith("driftstudy ") else None)
