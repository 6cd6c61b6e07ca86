"""This module defines the corpus flags that commands share."""

from typing import Annotated

from typer import Option
from typer.models import OptionInfo


def _flag(name: str, metavar: str, description: str) -> OptionInfo:
    return Option(name, metavar=metavar, help=description, rich_help_panel="Corpus")


Data = Annotated[
    str | None, _flag("--data", "PATH", "A local file or folder to read as a built-in corpus.")
]
TextColumn = Annotated[
    str | None, _flag("--text-column", "NAME", "The column of texts, if its name is not obvious.")
]
TimeColumn = Annotated[
    str | None, _flag("--time-column", "NAME", "The column of dates or step numbers.")
]
LabelColumn = Annotated[
    str | None, _flag("--label-column", "NAME", "The column of labels, or 'none'.")
]
ClusterColumn = Annotated[
    str | None,
    _flag("--cluster-column", "NAME", "The column of threads or sources, or 'none'."),
]
Name = Annotated[str | None, _flag("--name", "NAME", "What tables call the corpus.")]
MaxDropped = Annotated[
    int | None,
    _flag("--max-dropped", "PERCENT", "How much may be unreadable or undated. Default: 10."),
]
Period = Annotated[
    str | None,
    _flag("--period", "PERIOD", "A timestep: day, week, month, quarter, year, 5y, decade or step."),
]
TrainUntil = Annotated[
    str | None,
    _flag("--train-until", "DATE", "The last date that the prediction setting trains on."),
]
Rewind = Annotated[
    int | None,
    _flag("--rewind", "N", "Develop on a cut N timesteps earlier, without the real test text."),
]
Encoding = Annotated[
    str | None, _flag("--encoding", "NAME", "The files' encoding, if it is not UTF-8.")
]
DateOrder = Annotated[
    str | None, _flag("--date-order", "ORDER", "How to read 01/02/2024: dmy, mdy or ymd.")
]
