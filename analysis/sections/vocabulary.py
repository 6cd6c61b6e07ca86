"""These sections show what a closed vocabulary hides, and what an open one lets us measure."""

import numpy as np

from analysis.rendering.drawing import FAINT, INK, WIDTH, Plot, finish, panels, short, time_axis
from analysis.rendering.table import BLANK, Cell, Column, Table, text_columns
from analysis.results import Results
from analysis.sections.common.leaks import caution
from analysis.sections.common.names import TEST_TEXT
from analysis.sections.common.perplexity import winners
from analysis.sections.common.tables import family_tables, level_cell
from analysis.sections.common.wording import amount, listing, paragraph
from analysis.sections.section import Section, each
from study.metrics import BITS_PER_BYTE, KNOWN, MICRO
from study.view import STALENESS


def _answer(study: Results) -> str:
    setting = study.main_setting
    documents = study.scores(setting, KNOWN).documents
    if documents.empty:
        return ""
    test = documents[documents["test"]]
    if not (share := 1 - test["known_tokens"].sum() / test["tokens"].sum()):
        return "No word of the test text is unknown, so none of the gaps comes from such words."
    text = f"{share:.1%} of the words in {TEST_TEXT[setting]} are outside the vocabulary."
    if not (found := winners(study, setting)):
        return paragraph(text, "A gain counts only if it also shows without them.")
    known = study.compared(setting, KNOWN)[found[0].pair]
    return paragraph(
        text,
        f"Without them the gain holds for {study.title(known.model)}: its perplexity on known "
        f"words is {amount(known)}.",
    )


def timesteps_table(study: Results) -> Table:
    """Tabulate each period's documents and rate of unknown words."""
    facts = [study.corpus["settings"][setting] for setting in study.settings]
    rows = []
    for step, entry in enumerate(study.corpus["timeline"]):
        rates = (setting["unknown_rate"][step] for setting in facts)
        shown = [BLANK if rate is None else f"{100 * rate:.1f}" for rate in rates]
        rows.append([entry["label"], f"{entry['documents']:,}", *shown])
    titles = ["Documents", *(f"Unknown words %, {setting}" for setting in study.settings)]
    caption = f"Documents and unknown words by period in {study.heading}"
    columns = [*text_columns("Period"), *map(Column, titles)]
    return Table(f"timesteps{study.suffix}", caption, columns, rows, folded=True)


def unknown_words_figure(studies: list[Results]) -> Plot:
    """Draw the rate of unknown words through time, in a panel for each study."""
    figure, grid = panels(len(studies), 1, WIDTH, 1.9)
    for study, axes in zip(studies, grid[:, 0], strict=True):
        for setting in study.settings:
            facts = study.corpus["settings"][setting]
            rates = 100 * np.array(facts["unknown_rate"], dtype=float)
            style, colour = (".-", INK) if setting == "prediction" else (".:", FAINT)
            axes.plot(rates, style, color=colour, label=setting)
            if (trained := facts["train_timesteps"]) < len(rates):
                axes.axvspan(trained - 0.5, len(rates) - 0.5, color="#f3f3f3", zorder=0)
        axes.set(title=short(study.heading), ylabel="Unknown words %")
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        axes.legend(loc="lower left", ncols=2)
        time_axis(axes, study)
    caption = "Words outside the vocabulary, by period."
    if any("prediction" in study.settings for study in studies):
        caption = paragraph(caption, "The periods after training are shaded.")
    return finish(figure, "unknown-words", caption)


UNKNOWN_WORDS = Section(
    "unknown",
    "Do unknown words distort the result?",
    "Unknown words grow commoner in the future, and a model can lower its perplexity just by "
    "expecting more of them. So a verdict is given only if it also holds on known words alone.",
    applies=lambda study: study.dated and bool(study.settings),
    answer=_answer,
    tables=lambda studies: [*family_tables(studies, KNOWN.family), *map(timesteps_table, studies)],
    figures=lambda studies, _: [unknown_words_figure(studies)],
)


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
        "Lower is better. Mean over seeds on test text, with a 95% interval for "
        f"{listing(study.noise())}.",
        "Both measures come from the same losses, so the tests of micro perplexity serve for both.",
    ]
    if STALENESS in settings:
        notes.append("In the staleness setting these models stop before the validation periods.")
    notes += [caution(study, setting, levels) for setting, _, levels in shown]
    caption = f"Bits per byte on {study.heading}"
    return Table(f"bits-per-byte{study.suffix}", caption, columns, rows, notes)


BITS = Section(
    "bits-per-byte",
    "How many bits does a byte of the text cost?",
    "Bits per byte is the test text's loss over its length. The length is that of the normalised "
    "text in UTF-8, with one space for each word and without a document's first word, which is "
    "given. Figures measured on raw text are not comparable.",
    applies=lambda study: any(map(study.has_open_vocabulary, study.all_settings)),
    warnings=lambda study: [f"Bytes could not be counted: {why}." for why in study.uncounted],
    tables=each(bits_table),
)
