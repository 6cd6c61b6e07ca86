"""These functions write to the terminal, where users' text stays text, and end a command."""

import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from corpora.errors import InputError
from corpora.printing import printable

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


def _is_run_as_module() -> bool:
    """Say whether the user typed one of our `python -m` forms, and not `driftstudy`."""
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    return spec is not None and spec.name.startswith("study.")


def command(module: str) -> str:
    """Write one of our commands in the form that the user has chosen."""
    return f"python -m {module}" if _is_run_as_module() else f"driftstudy {module.split('.')[-1]}"


def command_line() -> str:
    """Write the `tune` command that is running."""
    arguments = sys.argv[1:] if _is_run_as_module() else sys.argv[2:]
    return f"{command('study.tune')} {shlex.join(arguments)}"


def resume_command(study: Path, address: str | None = None) -> str:
    """Write the command that goes on with a study."""
    arguments = ["--out", str(study), *(["--address", address] if address else [])]
    return f"{command('study.tune')} {shlex.join(arguments)}"


def with_plain_errors(main: Callable[..., None]) -> Callable[..., None]:
    """Let a command end with one line, in place of a traceback, for a failure that we know."""

    @wraps(main)
    def guarded(*arguments: Any, **options: Any) -> None:
        try:
            main(*arguments, **options)
        except (InputError, CommandFailed) as error:
            complain(str(error))
            raise typer.Exit(1 if isinstance(error, CommandFailed) else 2) from None

    return guarded


def run_command(main: Callable[..., None]) -> None:
    """Run one command by itself, for its `python -m` form."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(with_plain_errors(main))
    app()
