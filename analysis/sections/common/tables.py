"""This module makes the tables of a family of metrics, such as the paper's Tables 1 to 4."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from analysis.rendering.table import BLANK, Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.results.published import PUBLISHED, departures, published_figures
from analysis.results.recipes import overrides, trained_recipes
from analysis.results.study import Level
from analysis.sections.common.leaks import caution, sides_of
from analysis.sections.common.names import SUBWORDS
from analysis.sections.common.wording import counted, listing, paragraph, verdict
from analysis.sections.section import Tables
from analysis.statistics.comparisons import BETTER, WORSE, Comparison, show_p
from study.metrics import DATED, METRICS, SLOPE, Metric
from study.view import FLOORS, NGRAM, RECURSIVE, TFIDF, ModelName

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
_MARKS = {BETTER: "*", WORSE: "†"}
_CHOICES: dict[str | None, str] = {
    RECURSIVE: "adapts at rate {learning_rate:.3g} for at most {steps} steps a period",
    "cache": "remembers {window:,} tokens, with θ = {sharpness:g} and λ = {share:g}",
    "dynamic": "learns every {segment} tokens, with η = {learning_rate:g} and λ = {decay:g}",
}


def _subject(setting: str, family: str) -> str:
    return f"{setting} {_SUBJECTS[family]}".removeprefix("static ")


def marked(cell: Cell, comparison: Comparison | None) -> Cell:
    """Give a cell the verdict and the footnote sign of a significant difference."""
    outcome = comparison.significant if comparison else ""
    return replace(cell, verdict=outcome, mark=_MARKS.get(outcome, ""))


def level_cell(level: Level | None, metric: Metric, comparison: Comparison | None = None) -> Cell:
    """Make the cell of a model's level, marked by its comparison with the baseline."""
    if level is None:
        return Cell(BLANK)
    return marked(estimate_cell(metric.show, level.mean, level.low, level.high), comparison)


def _titles(shown: Iterable[tuple[Results, Iterable[str]]]) -> dict[str, str]:
    """Name a table's rows: trained models, then updated ones, then floors."""
    titles = {model: study.title(model) for study, models in shown for model in models}
    order = sorted(
        titles,
        key=lambda model: (model in FLOORS, model in (NGRAM, TFIDF), bool(ModelName(model).update)),
    )
    return {model: titles[model] for model in order}


def levels_table(studies: list[Results], setting: str, family: str) -> Table | None:
    """Tabulate every model's means and intervals, with the corpora side by side."""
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
        cells = []
        for study, metric, levels in shown:
            comparison = study.compared(setting, metric).get((model, study.baseline))
            cells.append(level_cell(levels.get(model), metric, comparison))
        rows.append([Cell(title), *cells])
    columns = text_columns("Model") + [Column(m.heading, study.heading) for study, m, _ in shown]
    notes = level_notes(shown, rows)
    # In the first note, as the terminal shows only two
    notes[0] = paragraph(notes[0], *(caution(s, setting, levels) for s, _, levels in shown))
    name, caption = f"{setting}-{family}", _subject(setting, family).capitalize()
    if number := PAPER_TABLES.get((setting, family)):
        name, caption = f"table{number}-{name}", f"Table {number}. {caption}"
    return Table(name, caption, columns, rows, notes, folded=not number)


def level_notes(
    shown: list[tuple[Results, Metric, dict[str, Level]]], rows: Sequence[Sequence[Cell | str]]
) -> list[str]:
    """Write the notes under a table of levels, about only what its rows contain."""
    first, leading, _ = shown[0]
    opposed = {m.title: None for _, m, _ in shown if m.direction is not leading.direction}
    exception = f", except in {listing(opposed)}" if opposed else ""
    cells = [cell for row in rows for cell in row if isinstance(cell, Cell)]
    noise = listing(dict.fromkeys(listing(study.noise()) for study, *_ in shown), "or for")
    interval = f", with a 95% interval for {noise}" if any(c.interval for c in cells) else ""
    notes = [
        f"{leading.direction.name.capitalize()} is better{exception}. Mean over seeds{interval}."
    ]
    if leading.family in ("perplexity", "known") and first.dated:
        notes[0] = paragraph(notes[0], "Micro weighs all words the same, and macro all periods.")
    if any(cell.mark for cell in cells):
        notes.append(
            f"* better, † worse than {first.title(first.baseline)} after Holm's "
            "correction. The test pairs documents, so overlapping intervals can still differ."
        )
    if leading.scale.relative and any("subwords" in study.corpus for study, *_ in shown):
        notes.append(SUBWORDS)
    return [*notes, paragraph(*(_seed_note(study, levels) for study, _, levels in shown))]


def _seed_note(study: Results, levels: dict[str, Level]) -> str:
    counts = {model: level.seeds for model, level in levels.items() if level.seeds}
    if not counts:
        return f"{study.heading}: no trained model has a result yet." if study.trained else ""
    most = max(counts.values())
    fewer = ", ".join(f"{study.title(model)} {n}" for model, n in counts.items() if n < most)
    note = f"{study.heading}: {counted(most, 'seed')}{f' ({fewer})' if fewer else ''}."
    if 1 in counts.values():
        return paragraph(note, "With one seed, seed noise is unknown, and intervals leave it out.")
    return note


