"""These functions describe a run as a job, from the study's finished runs."""

import math

from study.plan.stages import STAGES, Needs
from study.plan.study import Study
from study.runs.job import Job
from study.search.proposals import propose
from study.search.pruning import can_prune, pruning_limits
from study.search.rules import Rules
from study.search.space import first_recipe, recipe_params, trial_recipe
from study.store.ids import RunId, SearchId, derive_seed
from study.store.runs import Record


def job_for(study: Study, run_id: RunId, needs: Needs) -> Job:
    """Describe a run whose needs are met, without its large files."""
    if run_id.stage == "search":
        return _trial_job(study, run_id)
    # The seed leaves out the model, so that all models see the same order of documents.
    job = Job(run_id, study.definition, derive_seed(study.config.seed, "finals", run_id.seed))
    job.needs = [study.finished[need].record for need in needs if need.stage != "search"]
    if run_id.stage == "embedding":
        job.recipe = study.searches[run_id.search].recipe
    if run_id.trial is None:
        return job
    if winner := study.finished.get(run_id.search.trial(run_id.trial)):
        job.params, job.recipe = winner.record["params"], winner.record["recipe"]
    else:  # the search has no trials
        search = study.searches[run_id.search]
        job.params, job.recipe = recipe_params(search), first_recipe(search)
    return job


def files_for(study: Study, run_id: RunId, needs: Needs) -> dict[str, bytes]:
    """Read those files of a run's needs that its stage `reads`."""
    files = {}
    for name in STAGES[run_id.stage].reads:
        for run in (study.finished[need] for need in needs if need.stage != "search"):
            if name in run.record["files"]:
                files[name] = run.read(name)
    return files


def _trial_job(study: Study, run_id: RunId) -> Job:
    """Propose a trial's values, and set the losses at which it is pruned."""
    rules, search, number = Rules.of(study.config), study.searches[run_id.search], run_id.trial or 0

    def known(search_id: SearchId) -> list[Record]:
        return [run.record for run in study.trials(*search_id, rules.known(number))]

    # All trials share one training seed, so that they differ by their values alone.
    job = Job(run_id, study.definition, derive_seed(rules.seed, "search", None))
    history = known(run_id.search)
    complete = (trial["recipe"] for trial in history if trial["state"] == "complete")
    job.proven_recipe = next(complete, None)
    if finished := study.finished.get(run_id):
        # A rerun keeps its values and its length, whichever release chose them.
        job.params, job.recipe = finished.record["params"], finished.record["recipe"]
        if finished.record["state"] == "pruned":
            job.pruning_limits = [*(math.inf for _ in finished.record["curve"][1:]), -math.inf]
        return job
    rivals = []
    networks = study.definition.of_kind("network")
    if rules.tries_a_rival(number) and run_id.model in networks:
        others = (SearchId(run_id.setting, m) for m in networks if m != run_id.model)
        rivals = [known(other) for other in others if not study.hopeless(other)]
    job.params = propose(rules, search, number, history, rivals)
    job.recipe = trial_recipe(search, job.params)
    if run_id.model in networks and can_prune(rules, search):
        job.pruning_limits = pruning_limits(history, job.recipe.get("decay_share", 0))
    return job
