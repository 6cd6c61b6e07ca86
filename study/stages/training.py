"""These two stages train: the search tries hyperparameters, and the finals retrain its winner."""

from __future__ import annotations

import time
import traceback
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

from study.records import Check, Record, RunId
from study.records.seeds import derive_seed
from study.search.rules import Rules
from study.search.space import Params, trial_recipe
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


def _trials_before(end: int, setting: str, model: str, rules: Rules) -> Needs:
    """List the last few trials before number `end`. Between them they need all earlier ones."""
    return tuple(RunId("search", setting, model, n) for n in rules.last_of(end))


class Search(Stage):
    """Each trial trains with proposed values, and is scored on validation text."""

    cost = 0.8
    reads = ()
    reports = True
    informs_when_diverged = True

    def plan(self, outline: Outline, setting: str) -> Planned:
        """Let each trial wait for the earlier ones that alone decide what it does."""
        rules, models = Rules.of(outline.config), outline.config["models"]
        for n in range(outline.config["trials"]):
            known = {m: _trials_before(rules.known(n), setting, m, rules) for m in models}
            for model in models:
                run_id = RunId("search", setting, model, n)
                # A finished trial does not wait for a rival that has joined the study since.
                borrows = rules.tries_a_rival(n) and run_id not in outline.finished
                yield run_id, tuple(chain(*known.values())) if borrows else known[model]

    def priority(self, run_id: RunId) -> int:
        """Keep all searches abreast."""
        return run_id.trial or 0

    def job(self, folder: StudyFolder, run_id: RunId, needs: Needs) -> Job:
        """Propose the trial's values, and set the losses at which it is pruned."""
        from study.search import pruning, version_1  # the latter imports Optuna

        assert run_id.trial is not None
        rules, search = Rules.of(folder.config), folder.searches[run_id.search]
        job = super().job(folder, run_id, needs)
        # All trials share one training seed, so that they differ by their values alone.
        job.seed = derive_seed(rules.seed, "search", None)
        history = _known_to(folder, run_id, run_id.model)
        if run_id not in folder.finished:  # a rerun keeps its values, whatever Optuna's version
            job.params = _proposal(folder, run_id, history)
            job.recipe = trial_recipe(search, job.params)
        limits = (version_1 if rules.version == 1 else pruning).pruning_limits
        job.extras["limits"] = limits(history) if pruning.can_prune(rules, search) else []
        job.extras["objective"] = rules.objective
        job.extras["control"] = next(
            (trial["recipe"] for trial in history if trial["state"] == "complete"), None
        )
        return job

    def prunes(self, job: Job, curve: Sequence[Check]) -> bool:
        """Stop a trial that is too far behind the best earlier one."""
        from study.search.pruning import is_hopeless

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
            _add_objective(work)
            return
        except Exception as error:
            blameless = isinstance(error, Diverged | OSError) or is_worker_fault(error)
            if blameless or not (work.job.last_attempt and work.job.extras["control"]):
                raise
            account = traceback.format_exc().strip()
        steps, work.training = work.training.step + 1 if work.training else 1, None
        yield from islice(work.new_training(work.job.extras["control"]).run(), steps)
        work.record.update({"state": "failed", "error": account, "valid_loss": None, "curve": []})


def _known_to(folder: StudyFolder, run_id: RunId, model: str) -> list[Record]:
    """List the trials of a model's search that the trial `run_id` may know of."""
    end = Rules.of(folder.config).known(run_id.trial or 0)
    return [run.record for run in folder.trials(run_id.setting, model, end)]


def _proposal(folder: StudyFolder, run_id: RunId, history: Sequence[Record]) -> Params:
    """Choose a trial's values by the rules of the study's own version of the search."""
    from study.search import proposals, version_1

    rules, search = Rules.of(folder.config), folder.searches[run_id.search]
    number = run_id.trial or 0
    if rules.version == 1:
        seed = derive_seed(rules.seed, run_id.search, number)
        return version_1.propose(search, number, history, seed)
    rivals = [
        _known_to(folder, run_id, model)
        for model in (folder.config["models"] if rules.tries_a_rival(number) else ())
        if model != run_id.model and not hopeless_search(folder, run_id._replace(model=model))
    ]
    return proposals.propose(rules, search, number, history, rivals)


def _add_objective(work: Work) -> None:
    """Score a trained trial by the search's objective, unless that is its validation loss."""
    from study.search.objectives import as_loss, objective_score

    assert work.training is not None
    if (name := work.job.extras["objective"]) != Rules.objective:
        score = objective_score(name, work.training.model, work.data, work.job.seed)
        work.record.update({"objective_score": score, "objective_loss": as_loss(name, score)})


def hopeless_search(folder: StudyFolder, run_id: RunId) -> str | None:
    """Say why a run's search is not worth going on with, if its first trials all failed."""
    rules = Rules.of(folder.config)
    first = max(HOPELESS_TRIALS, rules.opening if rules.version > 1 else 0)
    first = min(first, folder.config["trials"])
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
            needs = _trials_before(config["trials"], setting, model, Rules.of(config))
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
