"""These runs predict documents' labels from each model's features, and without any model."""

from typing import Any

from models.recipe import Scale
from models.tasks.classification import classify
from models.tasks.floors import floor_predictions
from models.tasks.skipgram import skip_gram_features
from study.runs import payloads
from study.runs.work import Work
from study.store.ids import FLOORS


def run_classification(work: Work) -> None:
    """Fit a linear classifier on training documents, and store its labels of the held-out ones."""
    if work.job.id.model in FLOORS:
        predictions = floor_predictions(work.job.id.model, work.data)
    else:
        train, held_out, valid = _features(work)
        predictions = classify(train, held_out, work.data, work.job.seed, valid)
    work.record["classifier"] = predictions.details
    work.files |= payloads.prediction_files(work.data, predictions.predicted)


def _features(work: Work) -> tuple[Any, Any, Any]:
    """Give features of training and held-out text, and a -F model's parent's of validation text."""
    job, data = work.job, work.data
    if job.definition.models[job.id.parent].skip_gram:
        scale = Scale(**job.definition.config.network.model_dump())
        filtering = job.id.update is not None
        return *skip_gram_features(work.spec, data, scale, job.seed, work.device, filtering), None
    model = work.trained_model()
    train = model.mean_vectors(data.train)
    if job.id.update:
        followed = payloads.load_array(job.files["features.npy"])
        return train, followed[:, : train.shape[1]], model.mean_vectors(data.valid)
    return train, model.mean_vectors(data.valid.followed_by(data.test)), None
