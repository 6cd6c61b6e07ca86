"""This stage follows each final through held-out text, updating it on what it has scored."""

from __future__ import annotations

from typing import TYPE_CHECKING

from study.records import RunId
from study.records.stored import followers
from study.stages.stage import Job, Needs, Outline, Planned, Stage

if TYPE_CHECKING:
    from study.folder import StudyFolder
    from study.stages.work import Work


class Updating(Stage):
    """One run chooses an update method's settings on validation text; one a seed applies them."""

    cost = 0.25

    def plan(self, outline: Outline, setting: str) -> Planned:
        """Make the choice with a model's first final, and let the other runs wait for it."""
        for model in outline.config["models"]:
            finals = outline.usable_finals(setting, model)
            for follower in followers(outline.study, setting, model) if finals else []:
                choice = RunId("recursive", setting, follower, finals[0].trial)
                yield choice, (finals[0],)
                yield from ((choice._replace(seed=run.seed), (run, choice)) for run in finals)

    def priority(self, run_id: RunId) -> int:
        """Put the choices first, since other runs wait for them."""
        return int(run_id.seed is not None)

    def job(self, folder: StudyFolder, run_id: RunId, needs: Needs) -> Job:
        """Pass on the chosen settings, and whether classification will want features."""
        job = super().job(folder, run_id, needs)
        if run_id.seed is not None:
            job.extras["choice"] = folder.finished[needs[1]].record["choice"]
            job.extras["skip_gram"] = folder.models[run_id.parent]["skip_gram"]
        return job

    def run(self, work: Work) -> None:
        """Choose the settings, or score the held-out text with them."""
        from models.updating import choose, follow
        from study.stages import payloads

        job, data, model = work.job, work.data, work.trained_model()
        assert job.id.update is not None
        if job.id.seed is None:
            known = data.without_test()
            work.record["choice"] = choose(job.id.update, work.spec, model, known, job.seed)
            return
        work.record["choice"] = choice = job.extras["choice"]
        followed = follow(job.id.update, work.spec, model, data, choice, job.seed)
        work.files |= payloads.score_files(data, followed.scores, followed.trajectory)
        if followed.features is not None and data.label_names and not job.extras["skip_gram"]:
            work.files["features.npy"] = payloads.array_bytes(followed.features)
