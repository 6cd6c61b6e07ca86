"""These two stages train a search's winner anew on the text up to later periods."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from study.records import STALENESS, Cutoff, RunId
from study.stages.stage import Job, Needs, Outline, Planned, Stage
from study.stages.training import train

if TYPE_CHECKING:
    from study.folder import StudyFolder
    from study.stages.work import Work


class Scheduled(Stage):
    """This is a stage of the staleness setting, whose jobs carry the study's schedule."""

    def finals(self, outline: Outline, setting: str) -> Iterator[list[RunId]]:
        """Yield each model's final runs, if the setting is staleness."""
        for model in outline.config["models"] if setting == STALENESS else ():
            if finals := outline.usable_finals(setting, model):
                yield finals

    def job(self, folder: StudyFolder, run_id: RunId, needs: Needs) -> Job:
        """Pass on the schedule."""
        job = super().job(folder, run_id, needs)
        job.extras |= folder.definition["schedule"]
        return job


class Retraining(Scheduled):
    """Each run is one update of the policy `retrain`. All its intervals share these runs."""

    cost = 1.4
    reads = ()
    reports = True

    def plan(self, outline: Outline, setting: str) -> Planned:
        """Retrain each final whenever the shortest interval asks for it."""
        for finals in self.finals(outline, setting):
            for final in finals:
                for timestep in outline.study["schedule"]["updates"]:
                    yield final._replace(stage="retraining", part=str(Cutoff(timestep))), (final,)

    def run(self, work: Work) -> Iterator[None]:
        """Train on all the past, and score the periods until the longest interval has passed."""
        from corpora.splits.staleness import all_text, training_data
        from models.scoring import score

        text, last = all_text(work.data), Cutoff.parse(work.job.id.part).timestep
        work.data = training_data(work.data, text.take(text.timesteps <= last), last, work.job.seed)
        yield from train(work)
        assert work.training is not None
        start, ages = time.perf_counter(), text.timesteps - last
        future = text.take((ages > 0) & (ages <= max(work.job.extras["intervals"])))
        work.add_table("scores", {"document": future.ids, **score(work.training.model, future)})
        work.record["scoring_seconds"] = time.perf_counter() - start


class Cutoffs(Scheduled):
    """Each run trains on an equal amount of text up to a cut-off, and scores every period."""

    cost = 0.5
    reads = ()
    reports = True

    def plan(self, outline: Outline, setting: str) -> Planned:
        """Train at every cut-off on each seed, on true dates and on shuffled ones."""
        for finals in self.finals(outline, setting):
            for final in finals:
                for shuffled in (False, True):
                    for timestep in outline.study["schedule"]["cutoffs"]:
                        part = str(Cutoff(timestep, shuffled))
                        yield final._replace(stage="cutoffs", part=part), (final,)

    def run(self, work: Work) -> Iterator[None]:
        """Store the held-out documents' losses, their words' losses and their predicted labels."""
        from corpora.splits.staleness import cutoff_data
        from models.scoring import score
        from models.tasks.classification import classify
        from models.tasks.word_losses import word_losses
        from study.stages import payloads

        job, (cutoff, shuffled) = work.job, Cutoff.parse(work.job.id.part)
        work.data = cutoff_data(work.data, cutoff, job.extras["cutoff_tokens"], job.seed, shuffled)
        yield from train(work)
        assert work.training is not None
        model, test = work.training.model, work.data.test
        data = replace(work.data, valid=test.take([]))
        work.files |= payloads.score_files(data, score(model, test), None)
        if not shuffled:
            # The oldest model is set against each later one, on the later one's own period.
            oldest, *later = job.extras["cutoffs"]
            periods = later if cutoff == oldest else [cutoff]
            own = test.take([timestep in periods for timestep in test.timesteps.tolist()])
            work.add_table("words", word_losses(model, data, own))
        if len(data.train.labels) and len(test.labels):
            predictions = classify(model.features(data.train), model.features(test), data, job.seed)
            work.record["classifier"] = predictions.details
            work.files |= payloads.prediction_files(data, predictions.predicted)
