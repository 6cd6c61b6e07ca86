"""This package finds when a corpus changed and in which words, without training a model."""

import re
from collections.abc import Sequence
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

    from analysis.drift.findings import Drift
    from analysis.drift.meaning.ranking import Encoder


def drift(
    corpus: "str | PathLike[str] | DataFrame",
    *,
    word: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    group_column: str | None = None,
    meaning: bool = False,
    encoder: "str | Encoder | None" = None,
    **options: Any,
) -> "Drift":
    """Analyse a built-in corpus, a file, a folder or a DataFrame.

    `word` names words to look up and `ignore` words to leave out, as a list or with commas.
    The other options are the keys of a `[corpus]` table, such as `period="month"`.
    """
    # These are slow to import, and the command's --help needs neither.
    from analysis.drift.findings import Questions, examine
    from corpora.config import resolve_options

    questions = Questions(listed_words(word), listed_words(ignore), group_column, meaning, encoder)
    if isinstance(corpus, str | PathLike):
        name, frame = fspath(corpus), None
    else:
        name, frame = "the DataFrame", corpus
    return examine(resolve_options(options | {"corpus": name}, None, {}), frame, questions)


def listed_words(typed: str | Sequence[str]) -> list[str]:
    """Split lists of words or phrases at commas, semicolons, tabs and line ends."""
    text = typed if isinstance(typed, str) else "\n".join(typed)
    words = (word.strip().strip('"') for word in re.split(r"[,;\t\r\n]", text))
    return list(dict.fromkeys(filter(None, words)))
