"""These two stages train: the search tries hyperparameters, and the finals retrain its winner."""

from __future__ import annotations

import time
import traceback
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from study.records import Check, RunId
from study.records.seeds import derive_seed
from study.stages.stage import Job, Needs, Outline, Planned, Stage

if TYPE_CHECKING:
    from study.folder import StudyFolder
    from study.stages.work import Work

HOPELESS_TRIALS = 4


def train(work: Work) -> Iterator[None]:
    """Train the job's model, from its checkpoint if it has one, and yield after every step."""
    training = work.start_training()
    yield from training.run()
    work.record["valid_loss"] = training.valid_loss


def _trials_before(end: int, setting: str, model: str, lag: int) -> Needs:
    """List the last `lag` trials before number `end`. Between them they need all earlier ones."""
    return tuple(RunId("search", setting, model, n) for n in range(max(0, end - lag), end))


class Search(Stage):
    """Each trial trains with proposed values, and is scored on validation text."""

    cost = 0.75
    reads = ()
    reports = True
    informs_when_diverged = True

    def plan(self, outline: Outline, setting: str) -> Planned:
        """Let trial n wait for the trials up to n - lag, which alone decide what it does."""
        lag = outline.config["search"]["lag"]
        for model in outline.config["models"]:
            for n in range(outline.config["trials"]):
                needs = _trials_before(n + 1 - lag, setting, model, lag)
                yield RunId("search", setting, model, n), needs

    def priority(self, run_id: RunId) -> int:
        """Keep all searches abreast."""
        return run_id.trial or 0

    def job(self, folder: StudyFolder, run_id: RunId, needs: Needs) -> Job:
        """Propose the trial's values, and set the losses at which it is pruned."""
        from study.search.proposals import propose, pruning_limits  # imports Optuna

        assert run_id.trial is not None
        config, search = folder.config, folder.searches[run_id.search]
        job = super().job(folder, run_id, needs)
        # All trials share one training seed, so that they differ by their values alone.
        job.seed = derive_seed(config["seed"], "search", None)
        earlier = folder.trials(
            run_id.setting, run_id.model, run_id.trial + 1 - config["search"]["lag"]
        )
        history = [run.record for run in earlier]
        if run_id not in folder.finished:  # a rerun keeps its values, whatever Optuna's version
            seed = derive_seed(config["seed"], run_id.search, run_id.trial)
            job.params = propose(search, run_id.trial, history, seed)
            job.recipe = search["recipe"] | job.params
        job.extras["limits"] = pruning_limits(history) if config["search"]["prune"] else []
        job.extras["control"] = next(
            (run.record["recipe"] for run in earlier if run.complete), None
        )
        return job

    def prunes(self, job: Job, curve: Sequence[Check]) -> bool:
        """Stop a trial that is too far behind the best earlier one."""
        from study.search.proposals import is_hopeless

        return is_hopeless(curve, job.extras["limits"])

    def gives_up(self, folder: StudyFolder, run_id: RunId) -> str | None:
        """Give up a search whose first trials all came to nothing."""
        return hopeless_search(folder, run_id)

    def run(self, work: Work) -> Iterator[None]:
        """Train, and record the trial as failed if its own values make it raise.

        A failed trial changes the rest of the search for good. So the values are blamed only on
        the last attempt, and only if values that worked before still get past the same step.
        """
        from models.training import Diverged
        from study.stages.errors import is_worker_fault

        try:
            yield from train(work)
            return
        except Exception as error:
            blameless = isinstance(error, Diverged | OSError) or is_worker_fault(error)
            if blameless or not (work.job.last_attempt and work.job.extras["control"]):
                raise
            account = traceback.format_exc().strip()
        steps, work.training = work.training.step + 1 if work.training else 1, None
        yield from islice(work.new_training(work.job.extras["control"]).run(), steps)
        work.record.update({"state": "failed", "error": account, "valid_loss": None, "curve": []})


def hopeless_search(folder: StudyFolder, run_id: RunId) -> str | None:
    """Say why a run's search is not worth going on with, if its first trials all failed."""
    first = min(HOPELESS_TRIALS, folder.config["trials"])
    opening = folder.trials(run_id.setting, run_id.model, first)
    if not first or len(opening) < first or any(run.complete for run in opening):
        return None
    last = opening[-1].record["error"]
    return f"the first {first} trials of the search {run_id.search} all failed; the last: {last}"


class Finals(Stage):
    """Each final retrains a search's winner on a fresh seed, and scores held-out text once."""

    cost = 1.0
    reads = ()
    reports = True

    def plan(self, outline: Outline, setting: str) -> Planned:
        """Let the finals wait for their whole search."""
        config = outline.config
        for model in config["models"]:
            needs = _trials_before(config["trials"], setting, model, config["search"]["lag"])
            yield from ((final, needs) for final in outline.finals(setting, model))

    def gives_up(self, folder: StudyFolder, run_id: RunId) -> str | None:
        """Give up the finals of a search that has no winner."""
        return hopeless_search(folder, run_id)

    def run(self, work: Work) -> Iterator[None]:
        """Train, then store the weights and the loss of every validation and test document."""
        import numpy as np

        from models.scoring import score
        from study.stages import payloads

        yield from train(work)
        assert work.training is not None
        start, model, data = time.perf_counter(), work.training.model, work.data
        if model.reads_running_text:  # each split is a text of its own
            valid, test = score(model, data.valid), score(model, data.test)
            scores = {key: np.append(valid[key], test[key]) for key in valid}
        else:
            scores = score(model, data.valid.followed_by(data.test))
        work.files |= payloads.score_files(data, scores, model.trajectory(data.timesteps))
        work.record["scoring_seconds"] = time.perf_counter() - start
        weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
        work.files["weights.pt"] = payloads.tensor_bytes(weights)
