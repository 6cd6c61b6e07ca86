"""`python -m corpora.inspect` shows a corpus as a study would see it, without training."""

import json
from pathlib import Path
from typing import Annotated

import typer

from corpora import flags
from corpora.commands import standalone
from corpora.config import BUDGET_LIMITS, read_config, resolve_options

_OWN_FLAGS = ("as_json", "budget", "config")
_NO_BUDGET = (
    "No budget was applied. A study without a GPU defaults to the quick budget, which keeps less "
    "text and fewer words; --budget quick shows it."
)


def inspect(
    context: typer.Context,
    corpus: Annotated[
        str | None, typer.Argument(help="sotu, s2, nyt, reddit, ptb, or a file or folder.")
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
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    rewind: flags.Rewind = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"Show what a study keeps at this budget: {', '.join(BUDGET_LIMITS)}.",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Use a study's configuration; flags win."),
    ] = None,
) -> None:
    """Show what was read and dropped, the timesteps, splits, vocabulary and drift."""
    # These are slow to import, and --help needs neither.
    from corpora.loading import load_corpus
    from corpora.measures.overview import examine, overview_lines

    given = {key: value for key, value in context.params.items() if key not in _OWN_FLAGS}
    values = read_config(config) if config else {}
    found = examine(load_corpus(resolve_options(given, budget, values)))
    if not (as_json or budget or "budget" in values):
        found["notes"].append(_NO_BUDGET)
    print(json.dumps(found, indent=2) if as_json else "\n".join(overview_lines(found)))


app = standalone(inspect)

if __name__ == "__main__":
    app()
