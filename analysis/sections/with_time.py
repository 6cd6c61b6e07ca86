"""This section sets each Transformer and pretrained model against itself without time."""

from analysis.rendering.table import Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.sections.common.leaks import caution, sides_of
from analysis.sections.common.names import TEST_TEXT
from analysis.sections.common.perplexity import pair_verdicts
from analysis.sections.common.wording import amount, listing, paragraph, verdict
from analysis.sections.section import Findings, Section, each
from analysis.statistics.comparisons import Comparison, show_p
from study.metrics import MICRO
from study.view import STALENESS


def _gaps(study: Results, setting: str) -> list[Comparison]:
    """Find the pairs' comparisons. One is the other way round if the baseline models time."""
    compared = study.compared(setting, MICRO)
    pairs = study.counterparts[setting].items()
    return [c for pair in pairs if (c := compared.get(pair) or compared.get(pair[::-1]))]


def _other_differences(study: Results, setting: str) -> list[str]:
    networks = study.networks[setting]
    return [
        f"{study.title(model)} also differs from {study.title(other)} in {listing(keys)}, so time "
        "may not explain their gap."
        for model, other in study.counterparts[setting].items()
        if (keys := networks[model].differences(networks[other]))
    ]


def _answer(study: Results) -> str:
    setting = study.main_setting
    sentences = [
        f"On {TEST_TEXT[setting]}, the perplexity of {study.title(c.model)} against "
        f"{study.title(c.baseline)} is {amount(c)}: {verdict(c)}."
        for c in _gaps(study, setting)
    ]
    sentences += _other_differences(study, setting) + [
        f"{study.title(model)} has no counterpart without time in this study."
        for model, network in study.networks[setting].items()
        if network.models_time and model not in study.counterparts[setting]
    ]
    return paragraph(*sentences, caution(study, setting, sides_of(_gaps(study, setting))))


def _findings(study: Results) -> Findings:
    for setting in study.settings:
        pairs = study.counterparts[setting].items()
        yield TEST_TEXT[setting].capitalize(), pair_verdicts(study, setting, pairs)


def pairs_table(study: Results) -> Table:
    """Tabulate each pair's gap in micro perplexity, by setting."""
    gaps = {setting: _gaps(study, setting) for setting in study.all_settings}
    rows: list[list[Cell | str]] = [
        [
            *(study.title(c.model), study.title(c.baseline), setting),
            estimate_cell("{:+z.1f}".format, *c.percents),
            show_p(c.p_holm),
            Cell(verdict(c), verdict=c.significant),
        ]
        for setting, found in gaps.items()
        for c in found
    ]
    columns = [*text_columns("Model", "Against", "Setting"), Column("Perplexity %")]
    columns += [Column("p, Holm"), *text_columns("Verdict")]
    notes = ["Holm's correction covers these pairs, in each setting."]
    if gaps.get(STALENESS):
        notes.append("In the staleness setting these models stop before the validation periods.")
    notes += [caution(study, s, sides_of(found)) for s, found in gaps.items()]
    caption = f"With and without time on {study.heading}"
    return Table(f"with-and-without-time{study.suffix}", caption, columns, rows, notes)


SECTION = Section(
    "with-time",
    "Does time help the same network?",
    "A Transformer or a pretrained model differs from an LSTM in more than time. What time adds "
    "shows against the same network without it.",
    applies=lambda study: any(
        network.models_time for found in study.networks.values() for network in found.values()
    ),
    answer=_answer,
    findings=_findings,
    tables=each(pairs_table),
    in_brief=True,
)
