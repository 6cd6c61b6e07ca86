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
from corpora.dataset import Documents
from corpora.splits.staleness import all_text
from study.view import EXPORT, TFIDF, ModelName, Run, Study

_LOADING = """```python
from study.api import load_model

model = load_model("path/to/this/folder"{options})
```"""
# How other libraries load each form of export
_FORMS = {
    "lstm": "`model.safetensors` loads into the `torch.nn` modules whose sizes are in "
    "`config.json`, and the `tokenizers` library reads text with `tokenizer.json`.",
    "adapter": "`transformers` and `peft` load this folder. The model expects words as the "
    "normalizer of `words.json` writes them, after the `opening` tokens of `scoring.json`.",
    "tfidf": "`vocabulary.json`, `config.json` and `model.safetensors` load into scikit-learn's "
    "`TfidfVectorizer` and `SGDClassifier`.",
    "frozen": "`transformers` loads the folder `encoder`. The mean of its last layer, scaled to "
    "length 1, feeds scikit-learn's `LogisticRegression`, whose weights are `model.safetensors`.",
    "fine-tuned": "`transformers` loads this folder, as a sequence classifier.",
    "pickle": "`pickle` loads `classifier.pkl`, given the libraries and any code of the user's "
    "that it was made with. A pickle can run any code as it is opened, so open it, in either way, "
    "only if you trust whoever made it.",
}


