"""This section gives the results of an open vocabulary in bits per byte."""

from analysis.rendering.table import Cell, Column, Table, text_columns
from analysis.results import Results
from analysis.sections.common.leaks import as_sentences, caution
from analysis.sections.common.tables import level_cell
from analysis.sections.section import Section, each
from study.metrics import BITS_PER_BYTE, MICRO
from study.view import STALENESS


def bits_table(study: Results) -> Table | None:
    """Tabulate each model's bits per byte beside its perplexity per word, by setting."""
    settings = [s for s in study.all_settings if (s, BITS_PER_BYTE.name) in study.levels]
    titles = {BITS_PER_BYTE: "bits per byte", MICRO: "perplexity per word"}
    shown = [(s, metric, study.levels[s, metric.name]) for s in settings for metric in titles]
    rows: list[list[Cell | str]] = [
        [study.title(model), *(level_cell(levels.get(model), m) for _, m, levels in shown)]
        for model in study.models
        if any(model in levels for *_, levels in shown)
    ]
    columns = text_columns("Model") + [Column(titles[metric], s) for s, metric, _ in shown]
    notes = [
        f"Lower is better. Mean over seeds on test text, with a 95% interval for {study.noise}. "
        "Both measures come from the same losses, so the tests of micro perplexity serve for both."
    ]
    if STALENESS in settings:
        notes.append("In the staleness setting these are the models that are never updated.")
    notes += as_sentences(*(caution(study, setting, levels) for setting, _, levels in shown))
    caption = f"Bits per byte on {study.heading}"
    return Table(f"bits-per-byte{study.suffix}", caption, columns, rows, notes)


SECTION = Section(
    "bits-per-byte",
    "How many bits does a byte of the text cost?",
    "Bits per byte is the test text's loss over its length. The length is that of the normalised "
    "text in UTF-8, with one space for each word and without a document's first word, which is "
    "given. Figures measured on raw text are not comparable.",
    applies=lambda study: any(map(study.has_open_vocabulary, study.all_settings)),
    warnings=lambda study: [f"Bytes could not be counted: {why}." for why in study.uncounted],
    tables=each(bits_table),
)
