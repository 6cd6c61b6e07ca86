import math

import numpy as np
import pytest

from study.search.version_1 import OPENING_TRIALS, propose, pruning_limits

SEARCH = {
    "recipe": {"rate": 0.01, "dropout": 0.2, "units": 8},
    "space": {
        "rate": {"low": 0.0001, "high": 1.0, "log": True},
        "dropout": {"low": 0.0, "high": 0.8, "log": False},
    },
}


def trial(losses, state="complete", params=None):
    curve = [{"step": step, "valid_loss": loss} for step, loss in enumerate(losses, 1)]
    return {"state": state, "valid_loss": min(losses), "curve": curve, "params": params}


def test_the_first_trial_is_the_recipe():
    assert propose(SEARCH, 0, [], seed=5) == {"rate": 0.01, "dropout": 0.2}


def test_opening_trials_stay_within_half_way_to_the_bounds():
    proposals = [propose(SEARCH, 1, [], seed) for seed in range(40)]
    assert len({p["rate"] for p in proposals}) == 40
    assert all(0.001 <= p["rate"] <= 0.1 and 0.1 <= p["dropout"] <= 0.5 for p in proposals)


def test_a_search_closes_in_on_a_planted_optimum_despite_diverged_trials():
    def loss(params):
        return math.log10(params["rate"] / 0.05) ** 2 + 10 * (params["dropout"] - 0.55) ** 2

    bests = []
    for repeat in range(5):
        history = []
        for number in range(25):
            params = propose(SEARCH, number, history, seed=100 * repeat + number)
            state = "diverged" if params["rate"] > 0.3 else "complete"
            history.append(trial([loss(params)], state, params))
        assert history[-1]["params"] == propose(SEARCH, 24, history[:-1], 100 * repeat + 24)
        bests.append(min(record["valid_loss"] for record in history))
    assert len(history) > OPENING_TRIALS
    assert np.median(bests) < 0.05 * loss(SEARCH["recipe"])


def test_nothing_is_pruned_before_a_trial_has_completed():
    assert pruning_limits([]) == []
    assert pruning_limits([trial([5.0, 4.0], "pruned")]) == []


def test_limits_follow_the_leader_tighten_and_spare_the_first_and_last_checks():
    losses = np.linspace(5, 4, 10)
    limits = pruning_limits([trial(losses + 1), trial(losses), trial([0.1], "pruned")])
    margins = np.array(limits) - losses[:-1]
    assert margins[0] == math.inf
    assert (margins > 0).all()
    assert (np.diff(margins[1:]) < 0).all()
    assert margins[-1] == pytest.approx(0, abs=0.05)
