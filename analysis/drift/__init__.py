"""This package finds when a corpus changed and in which words, without training a model."""

from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

    from analysis.drift.findings import Drift


def drift(corpus: "str | PathLike[str] | DataFrame", **options: Any) -> "Drift":
    """Analyse a built-in corpus, a file, a folder or a DataFrame.

    The options are the keys of a `[corpus]` table, such as `period="month"`.
    """
    # These are slow to import, and the command's --help needs neither.
    from analysis.drift.findings import examine
    from corpora.config import resolve_options

    if isinstance(corpus, str | PathLike):
        return examine(resolve_options(options | {"corpus": fspath(corpus)}, None, {}))
    return examine(resolve_options(options | {"corpus": "the DataFrame"}, None, {}), corpus)
