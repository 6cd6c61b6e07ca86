"""A model card says what an exported model is, what it learnt from and how it was tested."""

from collections.abc import Iterator
from dataclasses import replace

from analysis.rendering.escaping import for_markdown
from analysis.rendering.table import Table, text_columns
from analysis.results import Results
from analysis.sections.common.caveats import standing
from analysis.sections.common.names import TEST_TEXT, corpus_name, introduced
from analysis.sections.common.tables import levels_table
from analysis.sections.common.wording import counted, paragraph, period_name
from analysis.statistics.comparisons import BASELINE
from study.view import EXPORT, ModelName, Run, Study

_LOADING = """```python
from study.api import load_model

model = load_model("path/to/this/folder")
```"""
_OTHER_LIBRARIES = {
    None: "No other library computes this model, so it opens only in driftstudy.",
    "torch": "Without driftstudy, `model.safetensors` loads into the `torch.nn` modules whose "
    "sizes are in `config.json`, and the `tokenizers` library reads text with `tokenizer.json`.",
    "transformers": "Without driftstudy, `transformers` and `peft` load this folder. The model "
    "expects words as the normalizer of `words.json` writes them, after the `opening` tokens of "
    "`scoring.json`.",
}


def model_card(
    folder: Study, model: ModelName, trained: Run, with_text: bool, library: str | None
) -> str:
    """Write the Markdown card of the model that a run trained, which `library` also loads."""
    study, setting = Results(folder, BASELINE), trained.id.setting
    opening = f"This is {introduced(study, model)}, trained on {corpus_name(study)}."
    examples = "`docs/export.md` in driftstudy's manual has an example." if library else ""
    blocks = [
        f"# {for_markdown(f'{study.title(model)} on {study.heading}')}",
        for_markdown(paragraph(opening, standing(study))),
        "## Training text",
        *map(for_markdown, _training_text(study, trained, with_text)),
        "## Tested scores",
        for_markdown(_what_was_tested(study, trained)),
        *(table.markdown().strip() for table in _score_tables(study, setting, model)),
        "## Recipe",
        _recipe(study, model, trained).markdown().strip(),
        "## Use",
        _LOADING,
        paragraph(_OTHER_LIBRARIES[library], examples),
    ]
    return "\n\n".join(blocks) + "\n"


def _span(study: Results, first: int, last: int) -> str:
    return study.period(first) + (f" to {study.period(last)}" if last > first else "")


def _training_text(study: Results, trained: Run, with_text: bool) -> Iterator[str]:
    corpus, setting = study.corpus, trained.id.setting
    facts, is_of_every_period = corpus["settings"][setting], trained.id.stage == EXPORT
    if not study.dated:
        amount = f"It learnt from {counted(facts['tokens']['train'], 'token')} of running text."
    else:
        data = study.folder.dataset(setting)
        splits = (data.train, data.valid, data.test) if is_of_every_period else (data.train,)
        timesteps = [timestep for split in splits for timestep in split.timesteps.tolist()]
        amount = (
            f"It learnt from {counted(len(timesteps), 'document')} of "
            f"{_span(study, min(timesteps), max(timesteps))}, dated by {period_name(study)}."
        )
    checks = "A few of them were held out, to choose the best point of training."
    sample = f"The study used a sample of the corpus's {corpus['documents_read']:,} documents."
    is_sample = corpus["documents"] < corpus["documents_read"]
    yield paragraph(
        amount,
        checks if is_of_every_period else "",
        sample if is_sample else "",
        corpus["credit"] or "",
    )
    yield _vocabulary(study, trained)
    if with_text:
        yield "This folder holds the study's text, so sharing the folder shares the corpus."
    else:
        yield (
            "This folder holds the vocabulary but none of the text. Like any trained model, it may "
            "still have learnt phrases by heart."
        )


def _vocabulary(study: Results, trained: Run) -> str:
    setting = trained.id.setting
    facts, entry = study.corpus["settings"][setting], study.folder.models[trained.id.parent]
    if pretrained := entry.pretrained:
        text = f"text up to {pretrained.cutoff}" if pretrained.cutoff else "text of unknown dates"
        return (
            f"It started from {pretrained.source} at revision {pretrained.revision}, which was "
            f"pretrained on {text}. That model's licence still applies."
        )
    if entry.own_tokeniser or study.has_open_vocabulary(setting):
        return "It spells words in pieces, so no word is unknown to it."
    known = f"It knows {counted(facts['vocabulary'], 'word')}, and reads any other as <unk>."
    if not study.dated:
        return known
    last, rate = max((t, rate) for t, rate in enumerate(facts["unknown_rate"]) if rate is not None)
    return (
        f"{known} They were chosen from the text up to "
        f"{study.period(facts['train_timesteps'] - 1)}, and {rate:.1%} of the words of "
        f"{study.period(last)} are not among them."
    )


def _what_was_tested(study: Results, trained: Run) -> str:
    setting = trained.id.setting
    facts, periods = study.corpus["settings"][setting], study.tested_periods(setting)
    test = TEST_TEXT[setting]
    if study.dated:
        test += f" ({_span(study, periods[0], periods[-1])})"
    if trained.id.stage == EXPORT:
        subject = (
            "These weights have learnt the test text too, so they were not tested. The scores are "
            "those of the same recipe and vocabulary, trained on "
            f"{counted(facts['documents']['train'], 'document')} up to "
            f"{study.period(facts['train_timesteps'] - 1)} and tested on {test}."
        )
    else:
        subject = f"These weights are seed {trained.id.seed} of those that were tested on {test}."
    return (
        f"{subject} Word frequencies alone give a perplexity of {facts['unigram_perplexity']:.1f}."
    )


def _score_tables(study: Results, setting: str, model: ModelName) -> Iterator[Table]:
    """Yield the report's tables, in which the model stands beside its rivals and the floors."""
    # The report classifies some models on skip-gram vectors, which are not exported.
    classifies = not model.update and not study.folder.models[model].skip_gram
    for family in ("perplexity", "classification") if classifies else ("perplexity",):
        if table := levels_table([study], setting, family):
            columns = [replace(column, group="") for column in table.columns]
            yield replace(table, caption=family.capitalize(), columns=columns)


def _recipe(study: Results, model: ModelName, trained: Run) -> Table:
    record, trials = trained.record, study.config.trials
    rows = [
        [key, str(value), "searched" if trials and key in record["params"] else ""]
        for key, value in record["recipe"].items()
    ]
    choice = f"The best of {counted(trials, 'trial')}" if trials else "Without a search"
    caption = f"{choice}, in the {trained.id.setting} setting"
    size = (
        f"{study.title(model.parent)} has {record['parameters']:,} parameters, and trained for "
        f"{counted(record['curve'][-1]['step'], 'step')} from the seed {record['random_seed']}, "
        f"as the study's run {trained.id}."
    )
    return Table("recipe", caption, text_columns("Key", "Value", "Note"), rows, [size])
