"""The paper's Tables 1 to 4, the published figures beside them, and their comparisons."""

import math
from collections.abc import Iterable, Sequence

from analysis.rendering.table import BLANK, Cell, Column, Table, text_columns
from analysis.results.published import PUBLISHED, obstacles, published_figures
from analysis.results.study import Level, Results
from analysis.statistics.metrics import METRICS, Metric
from analysis.statistics.verdicts import BETTER, WORSE, Comparison, show_p
from study.folder import FLOORS, parent_model

PAPER_TABLES = {
    ("modeling", "perplexity"): 1,
    ("modeling", "classification"): 2,
    ("prediction", "perplexity"): 3,
    ("prediction", "classification"): 4,
}
_SUBJECTS = {
    "perplexity": "perplexity",
    "known": "perplexity over known words",
    "classification": "classification",
    "trend": "gain against distance from training",
}
SUBWORDS = (
    "With subwords, perplexity is per word and every rare word must be spelt out. It cannot be "
    "compared with that of a closed vocabulary, which only has to predict <unk>."
)
MARKS = {BETTER: "*", WORSE: "†"}


def _interval(low: float, high: float, metric: Metric, sign: str = "", digits: int = 0) -> str:
    if math.isnan(low):
        return ""
    return f"[{metric.show(low, sign, digits)}, {metric.show(high, sign, digits)}]"


def level_cell(level: Level | None, metric: Metric, comparison: Comparison | None = None) -> Cell:
    if level is None:
        return Cell(BLANK)
    tone = comparison.tone if comparison else ""
    ends = _interval(level.low, level.high, metric)
    return Cell(metric.show(level.mean), ends, MARKS.get(tone, ""), tone)


def _titles(shown: Iterable[tuple[Results, Iterable[str]]]) -> dict[str, str]:
    """The rows of a table: trained models, then recursive ones, then floors."""
    titles = {model: study.title(model) for study, models in shown for model in models}
    order = sorted(titles, key=lambda model: (model in FLOORS, parent_model(model) != model))
    return {model: titles[model] for model in order}


def _heading(metric: Metric) -> str:
    return metric.title + (" %" if metric.percent else "")


def levels_table(studies: list[Results], setting: str, family: str) -> Table | None:
    """Every model's means and intervals, corpora side by side."""
    shown = [
        (study, metric, study.levels[setting, name])
        for study in studies
        for name, metric in METRICS.items()
        if metric.family == family and (setting, name) in study.levels
    ]
    if not shown:
        return None
    rows = []
    for model, title in _titles((study, levels) for study, _, levels in shown).items():
        cells = [
            level_cell(
                levels.get(model), m, study.compared(setting, m).get((model, study.baseline))
            )
            for study, m, levels in shown
        ]
        rows.append([Cell(title), *cells])
    columns = text_columns("Model") + [Column(_heading(m), study.heading) for study, m, _ in shown]
    notes = level_notes([(study, levels) for study, _, levels in shown], rows, family)
    name, caption = f"{setting}-{family}", f"{setting.capitalize()} {_SUBJECTS[family]}"
    if number := PAPER_TABLES.get((setting, family)):
        name, caption = f"table{number}-{name}", f"Table {number}. {caption}"
    return Table(name, caption, columns, rows, notes)


def level_notes(
    shown: list[tuple[Results, dict[str, Level]]], rows: Sequence[Sequence[Cell | str]], family: str
) -> list[str]:
    direction, first = "Higher" if family == "classification" else "Lower", shown[0][0]
    notes = [
        f"{direction} is better. Mean over seeds, with a 95% interval for seeds and documents."
    ]
    if any(isinstance(cell, Cell) and cell.mark for row in rows for cell in row):
        notes.append(
            f"* better, † worse than {first.title(first.baseline)} after Holm's "
            "correction. The test pairs documents, so overlapping intervals can still differ."
        )
    if family != "classification" and any("subwords" in study.corpus for study, _ in shown):
        notes.append(SUBWORDS)
    return notes + list(dict.fromkeys(_seed_note(*entry) for entry in shown))


