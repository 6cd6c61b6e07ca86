"""These sections account for a study's runs: their text and time, their code and machines."""

from collections import Counter

from analysis.rendering.table import Column, Table, text_columns
from analysis.results import Results
from analysis.sections.common.wording import counted
from analysis.sections.section import Findings, Section

_USUAL_STAGES = ("search", "finals", "recursive", "classification", "generation")
_UNITS = ((3600, "hours"), (60, "minutes"), (1, "seconds"))


def splits_table(studies: list[Results]) -> Table:
    """Tabulate the sizes of each setting's training, validation and test text."""
    rows = []
    for study in studies:
        for setting in study.all_settings:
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
    usual = _USUAL_STAGES if study.trained else ()
    stages = list(dict.fromkeys([*usual, *(run.id.stage for run in study.folder.runs)]))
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
    note = (
        "Seconds of one worker's time in all finished runs, those of former winners included. "
        "Finals retrain a search's winner on fresh seeds; recursive runs update a trained model."
    )
    return Table(f"cost{study.suffix}", f"Cost on {study.heading}", columns, rows, [note])


def _answer(study: Results) -> str:
    runs = study.folder.runs
    seconds = sum(run.record.get("seconds", 0) for run in runs)
    size, unit = next(step for step in _UNITS if seconds >= 2 * step[0] or step == _UNITS[-1])
    return f"{counted(len(runs), 'run')} took {seconds / size:,.1f} {unit} of one worker's time."


def _missing(study: Results) -> Findings:
    missing, parts = study.folder.missing(), []
    for stage in dict.fromkeys(run.stage for run in missing):
        counts = Counter(study.title(run.model) for run in missing if run.stage == stage)
        parts.append(f"{stage} ({', '.join(f'{title} {n}' for title, n in counts.items())})")
    return [("Missing runs", ["; ".join(parts) + "."] if parts else [])]


COST = Section(
    "cost",
    "What did it cost, and on how much text?",
    answer=_answer,
    findings=_missing,
    tables=lambda studies: [splits_table(studies), *map(cost_table, studies)],
)


def _provenance(study: Results) -> Findings:
    corpus, folder = study.corpus, study.folder
    dropped = "; ".join(f"{reason}: {count:,}" for reason, count in corpus["dropped"].items())
    machines = {f"{r.record['hardware']}" for r in folder.runs if r.record.get("hardware")}
    limit = study.config.time_limit
    sizing = f"sized for {limit}" if limit else f"{study.config.budget} budget"
    facts = [
        ("Study", f"{folder.name}, {sizing}, seed {study.config.seed}"),
        ("Source", corpus["source"]),
        ("Credit", corpus["credit"]),
        ("Fingerprint", corpus["fingerprint"]),
        ("Dropped", dropped),
        *(("Note", note) for note in corpus["notes"]),
        ("Workers' hardware", "; ".join(sorted(machines))),
    ]
    for entry in folder.provenance:
        libraries = ", ".join(f"{name} {version}" for name, version in entry["libraries"].items())
        version, commit = (entry[key] or "unknown" for key in ("version", "commit"))
        code = f"driftstudy {version}, commit {commit}"
        facts += [
            ("Run", f"{entry['started']}: {entry['command']}"),
            ("With", f"{code}; Python {entry['python']}, {libraries}; workers: {entry['workers']}"),
        ]
    return [(name, [value]) for name, value in facts if value]


PROVENANCE = Section(
    "provenance", "Where did the text and the runs come from?", findings=_provenance
)
