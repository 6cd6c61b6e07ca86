"""This stage follows each final through the future under every update policy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from study.records import REFIT, TUNED_POLICIES, RunId
from study.records.ids import interval_table
from study.stages.stage import Job, Needs, Outline, Planned
from study.stages.staleness import Scheduled

if TYPE_CHECKING:
    from study.folder import StudyFolder
    from study.stages.work import Work


class Policies(Scheduled):
    """One run tunes a policy on the validation periods. One a seed applies it at each interval."""

    cost = 2.0

    def plan(self, outline: Outline, setting: str) -> Planned:
        """Tune with a model's first final. Where there are labels, refit its classifier too."""
        for finals in self.finals(outline, setting):
            runs = {final: final._replace(stage="policies") for final in finals}
            for policy in TUNED_POLICIES:
                choice = runs[finals[0]]._replace(seed=None, part=policy)
                yield choice, (finals[0],)
                yield from ((runs[f]._replace(part=policy), (f, choice)) for f in finals)
            if outline.labelled and setting not in outline.study.get("unlabelled", {}):
                yield from ((runs[f]._replace(part=REFIT), (f,)) for f in finals)

    def priority(self, run_id: RunId) -> int:
        """Put the tuning first, since other runs wait for it."""
        return int(run_id.seed is not None)

    def job(self, folder: StudyFolder, run_id: RunId, needs: Needs) -> Job:
        """Pass on the length of the final's training, and any settings that were chosen."""
        job = super().job(folder, run_id, needs)
        final, *choices = (folder.finished[need].record for need in needs)
        job.extras["trained_epochs"] = final["curve"][-1]["epoch"]
        job.extras["choice"] = choices[0]["choice"] if choices else None
        return job

    def run(self, work: Work) -> None:
        """Tune the policy, or store a table of the held-out documents for each interval."""
        from models.updating import POLICIES
        from study.stages import payloads

        job, data, intervals = work.job, work.data, work.job.extras["intervals"]
        if job.id.part == REFIT:
            _refit_classifier(work)
            return
        policy, model = POLICIES[str(job.id.part)], work.trained_model()
        if job.id.seed is None:
            fixed = {"every": intervals[0], "trained_epochs": job.extras["trained_epochs"]}
            tuning = policy(work.spec, model, data.without_test(), job.seed, fixed)
            work.record["choice"] = tuning.choose()
            return
        choice = {key: value for key, value in job.extras["choice"].items() if key != "tried"}
        work.record.update({"choice": choice, "updates": {}})
        for every in intervals:
            following = policy(work.spec, model, data, job.seed)
            scores = following.follow(choice | {"every": every}).scores
            [table] = payloads.score_files(data, scores, None).values()
            work.files[f"{interval_table(every)}.parquet"] = table
            work.record["updates"][interval_table(every)] = following.updates


def _refit_classifier(work: Work) -> None:
    """Store the labels that a classifier predicts if it is kept, and if it is refitted."""
    from models.tasks.refitting import refitted_predictions
    from study.stages import payloads

    data, intervals = work.data, work.job.extras["intervals"]
    found = refitted_predictions(work.trained_model(), data, intervals, work.job.seed)
    for every, predicted in found.items():
        [table] = payloads.prediction_files(data, predicted).values()
        work.files[f"{interval_table(every)}.parquet"] = table