def _seed_note(study: Results, levels: dict[str, Level]) -> str:
    counts = {model: level.seeds for model, level in levels.items() if level.seeds}
    if not counts:
        return f"{study.heading}: floors only."
    most = max(counts.values())
    fewer = ", ".join(f"{study.title(model)} {n}" for model, n in counts.items() if n < most)
    note = f"{study.heading}: {most} seed{'s' * (most > 1)}{f' ({fewer})' if fewer else ''}."
    if 1 in counts.values():
        note += " With one seed, seed noise is unknown and the interval covers documents only."
    return note


def published_table(studies: list[Results], setting: str, family: str) -> Table | None:
    """Ours beside the paper's. Like the authors', ours include the validation timestep here."""
    suffix = "_with_valid" if setting == "prediction" else ""
    columns, shown, notes = text_columns("Model"), [], []
    classification = family == "classification"
    for study in studies:
        corpus = study.corpus["builtin"]
        measured = any(METRICS[name].family == family for s, name in study.levels if s == setting)
        if corpus not in PUBLISHED or not measured:
            continue
        reasons = obstacles(study.corpus, study.config, classification)
        standing = "not comparable" if reasons else "comparable"
        why = "; ".join(reasons) or "the authors' text, splits, network size and steps"
        notes.append(f"{study.heading} is {standing}: {why}.")
        for name in PUBLISHED[corpus]["metrics"]:
            if (metric := METRICS[name]).family == family:
                ours = study.levels.get((setting, name + suffix), {})
                shown.append((study, metric, ours, published_figures(corpus, setting, name)))
                group = f"{study.heading}: {standing}"
                columns += [
                    Column(f"{_heading(metric)}, {who}", group) for who in ("ours", "paper")
                ]
    if not shown:
        return None
    rows = []
    for model, title in _titles((study, theirs) for study, *_, theirs in shown).items():
        row = [Cell(title)]
        for _, metric, ours, theirs in shown:
            row += [
                Cell(level_cell(ours.get(model), metric).text),
                Cell(metric.show(theirs[model])),
            ]
        rows.append(row)
    if suffix:
        notes.append("Here our figures include the validation timestep, as the authors' do.")
    if not classification:
        notes.append("We score an end token, which the authors' code does not add.")
        if not suffix and any(study.corpus["builtin"] == "nyt" for study in studies):
            notes.append("The paper's macro figure for DT on NYT is probably a misprint.")
    number = PAPER_TABLES[setting, family]
    caption = f"{setting.capitalize()} {_SUBJECTS[family]} beside the paper's Table {number}"
    return Table(f"table{number}-published", caption, columns, rows, notes)


def comparisons_table(study: Results, setting: str, family: str, suffix: str) -> Table | None:
    """One family of tests: the unit of Holm's correction."""
    comparisons = study.comparisons.get((setting, family))
    if not comparisons:
        return None
    trend = family == "trend"
    rows: list[list[Cell | str]] = []
    for c in comparisons:
        digits = 0 if trend or c.metric.is_score else 1
        low, high = c.ends
        gap = Cell(
            c.metric.show(c.gap.value, "+", digits), _interval(low, high, c.metric, "+", digits)
        )
        relative = [] if trend or c.metric.is_score else [c.size(c.gap.value, "+")]
        names = [study.title(c.model), study.title(c.baseline), _heading(c.metric)]
        verdict = Cell(c.verdict, tone=c.tone)
        rows.append([*names, gap, *relative, show_p(c.gap.p), show_p(c.p_holm), verdict])
    numbers = ["Difference", *(["Relative"] if relative else []), "p", "p, Holm"]
    columns = text_columns("Model", "Against", "Metric") + [Column(title) for title in numbers]
    notes = [
        "Model less baseline, with a 95% interval before correction. Verdicts follow Holm's "
        f"correction over this table's {comparisons[0].tests} tests."
    ]
    if trend:
        notes.append(
            "A negative slope means that the model's perplexity falls relative to the other's."
        )
    caption = f"Comparisons on {study.heading}: {setting} {_SUBJECTS[family]}"
    name = f"comparisons-{setting}-{family}{suffix}"
    return Table(name, caption, columns + text_columns("Verdict"), rows, notes)
