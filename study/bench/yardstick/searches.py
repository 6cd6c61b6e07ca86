"""These rows say how near the best values a replayed search comes, and at what cost."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import optuna

from study.bench.yardstick.design import CHECKS, MODELS, Line
from study.bench.yardstick.replay import RECIPE, Player, replay, rules_for
from study.bench.yardstick.surface import surface
from study.search.optuna_study import distributions
from study.search.space import recipe_params

NEAR = math.log(1.01)
PATIENCE = 60  # trials; a search that is not near the best by then counts with its time so far
RECIPES = {"the recipe": 1.0, "a rate 10x higher": 10.0, "a rate 10x lower": 0.1}


def player(corpus: str, number: int, rate_factor: float = 1) -> Player:
    """Make the player of search `number`. The models take turns."""
    recipe = RECIPE | {"learning_rate": RECIPE["learning_rate"] * rate_factor}
    return Player(surface(corpus, MODELS[number % len(MODELS)]), recipe)


def median_regret(
    corpus: str, rate_factor: float, trials: int, searches: int, sampler: str = "guided"
) -> float:
    """Give the percentage by which the median search's winner truly lies above the best."""
    players = [player(corpus, number, rate_factor) for number in range(searches)]
    for number, alone in enumerate(players):
        replay([alone], replace(rules_for(number, trials), sampler=sampler), trials)
    return 100 * math.expm1(np.median([alone.regret(trials) for alone in players]))


def our_time_to_near(ours: Player, seed: int) -> float:
    """Count the full runs' worth of training until the leader is truly within 1% of the best."""
    for trials in (12, PATIENCE):  # a longer search begins as the shorter one did
        ours.trials.clear()
        replay([ours], rules_for(seed, PATIENCE), trials)
        if near := next((n for n in range(1, trials + 1) if ours.regret(n) <= NEAR), None):
            return ours.cost(near)
    return ours.cost(PATIENCE)


def optuna_time_to_near(theirs: Player, seed: int) -> float:
    """Count the same for Optuna's default sampler and pruner, given our ranges and our recipe."""
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial(recipe_params(theirs.search))
    random, checks = np.random.default_rng(seed), 0
    for _ in range(PATIENCE):
        trial = study.ask(distributions(theirs.search.space))
        curve = theirs.surface.draw(theirs.values(trial.params), random, 1)[0, :CHECKS]
        for check, loss in enumerate(curve, start=1):
            checks += 1
            trial.report(loss, check)
            if check < CHECKS and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, curve.min())
        if theirs.surface.regret(theirs.values(study.best_params)) <= NEAR:
            break
    return checks / CHECKS


def pruning(corpus: str, trials: int, studies: int) -> tuple[float, float, float]:
    """Give in percent pruning's mean regret, its mean gap between two models, and time saved.

    Regret is the winner's true loss above that of the winner among the same trials, all run whole.
    """
    regrets, costs = np.zeros((studies, len(MODELS))), []
    for number in range(studies):
        players = [player(corpus, index) for index in range(len(MODELS))]
        replay(players, rules_for(number, trials), trials)
        for index, one in enumerate(players):
            whole = min(one.trials, key=lambda trial: trial["unpruned_loss"])
            unpruned = one.surface.regret(one.values(whole["params"]))
            regrets[number, index] = one.regret(trials) - unpruned
            costs.append(one.cost(trials) / trials)
    saved = 1 - float(np.mean(costs))
    return 100 * regrets.mean(), 100 * np.abs(np.diff(regrets)).mean(), 100 * saved


def rows(corpus: str, studies: int) -> Iterator[Line]:
    """Yield the rows on bad recipes, on time and on pruning."""
    count = math.ceil(studies / 10)
    for name, factor in RECIPES.items():
        regret = median_regret(corpus, factor, 12, count)
        yield f"median regret after 12 trials, from {name}", f"{regret:.2f}%", count
    few = math.ceil(studies / 40)
    for name, factor in RECIPES.items():
        ours, theirs = (
            np.median([measure(player(corpus, n, factor), n) for n in range(few)])
            for measure in (our_time_to_near, optuna_time_to_near)
        )
        result = f"{ours:.1f} against {theirs:.1f}: {ours / theirs:.2f}"
        yield f"median runs to come within 1%, against Optuna, from {name}", result, few
    for trials in (6, 20):
        regret, gap, saved = pruning(corpus, trials, count)
        result = f"{regret:.2f}%; {gap:.2f}% between models; {saved:.0f}% of time saved"
        yield f"mean regret from pruning, {trials} trials", result, count


def sampler_rows(corpus: str, studies: int) -> Iterator[Line]:
    """Yield each sampler's regret from each recipe, and the time that it takes to propose."""
    count = math.ceil(studies / 200)
    for sampler in ("guided", "gp", "tpe", "sobol", "random"):
        median_regret(corpus, 1, 6, len(MODELS), sampler)  # imports and fits are not timed
        start = time.process_time()
        regrets = [median_regret(corpus, factor, 20, count, sampler) for factor in RECIPES.values()]
        each = 1000 * (time.process_time() - start) / (20 * count * len(RECIPES))
        result = " / ".join(f"{regret:.2f}%" for regret in regrets) + f"; {each:.0f} ms a trial"
        yield f"median regret after 20 trials, from each recipe: {sampler}", result, count
