"""Terminal output, in which users' text stays text, and how a command ends on bad input."""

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


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(text: str = "", style: str | None = None) -> None:
    console.print(_printable_lines(text), style=style, soft_wrap=True)


def warn(text: str) -> None:
    say(f"Warning: {text}", style="yellow")


def complain(text: str) -> None:
    Console(stderr=True, **_PLAIN).print(_printable_lines(f"Error: {text}"), soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        grid.add_column(title, overflow="fold")
    for row in rows:
        grid.add_row(*(printable(str(cell)) for cell in row))
    return grid


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def command_line() -> str:
    return shlex.join(["python", "-m", "study.tune", *sys.argv[1:]])


def run_command(main: Callable[..., None]) -> None:
    @wraps(main)
    def guarded(**options: Any) -> None:
        try:
            main(**options)
        except (InputError, FolderError) as error:
            complain(str(error))
            raise typer.Exit(2) from None

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(guarded)
    app()
