"""This section checks whether a gain comes only from expecting unknown words."""

import numpy as np

from analysis.rendering.drawing import FAINT, INK, WIDTH, Plot, finish, panels, short, time_axis
from analysis.rendering.table import BLANK, Column, Table, text_columns
from analysis.results import Results
from analysis.sections.common.names import TEST_TEXT
from analysis.sections.common.perplexity import ON_KNOWN_WORDS, on_known_words, winners
from analysis.sections.common.tables import family_tables
from analysis.sections.common.wording import amount
from analysis.sections.section import Section
from study.metrics import KNOWN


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
        return (
            f"{text} No gain over {study.title(study.baseline)} was shown that they could explain."
        )
    known = on_known_words(study, setting, found[0])
    if not known:
        return text
    gain = ON_KNOWN_WORDS[known.significant].format(study.title(known.model))
    return f"{text} Without them {gain}. Its perplexity on known words is {amount(known)}."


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
        caption += " The periods after training are shaded."
    return finish(figure, "unknown-words", caption)


SECTION = Section(
    "unknown",
    "Do unknown words distort the result?",
    "Unknown words grow commoner in the future, and a model can lower its perplexity just by "
    "expecting more of them. A real gain also shows when only known words are scored.",
    applies=lambda study: study.dated and bool(study.settings),
    answer=_answer,
    tables=lambda studies: [*family_tables(studies, KNOWN.family), *map(timesteps_table, studies)],
    figures=lambda studies, _: [unknown_words_figure(studies)],
)
