"""Every command starts and ends through these functions."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import typer

from corpora.errors import CommandFailed, InputError
from corpora.printing import printable_lines


def complain(text: str) -> None:
    """Print an error on standard error."""
    print(printable_lines(f"Error: {text}"), file=sys.stderr)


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


def standalone(main: Callable[..., None]) -> typer.Typer:
    """Make an application of one command, for its `python -m` form."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(with_plain_errors(main))
    return app
