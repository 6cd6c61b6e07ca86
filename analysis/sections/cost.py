"""This section shows how much text and computing time a study used."""

from analysis.rendering.table import Column, Table, text_columns
from analysis.results import Results
from analysis.sections.section import Section

_USUAL_STAGES = ("search", "finals", "recursive", "classification", "generation")


def splits_table(studies: list[Results]) -> Table:
    rows = []
    for study in studies:
        for setting in study.settings:
            facts = study.corpus["settings"][setting]
            counts = [facts["documents"][split] for split in ("train", "valid", "test")]
            counts += [facts["tokens"]["train"], facts["vocabulary"], facts["repeated"]["test"]]
            unigram = f"{facts['unigram_perplexity']:.1f}"
            rows.append([study.heading, setting, *(f"{count:,}" for count in counts), unigram])
    titles = ["Train", "Valid", "Test", "Tokens", "Vocabulary", "Repeated", "Unigram"]
    columns = [*text_columns("Corpus", "Setting"), *map(Column, titles)]
    note = (
        "Train, valid and test count documents; tokens are those of training. Repeated: test "
        "documents whose text is also in training. Unigram: test perplexity of word frequencies."
    )
    return Table("splits", "The text that was used", columns, rows, [note])


def cost_table(study: Results) -> Table:
    """Add up the seconds by model and stage, with a column for any further stage that ran."""
    stages = list(dict.fromkeys([*_USUAL_STAGES, *(run.id.stage for run in study.folder.runs)]))
    seconds: dict[str, dict[str, float]] = {}
    for run in study.folder.runs:
        for model in (run.id.model, ""):
            spent = seconds.setdefault(model, dict.fromkeys(stages, 0.0))
            spent[run.id.stage] += run.record.get("seconds", 0)
    rows = [
        [
            study.title(model) or "All",
            *(f"{s:,.1f}" for s in (*spent.values(), sum(spent.values()))),
        ]
        for model in [*study.models, ""]
        if (spent := seconds.get(model, {}))
    ]
    columns = text_columns("Model") + [Column(stage.capitalize()) for stage in (*stages, "total")]
    note = "Seconds of one worker's time in all finished runs, those of former winners included."
    return Table(f"cost{study.suffix}", f"Cost on {study.heading}", columns, rows, [note])


SECTION = Section(
    "cost",
    "Data and cost",
    tables=lambda studies: [splits_table(studies), *map(cost_table, studies)],
)
