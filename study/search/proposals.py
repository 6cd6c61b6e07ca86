"""This module says what a trial tries. That follows from the seed and from fixed earlier trials."""

from collections.abc import Sequence

import numpy as np

from corpora.errors import InputError
from study.search.optuna_study import distributions, study_of
from study.search.rules import Rules
from study.search.samplers import GuidedSampler, optuna_sampler
from study.search.space import Cube, Floats, recipe_params
from study.search.surrogate import Surrogate
from study.search.trials import final_losses, leader
from study.store.definition import Params, Search
from study.store.ids import derive_seed
from study.store.runs import Record

OPENING_REACH = 0.2  # from the recipe, along each axis of the cube
SAME_POINT = 0.02  # values that are this near along every axis are not worth a second trial
KNEE = 0.1  # nats behind the leader, from where a sampler sees losses on a log scale
MOST_TOLD = 60  # trials, so that a proposal's cost has a limit


def propose(
    rules: Rules,
    search: Search,
    number: int,
    history: Sequence[Record],
    rivals: Sequence[Sequence[Record]] = (),
) -> Params:
    """Return trial `number`'s searched values, given this search's known trials and its rivals'.

    No seed depends on the model's name, so two models that behave alike are searched alike.
    """
    if number == 0 or not search.space:
        return recipe_params(search)
    cube = Cube(search.space)
    if number < rules.opening:
        return cube.params(_opening(rules, search, cube)[number - 1])
    seed = derive_seed(rules.seed, number, *cube.space)
    if not leader(history):  # nothing near the recipe works, so look anywhere
        return cube.params(np.random.default_rng(seed).random(len(cube.space)))
    history = _told(history)
    if rules.tries_a_rival(number) and (borrowed := _borrowed(cube, history, rivals)):
        return borrowed
    if rules.sampler == "sobol":  # Optuna's own would have to be asked for every earlier point
        from scipy.stats import qmc  # slow to import, and no other sampler needs it

        sequence = qmc.Sobol(len(cube.space), rng=derive_seed(rules.seed, "sobol"))
        return cube.params(sequence.fast_forward(number).random()[0])

    guided = rules.sampler == "guided"
    sampler = GuidedSampler(search, seed) if guided else optuna_sampler(rules.sampler, seed)
    study = study_of(cube.space, history, _compressed(history), sampler)
    try:
        asked = study.ask(distributions(cube.space))
    except Exception as error:  # a user's sampler may raise anything
        if ":" not in rules.sampler:
            raise
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"search.sampler: {rules.sampler} failed with {cause}") from None
    return cube.params(cube.points([asked.params])[0])


def check_sampler(rules: Rules, search: Search) -> None:
    """Have a user's sampler propose once, so that a faulty one is refused before any training."""
    if ":" in rules.sampler:
        tried = (propose(rules, search, number, []) for number in range(rules.opening))
        history = [
            Record(state="complete", params=params, valid_loss=loss, curve=[])
            for loss, params in enumerate(tried)
        ]
        propose(rules, search, rules.opening, history)


def _told(history: Sequence[Record]) -> Sequence[Record]:
    """Choose the trials that a sampler is told of: the best, and then the latest."""
    if len(history) <= MOST_TOLD:
        return history
    order = np.argsort(final_losses(history), kind="stable")
    best, others = order[: MOST_TOLD // 2], np.sort(order[MOST_TOLD // 2 :])
    return [history[n] for n in np.union1d(best, others[-(MOST_TOLD // 2) :])]


def _compressed(history: Sequence[Record]) -> Floats:
    """Return the trials' losses on a scale on which bad ones do not hide the good ones' gaps."""
    losses = final_losses(history)
    return np.log1p((losses - losses.min()) / KNEE)


def _opening(rules: Rules, search: Search, cube: Cube) -> Floats:
    """Spread a Latin hypercube around the recipe [trials, keys].

    Each key's draws follow from its name, so models share them whatever other keys they have.
    """
    count, shares = rules.opening - 1, []
    for key in cube.space:
        random = np.random.default_rng(derive_seed(rules.seed, "opening", key))
        shares.append((random.permutation(count) + random.random(count)) / count)
    recipe, reach = cube.points([recipe_params(search)]), np.where(cube.discrete, 1, OPENING_REACH)
    low, high = (recipe - reach).clip(0), (recipe + reach).clip(max=1)
    return low + (high - low) * np.transpose(shares)


def _borrowed(
    cube: Cube, history: Sequence[Record], rivals: Sequence[Sequence[Record]]
) -> Params | None:
    """Return the most promising of the rivals' winners that this search has not tried.

    A key that the rival lacks, or whose value is out of range, keeps this search's best value.
    """
    own = leader(history)
    assert own is not None
    offers = [
        {
            key: theirs[key] if bounds.holds(theirs.get(key)) else own["params"][key]
            for key, bounds in cube.space.items()
        }
        for theirs in (winner["params"] for winner in map(leader, rivals) if winner)
    ]
    offered, tried = cube.points(offers), cube.points([trial["params"] for trial in history])
    fresh = np.abs(offered[:, None] - tried).max(axis=2).min(axis=1) > SAME_POINT
    if not fresh.any():
        return None
    guessed = np.array([trial["state"] != "complete" for trial in history])
    gains = Surrogate(cube, tried, _compressed(history), guessed).expected_improvement(offered)
    return offers[np.where(fresh, gains, -1).argmax()]
