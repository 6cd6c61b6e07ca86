"""`driftstudy tune` runs every stage of a study, or resumes or grows one."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corpora import flags
from corpora.errors import CommandFailed, InputError
from study.define.budgets import BUDGETS
from study.define.config_file import read_config_file
from study.execution.cluster import temporary_folder
from study.execution.stopping import Stopper
from study.plan.stages import STAGES
from study.store.writer import FolderMoved

if TYPE_CHECKING:
    from study.execution.driver import Driver

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BROKEN_DISK = (errno.EROFS, errno.EACCES, errno.EPERM, errno.EIO, errno.ESTALE)
# The registry of models imports torch, which is too slow for --help. A test keeps the two in step.
_MODELS = (
    "Default: lstm,dt,dwe,drlm-id,drlm,lstm-time. Also of time: drlm-norm, lstm-recent, forecast. "
    "Ignoring time: zaremba-medium, zaremba-large, variational, melis, awd-lstm, mos, rit, rmn, "
    "lstmn, ngram-rnn, attentive, transformer, pretrained. Add +cache or +dynamic to any, or "
    "name your own package:Class; pretrained takes no +cache. Every study has ngram, which is "
    "the default for staleness: name it alone to leave the networks out."
)


def option(text: str, metavar: str, **more: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False, **more)


def tune(
    corpus: Annotated[
        str | None, option("sotu, s2, nyt, reddit, ptb, or your file or folder.", "NAME|PATH")
    ] = None,
    data: flags.Data = None,
    text_column: flags.TextColumn = None,
    time_column: flags.TimeColumn = None,
    label_column: flags.LabelColumn = None,
    cluster_column: flags.ClusterColumn = None,
    name: flags.Name = None,
    max_dropped: flags.MaxDropped = None,
    period: flags.Period = None,
    train_until: flags.TrainUntil = None,
    encoding: flags.Encoding = None,
    date_order: flags.DateOrder = None,
    budget: Annotated[
        str | None, option(f"{', '.join(BUDGETS)}. Default: paper with a GPU, else quick.", "NAME")
    ] = None,
    time_limit: Annotated[
        str | None, option("In place of a budget: size the study for 90m, 8h or 2d.", "TIME")
    ] = None,
    models: Annotated[str | None, option(_MODELS, "A,B")] = None,
    classifiers: Annotated[
        str | None,
        option("encoder, or your own package:factory. Every study with labels has tfidf.", "A,B"),
    ] = None,
    settings: Annotated[
        str | None,
        option(
            "prediction (future text), modeling (the periods of training), "
            "static (no dates), or staleness (how fast a model ages, and how to update it). "
            "Default: all that apply but staleness.",
            "A,B",
        ),
    ] = None,
    trials: Annotated[int | None, option("Trials in each model's search; 0 skips it.", "N")] = None,
    seeds: Annotated[int | None, option("How often each best trial is retrained.", "N")] = None,
    seed: Annotated[int | None, option("Seeds the splits, searches and trainings.", "S")] = None,
    out: Annotated[
        Path | None,
        option("The study; alone, it resumes. Default: studies/<corpus>-<budget>.", "DIR"),
    ] = None,
    config: Annotated[Path | None, option("More options; flags override it.", "FILE.toml")] = None,
    address: Annotated[
        str | None, option("Join this Ray cluster.", "ADDR", envvar="RAY_ADDRESS")
    ] = None,
    until: Annotated[
        str | None, option(f"Stop after a stage: {', '.join(STAGES)}.", "STAGE")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan and its estimated time.")
    ] = False,
    rewind: flags.Rewind = None,
    changed_code: Annotated[
        str | None,
        option("What to do with the runs of your own model after an edit.", "redo|keep"),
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
    stopper = Stopper()
    stopper.listen()
    until, changed_code = until and until.lower(), changed_code and changed_code.lower()
    if changed_code not in (None, "redo", "keep"):
        raise InputError(f"--changed-code takes redo or keep, not {changed_code!r}")
    if until not in (None, *STAGES):
        raise InputError(f"unknown stage {until!r}; choose from {', '.join(STAGES)}")
    # These import torch, which is slow, and --help needs none of it.
    from study.define.configuration import overlay
    from study.define.request import Request
    from study.execution.driver import Driver

    reading = {
        "corpus": corpus,
        "data": data and str(data),
        "text_column": text_column,
        "time_column": time_column,
        "label_column": label_column,
        "cluster_column": cluster_column,
        "max_dropped": max_dropped,
        "name": name,
        "period": period,
        "train_until": train_until,
        "rewind": rewind,
        "encoding": encoding,
        "date_order": date_order,
    }
    scope = {
        "models": models,
        "classifiers": classifiers,
        "settings": settings,
        "trials": trials,
        "seeds": seeds,
    }
    flagged = {"corpus": reading, "budget": budget, "time_limit": time_limit, "seed": seed, **scope}
    given = overlay(read_config_file(config) if config else {}, flagged)
    address = None if address == "local" else address
    driver = Driver(Request(given, out, address, until, changed_code, earlier), stopper)
    with driving(driver):
        if dry_run:
            driver.dry_run()
        elif not driver.run():
            raise typer.Exit(1)


@contextmanager
def driving(driver: "Driver") -> Iterator[None]:
    """Release the folder and Ray at the end of a block, and word any failure of the disk."""
    try:
        with driver:
            yield
    except FolderMoved as error:
        raise CommandFailed(
            f"{error}. Its finished runs went with it: name its new place to go on"
        ) from None
    except OSError as error:
        # Our own writes name their file, so one without a name is Ray's.
        place = f"({error.strerror}) at {error.filename or temporary_folder()}"
        if error.errno in _NO_ROOM:
            problem = f"the disk is full {place}. Finished runs are kept; make room"
        elif error.errno in _BROKEN_DISK:
            problem = f"the disk cannot be used {place}. Finished runs are kept; mend that"
        else:
            raise
        raise CommandFailed(f"{problem}, then {' '.join(driver.advice.split())}") from None