def model_card(
    folder: Study, model: ModelName, trained: Run, holds_text: bool, form: str | None
) -> str:
    """Write the Markdown card of the model that a run trained. Other libraries load its `form`."""
    card = _Card(Results(folder, BASELINE), model, trained)
    study, elsewhere = card.study, "This model opens only in driftstudy."
    if form:
        example = "`docs/export.md` in driftstudy's manual has an example."
        elsewhere = f"Without driftstudy, {_FORMS[form]} {example}"
    opening = f"This is {introduced(study, model)}, trained on {corpus_name(study)}."
    blocks = [
        f"# {for_markdown(f'{study.title(model)} on {study.heading}')}",
        for_markdown(paragraph(opening, standing(study))),
        "## Training text",
        for_markdown(card.training_text()),
        for_markdown(card.vocabulary()),
        for_markdown(card.text_in_folder(holds_text)),
        "## Tested scores",
        for_markdown(card.what_was_tested()),
        *(table.markdown().strip() for table in card.score_tables()),
        "## Recipe",
        for_markdown(card.training()),
        card.recipe().markdown().strip() if trained.record["recipe"] else "",
        "## Use",
        _LOADING.format(options=", allow_pickle=True" if form == "pickle" else ""),
        elsewhere,
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


class _Card:
    """Each method words one part of a card, as plain text or a table."""

    def __init__(self, study: Results, model: ModelName, trained: Run) -> None:
        self.study, self._model, self._run = study, model, trained
        self._setting, self._entry = trained.id.setting, study.folder.models[model.parent]
        self._facts = study.corpus["settings"][self._setting]
        self._data = study.folder.dataset(self._setting)
        self._is_of_every_period = trained.id.stage == EXPORT

    def _amount(self, documents: Documents) -> str:
        """Say how much text the model reads of some documents, and of which periods."""
        if not self.study.dated:
            return f"{counted(len(documents.tokens), 'token')} of running text"
        noun = "document"
        if self._entry.is_classifier and self._data.written:
            documents, noun = self._data.written.one_each(documents), "labelled text"
        first, last = map(self.study.period, (documents.timesteps.min(), documents.timesteps.max()))
        return f"{counted(len(documents), noun)} of {first}{'' if first == last else f' to {last}'}"

    def training_text(self) -> str:
        study, corpus = self.study, self.study.corpus
        amount = self._amount(
            all_text(self._data) if self._is_of_every_period else self._data.train
        )
        holds_out = self._is_of_every_period and not self._entry.is_classifier
        sample = f"The study used a sample of the corpus's {corpus['documents_read']:,} documents."
        return paragraph(
            f"It learnt from {amount}{f', dated by {period_name(study)}' if study.dated else ''}.",
            "A few of them were held out for validation." if holds_out else "",
            sample if corpus["documents"] < corpus["documents_read"] else "",
            corpus["credit"] or "",
        )

    def vocabulary(self) -> str:
        study, facts = self.study, self._facts
        if origin := self._entry.pretrained:
            text = f"text up to {origin.cutoff}" if origin.cutoff else "text of unknown dates"
            return (
                f"It started from {origin.source} at revision {origin.revision}, which was "
                f"pretrained on {text}. That model's licence still applies."
            )
        if self._entry.is_classifier:
            return ""
        if self._entry.own_tokeniser or study.has_open_vocabulary(self._setting):
            return "It spells words in pieces, so no word is unknown to it."
        known = f"It knows {counted(facts['vocabulary'], 'word')}, and reads any other as <unk>."
        if not study.dated:
            return known
        rates = {t: rate for t, rate in enumerate(facts["unknown_rate"]) if rate is not None}
        return (
            f"{known} They were chosen from the text up to "
            f"{study.period(facts['train_timesteps'] - 1)}, and {rates[max(rates)]:.1%} of the "
            f"words of {study.period(max(rates))} are not among them."
        )

    def text_in_folder(self, holds_text: bool) -> str:
        base = self.study.folder.definition.base_model(self._model)
        if holds_text:
            return "Text can be read back from this folder, so sharing it shares the corpus."
        if self._entry.is_classifier and ":" in base:
            return (
                "This folder holds whatever the classifier keeps of its training text, such as a "
                "vocabulary. None of the longest texts was found in it whole."
            )
        if base == TFIDF:
            return (
                "This folder holds no text, but it lists every word of the training text, even a "
                "name or a number that occurs once. Its weights show which labels each word had."
            )
        return (
            "This folder holds no text, only words or their pieces in a vocabulary. Like any "
            "trained model, it may still have learnt phrases by heart."
        )

    def what_was_tested(self) -> str:
        test = f"{TEST_TEXT[self._setting]}: {self._amount(self._data.test)}"
        if self._is_of_every_period:
            tested = (
                "This model has learnt the test text too, so it was not tested. The scores are "
                f"those of the same recipe, trained on {self._amount(self._data.train)} and tested "
                f"on {test}."
            )
        elif self._entry.is_classifier:
            tested = f"The study's classifier was tested on {test}. This one was fitted as it was."
        else:
            seed = "" if self._run.id.seed is None else f", as seed {self._run.id.seed},"
            tested = f"This model was tested{seed} on {test}."
        unigram = self._facts["unigram_perplexity"]
        floor = f"Word frequencies alone give a perplexity of {unigram:.1f}."
        return paragraph(tested, "" if self._entry.is_classifier else floor)

    def score_tables(self) -> Iterator[Table]:
        """Yield the report's tables, in which the model stands beside its rivals and the floors."""
        entry, families = self._entry, []
        if not entry.is_classifier:
            families.append("perplexity")
        # The report classifies some networks on skip-gram vectors, which are not exported.
        if entry.kind != "counts" and not (self._model.update or entry.skip_gram):
            families.append("classification")
        for family in families:
            table = levels_table([self.study], self._setting, family)
            if table and self.study.title(self._model) in (row[0].text for row in table.cells):
                columns = [replace(column, group="") for column in table.columns]
                yield replace(table, caption=family.capitalize(), columns=columns)

    @property
    def _trials(self) -> int:
        return self.study.folder.definition.trial_count(self._run.id.search)

    def training(self) -> str:
        record, size = self._run.record, ""
        choice = f"won a search of {counted(self._trials, 'trial')}" if self._trials else ""
        if self._entry.is_network:
            steps = counted(record["curve"][-1]["step"], "step")
            size = f"The network has {record['parameters']:,} parameters, and trained for {steps}."
        return paragraph(
            f"The recipe {choice or 'was not searched'} in the {self._setting} setting.",
            size,
            f"The study's run is {self._run.id}, whose random seed is {record['random_seed']}.",
        )

    def recipe(self) -> Table:
        record = self._run.record
        rows = [
            [key, str(value), "yes" if self._trials and key in record["params"] else ""]
            for key, value in record["recipe"].items()
        ]
        return Table("recipe", "Settings", text_columns("Key", "Value", "Searched"), rows)
