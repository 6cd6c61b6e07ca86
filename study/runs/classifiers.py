"""These are the runs of the classifiers that read texts as they were written.

`study.runs.classification` has those that read a network's features.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from corpora.dataset import Dataset, Documents, Written
from corpora.errors import InputError
from corpora.splits.labelling import label_updates, labelled_until
from corpora.splits.staleness import all_text, cutoff_labels
from models.estimators.classifier import ClassifierSpec, Inputs, TextClassifier
from models.estimators.registry import find_classifier
from study.runs import payloads
from study.runs.work import Work
from study.search.objectives import as_loss, classifier_scores
from study.store.ids import STALENESS, VECTORS, LabellingPart, part_timestep


def run_embedding(work: Work) -> None:
    """Store the vector of every labelled text, for all the runs of a frozen encoder."""
    written = _written(work)
    texts = written.texts(np.arange(len(written)))
    vectors = _spec(work).embed(work.job.recipe, texts, work.device.type)
    work.files[VECTORS] = payloads.vector_bytes(vectors)


def run_trial(work: Work) -> None:
    """Score a classifier on validation text, or record the trial as failed if its values fail.

    As with a network, the values are blamed only on the last attempt, and if others have worked.
    """
    try:
        _validate(work, _fit(work, work.data.train))
    except InputError as error:
        if not work.job.last_attempt or not work.job.proven_recipe:
            raise
        work.record.update(
            {"state": "failed", "error": str(error), "valid_loss": None, "curve": []}
        )


def run_final(work: Work) -> None:
    """Fit on the training text, and store the labels of the validation and test text."""
    data, classifier = work.data, _fit(work, work.data.train)
    _validate(work, classifier)
    held_out = replace(data, valid=_scored(work, data.valid), test=_scored(work, data.test))
    work.files["predictions.parquet"] = _predictions(work, classifier, held_out)


def run_cutoff(work: Work) -> None:
    """Fit on a fixed number of the latest labels up to a cut-off, and classify every period."""
    job = work.job
    train, test = cutoff_labels(work.data, part_timestep(job.id.part), job.seed)
    if len(train) and len(test):
        data = _testing(work.data, test)
        work.files["predictions.parquet"] = _predictions(work, _fit(work, train), data)


def run_labelling(work: Work) -> Iterator[None]:
    """Label some texts of each period, refit after each, and classify the periods that follow.

    An interval of several periods uses some of the same fits, so one run serves every interval.
    """
    job, part = work.job, LabellingPart.parse(work.job.id.part)
    tables = []
    for last, future in label_updates(work.data, job.definition.staleness_schedule, *part):
        classifier = _fit(work, labelled_until(work.data, last, *part, job.seed))
        data = _testing(work.data, future)
        table = payloads.prediction_table(data, classifier.predict(_inputs(work, future)))
        tables.append(table.append_column("labelled_until", [np.full(len(table), last)]))
        yield  # so that the run reports, and is not taken to have stalled
    if tables:
        work.files["predictions.parquet"] = payloads.table_bytes(pa.concat_tables(tables))


def run_export(work: Work) -> None:
    """Fit on the labels of every period, and store the classifier.

    If it cannot be saved, that is recorded: trying again would leave the study unfinished for ever.
    """
    classifier = _fit(work, all_text(work.data))
    try:
        work.files["weights.pt"] = payloads.tensor_bytes(classifier.state_dict())
    except InputError as error:
        work.record.update({"state": "failed", "error": str(error)})


RUNS: dict[str, Callable[[Work], Iterator[None] | None]] = {
    "embedding": run_embedding,
    "search": run_trial,
    "finals": run_final,
    "cutoffs": run_cutoff,
    "labelling": run_labelling,
    "export": run_export,
}


def _spec(work: Work) -> ClassifierSpec:
    return find_classifier(work.job.base, work.job.recipe)


def _written(work: Work) -> Written:
    assert work.data.written is not None
    return work.data.written


def _scored(work: Work, documents: Documents) -> Documents:
    """Beside networks, a long text counts once for each of its documents, as it does for them."""
    if work.job.id.setting == STALENESS:
        return _written(work).one_each(documents)
    return documents.labelled()


def _inputs(work: Work, documents: Documents) -> Inputs:
    numbers = _written(work).numbers_of(documents)
    if VECTORS in work.job.files:
        return payloads.load_vectors(work.job.files[VECTORS], numbers)
    return _written(work).texts(numbers)


def _fit(work: Work, documents: Documents) -> TextClassifier:
    job, train = work.job, _written(work).one_each(documents)
    inputs = _inputs(work, train)
    return TextClassifier(
        _spec(work), job.recipe, work.data, inputs, train, job.seed, work.device.type
    )


def _validate(work: Work, classifier: TextClassifier) -> None:
    """Record the scores on validation text, if it has labels. A classifier has no perplexity."""
    data, objective = work.data.without_test(), work.job.definition.objective(work.job.id.search)
    work.record.update({"curve": [], "valid_loss": None})
    if len(valid := _scored(work, data.valid)):
        scores = classifier_scores(
            valid, classifier.predict(_inputs(work, valid)), data.multi_label
        )
        work.record.update({"valid_scores": scores, "objective_score": scores[objective]})
        work.record["objective_loss"] = as_loss(objective, scores[objective])


def _testing(data: Dataset, documents: Documents) -> Dataset:
    return replace(data, valid=documents.take([]), test=documents)


def _predictions(work: Work, classifier: TextClassifier, data: Dataset) -> bytes:
    predicted = classifier.predict(_inputs(work, data.valid.followed_by(data.test)))
    return payloads.table_bytes(payloads.prediction_table(data, predicted))
