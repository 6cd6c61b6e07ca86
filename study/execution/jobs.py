"""Everything that a worker needs for one run, as plain values: it never sees the folder."""

from typing import Any, TypedDict

from study.folder import RunId, StudyFolder, base_model, parent_model
from study.search.proposals import derive_seed, propose, pruning_limits


class Job(TypedDict, total=False):
    id: str
    base: str  # the built-in model or `package:Class` that is run
    skip_gram: bool
    random_seed: int
    network: dict[str, Any]
    recipe: dict[str, Any]
    params: dict[str, float]
    limits: list[float]
    weights: bytes
    choice: dict[str, Any]
    features: bytes
    checkpoint: bytes | None


def job_for(folder: StudyFolder, run_id: RunId, needs: tuple[RunId, ...]) -> Job:
    config = folder.config
    # Seeds leave out the model, so that all models see the same data order, and the trial, so
    # that a search compares settings rather than luck.
    purpose = "search" if run_id.stage == "search" else "finals"
    job = Job(
        id=str(run_id),
        random_seed=derive_seed(config["seed"], purpose, run_id.seed),
        network=config["network"],
    )
    if (parent := parent_model(run_id.model)) in folder.models:
        job["base"] = base_model(folder.definition, parent)
        job["skip_gram"] = folder.models[parent]["skip_gram"]
    earlier = [folder.finished[need] for need in needs]
    if run_id.stage == "search":
        assert run_id.trial is not None
        name = f"{run_id.setting}/{run_id.model}"
        history = [run.record for run in earlier]
        seed = derive_seed(config["seed"], name, run_id.trial)
        job["params"] = propose(folder.searches[name], run_id.trial, history, seed)
        job["recipe"] = folder.searches[name]["recipe"] | job["params"]
        job["limits"] = pruning_limits(history) if config["search"]["prune"] else []
    elif run_id.trial == 0:  # the recipe itself, whether or not a search has tried it
        search = folder.searches[f"{run_id.setting}/{parent}"]
        job["params"] = {key: search["recipe"][key] for key in search["space"]}
        job["recipe"] = search["recipe"]
    elif run_id.trial is not None:
        trial = RunId("search", run_id.setting, parent, run_id.trial)
        job["params"] = folder.finished[trial].record["params"]
        job["recipe"] = folder.finished[trial].record["recipe"]
    for run in earlier:
        if run.id.stage == "finals":
            job["weights"] = run.read("weights.pt")
        elif run.id.stage == "recursive" and run.id.seed is None:
            job["choice"] = run.record["choice"]
        elif run.id.stage == "recursive":
            job["features"] = run.read("features.npy")
    return job
