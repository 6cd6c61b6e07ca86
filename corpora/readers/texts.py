"""A look at some of a source's texts chooses its tokeniser, and shows the user what was read."""

import re

import numpy as np

from corpora.errors import InputError
from corpora.options import CorpusOptions
from corpora.readers.source import Source
from corpora.text.tokeniser import Tokeniser
from corpora.time.timeline import Timeline

_SAMPLED_TEXTS, _SHOWN_CHARACTERS = 1_000, 200
_STRUCTURES = {
    "lists or objects written as text": re.compile(
        r"""(?s)\s*[\[{]{1,3}\s*(["'])[^\n]{0,500}?\1\s*[:,].*[\]}]\s*$"""
    ),
    "XML": re.compile(r"\s*<\?xml\s"),
    "subtitles with their times": re.compile(r"(?s).{0,200}\d\d:\d\d[.,]\d+ --> "),
}
_HTML = re.compile(r"(?i)</(?:a|b|div|em|i|li|p|span|strong)>|<(?:br|p) ?/?>")


def choose_tokeniser(source: Source, options: CorpusOptions) -> Tokeniser:
    """Suit the tokeniser to a sample of the texts, and refuse texts that are really data."""
    sample = source.rows["text"].iloc[:: max(1, len(source.rows) // _SAMPLED_TEXTS)].tolist()
    for what, pattern in _STRUCTURES.items():
        found = list(filter(pattern.match, sample))
        if len(found) > len(sample) / 10:
            raise InputError(
                f"The texts of {source.name} hold {what}, such as {found[0][:60]!r}. Keep the "
                "words alone, or choose another --text-column."
            )
    is_html = sum(bool(_HTML.search(text)) for text in sample) > len(sample) / 20
    if options.pretokenised or source.pretokenised:
        is_html = False
    if is_html:
        source.notes.append("The texts hold HTML, whose tags are left out.")
    return Tokeniser(
        bool(options.pretokenised),
        numbers_as_n=source.authors_format,
        digit_words_as_n=source.authors_format and not source.pretokenised,
        links=not source.authors_format,
        html=is_html,
        one_spelling=not source.authors_format,
    )


def example_rows(source: Source, timeline: Timeline) -> list[dict[str, str]]:
    """Show an early, a middle and a late row as it was read."""
    moments, examples = source.rows["moment"].to_numpy(), []
    ranks = sorted({0, len(moments) // 2, len(moments) - 1})
    for position in np.argpartition(moments, ranks)[ranks].tolist():
        row = source.rows.iloc[position]
        day = str(np.datetime64(int(row["moment"]), "D"))
        examples.append(
            {
                "place": source.where(position),
                "written": row["time"].strip()[:60],
                "date": str(row["moment"]) if timeline.period.unit == "step" else day,
                "text": row["text"][:_SHOWN_CHARACTERS],
            }
        )
    return examples
