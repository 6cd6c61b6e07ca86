"""This benchmark compares our search with a plain one, on real training runs."""

import math
import time
from collections.abc import Mapping
from itertools import accumulate
from statistics import median
from typing import Any, cast

import optuna
import torch

from corpora.dataset import Dataset
from models.recipe import Scale
from models.registry import find_model
from models.training import Diverged, Training
from study.bench.plain import train_plain
from study.console.terminal import say
from study.define.configuration import overlay, resolve
from study.define.draft import new_draft
from study.search.optuna_study import distributions
from study.search.proposals import propose
from study.search.pruning import is_hopeless, pruning_limits
from study.search.rules import Rules
from study.search.space import trial_recipe
from study.store.definition import Range, Search, Space
from study.store.runs import Check

PLAIN_TRIALS = 20
NEAR = math.log(1.005)  # a perplexity within 0.5%
# What a tuner that knows neither the corpus nor the network's size would be given.
PLAIN_SPACE: Space = {
    "input_dropout": Range(low=0.0, high=0.8, log=False),
    "weight_decay": Range(low=1e-7, high=1e-3, log=True),
    "learning_rate": Range(low=1e-4, high=1e-1, log=True),
}
HEADER = [
    "our trials",
    "perplexity over plain, %",
    "times cheaper in all",
    "times cheaper to match it",
    "pruning's regret, %",
    "time left by pruning, %",
]


def plain_search(model: str, scale: Scale, data: Dataset, seed: int) -> tuple[float, float]:
    """Run a plain search, and return its best validation loss and its CPU seconds."""
    start = time.process_time()
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    for _ in range(PLAIN_TRIALS):
        trial = study.ask(distributions(PLAIN_SPACE))
        study.tell(trial, train_plain(model, scale, data, seed, **trial.params))
    return study.best_value, time.process_time() - start


def our_search(model: str, search: Search, data: Dataset, rules: Rules, count: int) -> list[Any]:
    """Run trials as a study would. Pruned ones run on, unseen and untimed, to give `final_loss`."""
    trials: list[Any] = []
    for number in range(count):
        start, history = time.process_time(), trials[: rules.known(number)]
        params = propose(rules, search, number, history)
        recipe = trial_recipe(search, params)
        limits = pruning_limits(history, recipe.get("decay_share", 0))
        training = Training(
            find_model(model, recipe), recipe, data, rules.seed, torch.device("cpu")
        )
        stopped = None
        try:
            for _ in training.run():
                if not stopped and is_hopeless(cast(list[Check], training.curve), limits):
                    stopped = _record("pruned", training, start)
            ended = _record("complete", training, start)
        except Diverged:
            ended = _record("diverged", training, start) | {"valid_loss": math.inf}
        unpruned = {"final_loss": ended["valid_loss"], "unpruned_seconds": ended["seconds"]}
        trials.append((stopped or ended) | unpruned | {"params": params})
    return trials


def _record(state: str, training: Training, start: float) -> dict[str, Any]:
    seen = {"curve": list(training.curve), "valid_loss": training.valid_loss}
    return {"state": state, **seen, "seconds": time.process_time() - start}


def compare(trials: list[Any], plain_loss: float, plain_seconds: float) -> list[float]:
    """Give the columns of the table for one search of ours and one plain one."""
    best = min(trial["valid_loss"] for trial in trials if trial["state"] == "complete")
    spent = list(accumulate(trial["seconds"] for trial in trials))
    seconds = spent[-1]
    matches = (
        until
        for trial, until in zip(trials, spent, strict=True)
        if trial["state"] == "complete" and trial["valid_loss"] <= plain_loss + NEAR
    )
    return [
        100 * math.expm1(best - plain_loss),
        plain_seconds / seconds,
        plain_seconds / next(matches, math.inf),
        100 * math.expm1(best - min(trial["final_loss"] for trial in trials)),
        100 * seconds / sum(trial["unpruned_seconds"] for trial in trials),
    ]


def median_rows(
    reading: Mapping[str, Any], model: str, budget: str, repeats: int
) -> list[list[Any]]:
    """Compare searches in the modeling setting: of the budget's trials, and of the plain one's."""
    torch.set_num_threads(1)
    given = overlay({"models": model, "settings": "modeling"}, {"corpus": dict(reading)})
    config = resolve(given, budget)
    draft, model = new_draft(config), config.models[0]
    search = draft.definition.search("modeling", model)
    known = draft.datasets["modeling"].without_test()
    scale = Scale(**config.network.model_dump())
    results: dict[int, list[list[float]]] = {max(config.trials, 1): [], PLAIN_TRIALS: []}
    for seed in range(repeats):
        loss, seconds = plain_search(model, scale, known, seed)
        trials = our_search(model, search, known, Rules(seed, config.search.lag), max(results))
        say(f"Repeat {seed}: the plain search reached {math.exp(loss):.2f} in {seconds:.0f} s")
        for length, rows in results.items():
            rows.append(compare(trials[:length], loss, seconds))
            say(f"  {length} trials: " + ", ".join(f"{value:.2f}" for value in rows[-1]))
    return [
        [length, *(f"{median(column):.2f}" for column in zip(*rows, strict=True))]
        for length, rows in results.items()
    ]
