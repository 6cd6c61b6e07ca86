"""Labels are read from lists or delimited strings, in a column or in a file of their own."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from corpora.errors import InputError
from corpora.options import CorpusOptions, user_path
from corpora.ragged import Ragged, Strings
from corpora.readers.cells import cell_text
from corpora.readers.columns import Columns
from corpora.readers.source import Source, read_source

MAX_LABELS = 10_000
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|\x00")  # colour codes and padding

Cell = str | tuple[str, ...]


def label_key(name: str) -> str:
    """Return what two spellings of one label share."""
    return name.casefold().rstrip(". ") or name


def read_labels(source: Source, options: CorpusOptions) -> Strings:
    """Return each row's labels. Their names are sorted, and spelled as they most often are."""
    if "label" not in source.rows or options.declines_labels:
        return no_labels(len(source.rows))
    codes, distinct = pd.factorize(source.rows["label"].to_numpy())
    lists = _split_cells(distinct, options, source.notes)
    spellings: Counter[str] = Counter()
    for labels, count in zip(lists, np.bincount(codes).tolist(), strict=True):
        for label in labels:
            spellings[label] += count
    names = {label_key(name): name for name in sorted(spellings, key=lambda n: (spellings[n], n))}
    index = {key: position for position, key in enumerate(sorted(names))}
    rows = Ragged.from_lists([sorted({index[label_key(n)] for n in row}) for row in lists])
    return Strings(rows.take(codes), [names[key] for key in index])


def check_label_count(labels: Strings) -> None:
    if len(labels.names) > MAX_LABELS:
        raise InputError(
            f"There are {len(labels.names):,} different labels; the limit is {MAX_LABELS:,}. "
            "Choose another --label-column, or pass --label-column none."
        )


def _split_cells(
    cells: Sequence[Cell], options: CorpusOptions, notes: list[str]
) -> list[list[str]]:
    cells = [_as_list(cell) if isinstance(cell, str) else cell for cell in cells]
    if (separator := options.label_separator) is None:
        texts = [cell for cell in cells if isinstance(cell, str)]
        separator = _find_separator(texts)
        if separator:
            notes.append(f"Labels were split at {separator!r}; label_separator changes that.")
    lists = []
    for cell in cells:
        if isinstance(cell, str):
            cell = tuple(cell.split(separator)) if separator else (cell,)
        names = (_tidy(_CONTROLS.sub("", name)) for name in cell)
        lists.append([name for name in names if name])
    return lists


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("’", "'").split())


def _as_list(cell: str) -> Cell:
    """Read a list that was saved as text: ["a", "b"], ['a', 'b'], ['a' 'b'] or [a, b]."""
    text = cell.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return cell
    try:
        # NumPy prints no commas, and Python would join the neighbouring strings.
        items = ast.literal_eval(re.sub(r"""(?<=[^,\[\s]['"])\s+(?=['"])""", ",", text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        items = text[1:-1].split(",")
    return tuple(cell_text(i.get("value", i) if isinstance(i, dict) else i) for i in items)


def _find_separator(cells: Sequence[str]) -> str:
    for separator in ";|\n":
        if any(separator in cell.strip() for cell in cells):
            return separator
    # A comma may belong to a name. It separates only if some part turns up in other company.
    company = {frozenset(label_key(_tidy(part)) for part in cell.split(",")) for cell in cells}
    parts = Counter(part for parts in company for part in parts if part)
    if any(count > 1 for count in parts.values()):
        return ","
    return " " if _are_spaced(cells) else ""


def _are_spaced(cells: Sequence[str]) -> bool:
    """Say whether spaces part labels: codes like cs.CL or #tags, or words that also stand alone."""
    lists = {frozenset(label_key(cell).split()) for cell in cells}
    several = [parts for parts in lists if len(parts) > 1]
    words = set().union(*several)
    codes = sum(bool(re.fullmatch(r"#\w+|\w+([-._:]\w+)+", word)) for word in words)
    alone = sum({word} in lists for word in words)
    return bool(words) and max(codes, alone if len(several) >= 3 else 0) >= 0.8 * len(words)


def no_labels(rows: int) -> Strings:
    return Strings(Ragged.empty(rows), [])


def join_label_file(source: Source, options: CorpusOptions) -> None:
    """Label the rows from a table of ids and labels, in which an id may have several rows."""
    if "id" not in source.rows:
        raise InputError(f"{source.name} has no ids by which to join the label file.")
    path = user_path(str(options.label_file))
    names = {"id": options.id_column, "label": options.label_column}
    columns = Columns(("id", "label"), named={role: name for role, name in names.items() if name})
    table = read_source(path, columns, options.encoding).rows
    lists = _split_cells(list(table["label"]), options, source.notes)
    if not any(lists):
        raise InputError(f"The label column of {path} is empty.")
    labels: dict[str, list[str]] = {}
    for key, row in zip(table["id"], lists, strict=True):
        labels.setdefault(_plain_id(key), []).extend(row)
    joined = [tuple(labels.get(_plain_id(key), ())) for key in source.rows["id"]]
    if not any(joined):
        raise InputError(
            f"No id in {path} (such as {table['id'].iloc[0]!r}) labels a document of "
            f"{source.name} (such as {source.rows['id'].iloc[0]!r})."
        )
    source.rows["label"] = pd.Series(joined, index=source.rows.index, dtype=object)
    source.notes.append(f"{path} labels {sum(map(bool, joined)):,} of {len(joined):,} rows.")


def _plain_id(cell: str) -> str:
    """Write 7.0 as 7, because pandas saves whole numbers so in a column with gaps."""
    return re.sub(r"^(\d+)\.0$", r"\1", cell.strip())
