"""A short, seeded part of the yardstick holds the search and its verdicts to their targets."""

import numpy as np
import pytest

from study.define.budgets import BUDGETS
from yardstick import load, searches, verdicts
from yardstick.__main__ import main
from yardstick.surface import FINAL, held_out_fit, recorded_runs, surface


def test_the_surface_predicts_runs_that_it_has_not_seen():
    correlation, error = held_out_fit(recorded_runs("reddit", "lstm"), parts=2)
    assert correlation > 0.9
    assert error < 0.03


def test_replayed_seeds_differ_as_recorded_seeds_do():
    truth = surface("reddit", "lstm")
    draws = truth.draw(truth.best_values, np.random.default_rng(0), 500)[:, FINAL]
    assert draws.std() == pytest.approx(truth.seed_noise, rel=0.3)


@pytest.mark.parametrize("rate_factor", [10, 0.1])
def test_a_bad_recipe_is_soon_forgotten_which_a_random_sampler_cannot_do(rate_factor):
    assert searches.median_regret("reddit", rate_factor, 12, 20) < 1
    assert searches.median_regret("reddit", rate_factor, 12, 20, "random") > 2


def test_pruning_saves_time_and_costs_little():
    regret, between_models, saved = searches.pruning("reddit", 6, 40)
    assert max(regret, between_models) < 0.3
    assert saved > 10


def test_equal_models_are_not_told_apart_although_the_search_alone_would_do_so():
    shares = verdicts.verdict_shares("reddit", "unshared keys", 6, 60)
    assert max(shares["false", 3], shares["false", 5]) <= 6.5
    assert shares["without luck", 5] > 20


def test_a_true_gain_is_still_found():
    assert verdicts.verdict_shares("reddit", "unshared keys", 20, 30)["2% found", 5] >= 80


def test_a_paper_study_keeps_many_workers_busy():
    busy, regret = load.busy_share("reddit", 0, BUDGETS["paper"]["search"]["lag"])
    assert 70 <= busy <= 100
    assert regret < 0.5


def test_the_command_prints_rows(capsys):
    main(["searches"], "reddit", 1)
    assert capsys.readouterr().out.count("| median regret after 12 trials") == 3
