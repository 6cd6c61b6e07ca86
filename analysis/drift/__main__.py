"""`python -m analysis.drift` shows when a corpus changed and in which words."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from corpora import flags
from corpora.config import read_config, resolve_options
from corpora.errors import InputError
from corpora.printing import printable

_OWN_FLAGS = ("as_json", "config", "out")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def drift(
    context: typer.Context,
    corpus: Annotated[
        str | None, typer.Argument(help="sotu, s2, nyt, reddit, or a file or folder.")
    ] = None,
    data: flags.Data = None,
    text_column: flags.TextColumn = None,
    time_column: flags.TimeColumn = None,
    label_column: flags.LabelColumn = None,
    cluster_column: flags.ClusterColumn = None,
    name: flags.Name = None,
    max_dropped: flags.MaxDropped = None,
    period: flags.Period = None,
    encoding: flags.Encoding = None,
    date_order: flags.DateOrder = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="An .html file or a folder. Default: NAME-drift.html."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Use a study's corpus options; flags win."),
    ] = None,
) -> None:
    """Find when the text changed and in which words, and write a page. Nothing is trained."""
    # This is slow to import, and --help does not need it.
    from analysis.drift.findings import examine

    given = {name: value for name, value in context.params.items() if name not in _OWN_FLAGS}
    try:
        # A study's budget would sample the text, and this analysis can afford all of it.
        found = examine(resolve_options(given, "paper", read_config(config) if config else {}))
        page = out or Path(f"{found['corpus']}-drift.html")
        page = page if page.suffix.lower() in (".html", ".htm") else page / "index.html"
        found.save(page)
    except InputError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        raise typer.Exit(2) from None
    if as_json:
        print(json.dumps(found | {"page": str(page)}, indent=2))
    else:
        print(f"{found}\n\nPage: {printable(str(page))}")


if __name__ == "__main__":
    app()
