"""This module writes the report as one web page that holds all its files."""

import base64
import re
from collections.abc import Mapping

from analysis.rendering.escaping import printable
from analysis.rendering.layout import least_widths, pieces, split
from analysis.rendering.table import Table
from analysis.rendering.templating import fill
from analysis.results import Results
from analysis.sections.common.names import corpus_name
from analysis.sections.common.wording import listing
from analysis.sections.section import FilledSection

# The room for a table, in the ems of `layout`: on a laptop or an A4 sheet, and on a phone
_PAGE, _PHONE = 46.0, 24.0
_MEDIA_TYPES = {
    **{"csv": "text/csv", "tex": "application/x-tex", "md": "text/markdown"},
    **{"svg": "image/svg+xml", "pdf": "application/pdf", "png": "image/png"},
    "json": "application/json",
}


def _question(studies: list[Results]) -> str:
    dated = [study for study in studies if study.dated]
    corpora = {study.corpus["name"]: study for study in dated or studies}
    names = listing(corpora if len(corpora) > 1 else map(corpus_name, corpora.values()))
    if not any(study.settings for study in studies):
        return f"How does a model age on {names}, and how is it kept current?"
    if any(study.trained for study in dated):
        return f"Does modelling time help on {names}?"
    return f"Which model predicts {names} best?"


def _parts(table: Table) -> list[tuple[Table, bool]]:
    """Split a table to fit the page, and say of each part whether it is too wide for a phone."""
    parts = split(table, least_widths(table), _PAGE)
    return [(part, sum(least_widths(part)) > _PHONE) for part in parts]


def _numbered(filled: FilledSection) -> list[tuple[str, str]]:
    """List the anchors of a section's tables and figures that have one of the paper's numbers."""
    captions = {f"table-{table.name}": table.caption for table in filled.tables}
    captions |= {f"figure-{plot.name}": plot.caption for plot in filled.plots}
    anchors: dict[str, str] = {}
    for anchor, caption in captions.items():
        if number := re.match(r"(Table|Figure) \d", caption):
            anchors.setdefault(number[0], anchor)
    return [(anchor, number) for number, anchor in anchors.items()]


def render(
    studies: list[Results], sections: list[FilledSection], files: Mapping[str, bytes]
) -> str:
    """Write the page, with `files` inside it, so that they can be saved from the page alone."""

    def address(name: str) -> str:
        kind = _MEDIA_TYPES[name.rpartition(".")[2]]
        return f"data:{kind};base64,{base64.b64encode(files[name]).decode()}"

    return fill(
        "report.html",
        question=_question(studies),
        several=len(studies) > 1,
        sections=[filled for filled in sections if filled.prose or filled.tables or filled.plots],
        long_tables=[name for name in files if "/" not in name],
        address=address,
        parts=_parts,
        numbered=_numbered,
        pieces=lambda word: pieces(printable(word)),
    )