def published_table(studies: list[Results], setting: str, family: str) -> Table | None:
    """Put our figures beside the paper's, with the validation timestep included as in theirs."""
    suffix = "_with_valid" if setting == "prediction" else ""
    columns, shown, notes = text_columns("Model"), [], []
    classification = family == "classification"
    for study in studies:
        corpus = study.corpus["builtin"]
        measured = any(METRICS[name].family == family for s, name in study.levels if s == setting)
        if corpus not in PUBLISHED or not measured:
            continue
        trained = trained_recipes(study, setting)
        recipes = {
            model: trained[model] for model in PUBLISHED[corpus][setting] if model in trained
        }
        changed = [key for model in recipes for key in overrides(study, model)]
        options = study.config.corpus
        reasons = departures(study.corpus, options, recipes.values(), changed, classification)
        standing = "not comparable" if reasons else "comparable"
        why = "; ".join(reasons) or "the authors' text, splits, network size and steps"
        notes.append(f"{study.heading} is {standing}: {why}.")
        for name in PUBLISHED[corpus]["metrics"]:
            if (metric := METRICS[name]).family == family:
                ours = study.levels.get((setting, name + suffix), {})
                shown.append((study, metric, ours, published_figures(corpus, setting, name)))
                group = f"{study.heading}: {standing}"
                columns += [Column(f"{metric.heading}, {who}", group) for who in ("ours", "paper")]
    if not shown:
        return None
    rows = []
    for model, title in _titles((study, theirs) for study, *_, theirs in shown).items():
        row = [Cell(title)]
        for _, metric, ours, theirs in shown:
            row += map(Cell, [level_cell(ours.get(model), metric).text, metric.show(theirs[model])])
        rows.append(row)
    if suffix:
        notes.append("Here our figures include the validation period, as the authors' do.")
    if not classification:
        if any(study.corpus["scores_ends"] for study in studies):
            notes.append("We score an end token, which the authors' code does not add.")
        if not suffix and any(study.corpus["builtin"] == "nyt" for study in studies):
            notes.append("The paper's macro figure for DT on NYT is probably a misprint.")
    number = PAPER_TABLES[setting, family]
    caption = f"{_subject(setting, family).capitalize()} beside the paper's Table {number}"
    return Table(f"table{number}-published", caption, columns, rows, notes)


def comparisons_table(study: Results, setting: str, family: str) -> Table | None:
    """Tabulate one family of metrics' comparisons."""
    if not (comparisons := study.comparisons.get((setting, family))):
        return None
    relatives = any(c.metric.scale.relative for c in comparisons)
    rows: list[list[Cell | str]] = []
    for c in comparisons:
        show = partial(c.metric.show, sign="+", extra_digits=int(c.metric.scale.relative))
        gap = estimate_cell(show, *c.differences)
        relative = [c.size if c.metric.scale.relative else BLANK] if relatives else []
        names = [study.title(c.model), study.title(c.baseline), c.metric.heading]
        said = Cell(verdict(c), verdict=c.significant)
        rows.append([*names, gap, *relative, show_p(c.gap.p), show_p(c.p_holm), said])
    numbers = ["Difference", *(["Relative"] if relatives else []), "p", "p, Holm"]
    columns = text_columns("Model", "Against", "Metric") + [Column(title) for title in numbers]
    notes = ["The difference is the model's value less the other's."]
    if not all(math.isnan(c.gap.margin) for c in comparisons):
        notes.append("Its 95% interval is not corrected for making many comparisons.")
    if any(c.tests > 1 for c in comparisons):
        notes.append(
            "Verdicts follow Holm's correction: among the comparisons that one headline answers, "
            "and for all others over the whole table."
        )
    if comparisons[0].metric.scale is SLOPE:
        notes.append(
            "A negative slope means that the model's perplexity falls relative to the other's."
        )
    notes.append(caution(study, setting, sides_of(comparisons)))
    caption = f"Comparisons on {study.heading}: {_subject(setting, family)}"
    name = f"comparisons-{setting}-{family}{study.suffix}"
    return Table(name, caption, columns + text_columns("Verdict"), rows, notes, folded=True)


def family_tables(studies: list[Results], family: str, settings: Sequence[str] = DATED) -> Tables:
    """Make a family's tables of levels, of published figures and of comparisons."""
    for setting in settings:
        yield levels_table(studies, setting, family)
        if (setting, family) in PAPER_TABLES:
            yield published_table(studies, setting, family)
        yield from (comparisons_table(study, setting, family) for study in studies)


def parameter_count(study: Results, setting: str, model: str) -> str:
    """Write the number of a model's parameters, or a dash if it has not been trained."""
    finals = study.folder.results("finals", setting, ModelName(model).parent)
    return f"{finals[0].record['parameters']:,}" if finals else BLANK


def choice_notes(study: Results, setting: str) -> list[str]:
    """Say which values each updated model chose on validation text."""
    runs = {model: study.folder.choice(model) for model in study.updated}
    return [
        f"{study.title(model)} {_CHOICES[model.update].format_map(run.record['choice'])}."
        for model, run in runs.items()
        if run and run.id.setting == setting and model.update in _CHOICES
    ]
