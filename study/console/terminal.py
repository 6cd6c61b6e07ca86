"""These functions write to the terminal, where users' text stays text."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from corpora.printing import printable, printable_lines

console = Console(markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str | None = None) -> None:
    """Print a line."""
    console.print(printable_lines(text), style=style, soft_wrap=True)


def warn(text: str) -> None:
    """Print a warning."""
    say(f"Warning: {text}", style="yellow")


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
