"""`driftstudy check` says whether new text has left a study's models behind."""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

from corpora import flags
from corpora.errors import InputError
from corpora.options import CorpusOptions
from corpora.printing import printable
from study.console.terminal import say
from study.monitor import SCORE_TOLERANCE, TOLERANCE, Verdict
from study.plan.study import Study

BEHIND_STATUS = 3


def check(
    folder: Annotated[Path, typer.Argument(metavar="STUDY", help="The study folder.")],
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="New text, with or without dates and labels.")
    ],
    tolerance: Annotated[
        float,
        typer.Option(min=0, metavar="PERCENT", help="Of perplexity, that surging words may add."),
    ] = TOLERANCE,
    score_tolerance: Annotated[
        float, typer.Option(min=0, metavar="POINTS", help="That the classifier's score may fall.")
    ] = SCORE_TOLERANCE,
    text_column: flags.TextColumn = None,
    time_column: flags.TimeColumn = None,
    label_column: flags.LabelColumn = None,
    cluster_column: flags.ClusterColumn = None,
    max_dropped: flags.MaxDropped = None,
    encoding: flags.Encoding = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Hold new text against a study's latest period. Exit with 3 if its models are behind."""
    # This imports pandas, which is slow, and --help does not need it.
    from study.monitor.findings import check_text

    if not math.isfinite(tolerance + score_tolerance):
        raise InputError("A tolerance must be a finite number.")
    options = CorpusOptions(
        file,
        text_column=text_column,
        time_column=time_column,
        label_column=label_column,
        cluster_column=cluster_column,
        max_dropped=max_dropped,
        encoding=encoding,
    )
    found = check_text(Study(folder.expanduser()), options, tolerance, score_tolerance)
    if as_json:
        print(json.dumps(found.to_plain(), indent=2))
    else:
        for line in (*found.sentences(), *(f"Note: {note}" for note in found.notes)):
            say(printable(line))
    if found.verdict is Verdict.BEHIND:
        raise typer.Exit(BEHIND_STATUS)
