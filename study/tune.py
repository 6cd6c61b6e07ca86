"""`python -m study.tune` runs every stage of a study. Run it again to resume or extend."""

import errno
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import psutil
import typer

from corpora import flags
from corpora.errors import InputError
from study.config.budgets import BUDGETS
from study.config.file import read_config_file
from study.console.terminal import CommandFailed, command_line, console, run_command
from study.execution.cluster import kill, temporary_folder
from study.stages import STAGES

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# The registry of models imports torch, which is too slow for --help. A test keeps the two in step.
_MODELS = (
    "Default: lstm,dt,dwe,drlm-id,drlm. Also of time: drlm-norm, lstm-recent, lstm-time, forecast. "
    "Ignoring time: zaremba-medium, zaremba-large, variational, melis, awd-lstm, mos, rit, rmn, "
    "lstmn, ngram-rnn, attentive, transformer, pretrained. Add +cache or +dynamic to any, or "
    "name your own package:Class; pretrained takes no +cache."
)


def _option(text: str, metavar: str, **more: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False, **more)


def _stop(signal_number: int, _: Any) -> None:
    """End at once. Every write is atomic, so the quickest way out is also a safe one."""
    kill(psutil.Process().children(recursive=True))
    cursor = "\x1b[?25h" if console.is_terminal else ""
    message = f"{cursor}\nStopped. Finished runs are kept; go on with:\n  {command_line()}\n"
    with suppress(OSError):  # the terminal may have been closed
        os.write(2, message.encode())
    os._exit(128 + signal_number)


def main(
    corpus: Annotated[
        str | None, _option("sotu, s2, nyt, reddit, ptb, or your file or folder.", "NAME|PATH")
    ] = None,
    data: flags.Data = None,
    text_column: flags.TextColumn = None,
    time_column: flags.TimeColumn = None,
    label_column: flags.LabelColumn = None,
    period: flags.Period = None,
    train_until: flags.TrainUntil = None,
    encoding: flags.Encoding = None,
    date_order: flags.DateOrder = None,
    budget: Annotated[
        str | None, _option(f"{', '.join(BUDGETS)}. Default: paper with a GPU, else quick.", "NAME")
    ] = None,
    time_limit: Annotated[
        str | None, _option("In place of a budget: size the study for 90m, 8h or 2d.", "TIME")
    ] = None,
    models: Annotated[str | None, _option(_MODELS, "A,B")] = None,
    settings: Annotated[
        str | None,
        _option(
            "prediction (future text), modeling (the periods of training), "
            "static (no dates), or staleness (how fast a model ages, and how to update it). "
            "Default: all that apply but staleness.",
            "A,B",
        ),
    ] = None,
    trials: Annotated[
        int | None, _option("Trials in each model's search; 0 skips it.", "N")
    ] = None,
    seeds: Annotated[int | None, _option("How often each best trial is retrained.", "N")] = None,
    seed: Annotated[int | None, _option("Seeds the splits, searches and trainings.", "S")] = None,
    out: Annotated[Path | None, _option("Default: studies/<corpus>-<budget>.", "DIR")] = None,
    config: Annotated[Path | None, _option("More options; flags override it.", "FILE.toml")] = None,
    address: Annotated[
        str | None, _option("Join this Ray cluster.", "ADDR", envvar="RAY_ADDRESS")
    ] = None,
    until: Annotated[
        str | None, _option(f"Stop after a stage: {', '.join(STAGES)}.", "STAGE")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan and its estimated time.")
    ] = False,
    rewind: flags.Rewind = None,
    changed_code: Annotated[
        str | None,
        _option("What to do with the runs of your own model after an edit.", "redo|keep"),
    ] = None,
    earlier: Annotated[
        Path | None,
        typer.Option(
            "--from",
            help="Start from this study's configuration and winners, as when its corpus has grown.",
            metavar="DIR",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Tune every model, retrain the winners, follow them through time, classify and generate."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, _stop)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _stop)
    until, changed_code = until and until.lower(), changed_code and changed_code.lower()
    if changed_code not in (None, "redo", "keep"):
        raise InputError(f"--changed-code takes redo or keep, not {changed_code!r}")
    if until not in (None, *STAGES):
        raise InputError(f"unknown stage {until!r}; choose from {', '.join(STAGES)}")
    # These import torch, which is slow, and --help needs none of it.
    from study.config.schema import overlay
    from study.execution.assignment import Request
    from study.execution.driver import Driver

    reading = {
        "corpus": corpus,
        "data": data and str(data),
        "text_column": text_column,
        "time_column": time_column,
        "label_column": label_column,
        "period": period,
        "train_until": train_until,
        "rewind": rewind,
        "encoding": encoding,
        "date_order": date_order,
    }
    scope = {"models": models, "settings": settings, "trials": trials, "seeds": seeds}
    flagged = {"corpus": reading, "budget": budget, "time_limit": time_limit, "seed": seed, **scope}
    given = overlay(read_config_file(config) if config else {}, flagged)
    address = None if address == "local" else address
    request = Request(given, out, address, until, changed_code, earlier)
    try:
        with Driver(request) as driver:
            if dry_run:
                driver.dry_run()
            elif not driver.run():
                raise typer.Exit(1)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        # Our own writes name their file, so one without a name is Ray's.
        raise CommandFailed(
            f"the disk is full ({error.strerror}) at {error.filename or temporary_folder()}. "
            f"Finished runs are kept; make room, then go on with: {command_line()}"
        ) from None


if __name__ == "__main__":
    run_command(main)
