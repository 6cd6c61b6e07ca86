"""This stage predicts documents' labels from each model's features, and without any model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from study.records import FLOORS, RECURSIVE, STALENESS, ModelName, RunId
from study.records.stored import followers
from study.stages.stage import Job, Needs, Outline, Planned, Stage

if TYPE_CHECKING:
    from study.folder import StudyFolder
    from study.stages.work import Work


class Classification(Stage):
    """Each run fits a linear classifier on training documents, and labels the held-out ones."""

    reads = ("weights.pt", "features.npy")

    def plan(self, outline: Outline, setting: str) -> Planned:
        """Classify with every final, its -F model and the floors, if the setting has labels."""
        if not outline.labelled or setting in (STALENESS, *outline.study.get("unlabelled", ())):
            return
        for model in outline.config["models"]:
            updated = followers(outline.study, setting, model)
            names = [ModelName(model), *(name for name in updated if name.update == RECURSIVE)]
            for name in names:
                if outline.study["models"][model]["skip_gram"]:
                    for seed in range(outline.config["seeds"]):
                        yield RunId("classification", setting, name, seed=seed), ()
                    continue
                for final in outline.usable_finals(setting, model):
                    followed = final._replace(stage="recursive", model=name)
                    needs = (final, followed) if name.update else (final,)
                    yield followed._replace(stage="classification"), needs
        yield from ((RunId("classification", setting, floor), ()) for floor in FLOORS)

    def priority(self, run_id: RunId) -> int:
        """Put the skip-gram runs first, since they take longest."""
        return int(run_id.trial is not None)

    def job(self, folder: StudyFolder, run_id: RunId, needs: Needs) -> Job:
        """Say whether the features are skip-gram vectors."""
        job = super().job(folder, run_id, needs)
        job.extras["skip_gram"] = bool(job.base) and folder.models[run_id.parent]["skip_gram"]
        return job

    def run(self, work: Work) -> None:
        """Store the predicted labels of every held-out document that has labels."""
        from models.tasks.classification import classify
        from models.tasks.floors import floor_predictions
        from study.stages import payloads

        if work.job.id.model in FLOORS:
            predictions = floor_predictions(work.job.id.model, work.data)
        else:
            train, held_out, valid = _features(work)
            predictions = classify(train, held_out, work.data, work.job.seed, valid)
        work.record["classifier"] = predictions.details
        work.files |= payloads.prediction_files(work.data, predictions.predicted)


def _features(work: Work) -> tuple[Any, Any, Any]:
    """Give features of training and held-out text, and a -F model's parent's of validation text."""
    from models.recipe import Scale
    from models.tasks.skipgram import skip_gram_features
    from study.stages.payloads import load_array

    job, data = work.job, work.data
    if job.extras["skip_gram"]:
        scale, filtering = Scale(**job.network), job.id.update is not None
        return *skip_gram_features(work.spec, data, scale, job.seed, work.device, filtering), None
    model = work.trained_model()
    train = model.features(data.train)
    if job.id.update:
        return train, load_array(job.files["features.npy"]), model.features(data.valid)
    return train, model.features(data.valid.followed_by(data.test)), None
