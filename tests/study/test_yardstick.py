"""A short, seeded part of the yardstick holds the search and its verdicts to their targets."""

import numpy as np
import pytest
from typer.testing import CliRunner

from analysis.statistics.sampling import Sample
from study.bench.yardstick import load, searches, verdicts
from study.bench.yardstick.surface import FINAL, Surface, held_out_fit, recorded_runs, surface
from study.cli.app import app
from study.define.budgets import BUDGETS


def test_the_surface_predicts_runs_that_it_has_not_seen():
    correlation, error = held_out_fit(recorded_runs("reddit", "lstm"), parts=2)
    assert correlation > 0.9
    assert error < 0.03


@pytest.mark.parametrize("model", ["lstm", "drlm"])
def test_a_surfaces_best_lies_beside_the_best_recorded_runs(model):
    leaders = recorded_runs("reddit-adamw", model).nsmallest(5, f"valid{FINAL}")["weight_decay"]
    best = surface("reddit-adamw", model).best_values["weight_decay"]
    assert leaders.min() / 2 < best < leaders.max() * 2


@pytest.mark.parametrize("model", ["lstm", "drlm"])
def test_a_surface_has_no_valley_at_almost_no_weight_decay(model):
    """Real runs there end 0.08 nats behind the best."""
    for rate in (0.012, 0.025, 0.05):
        values = {"learning_rate": rate, "dropout": 0, "weight_decay": 3e-7}
        assert surface("reddit-adamw", model).regret(values) > 0.04


def test_a_run_that_went_astray_does_not_bend_the_surface():
    runs = recorded_runs("reddit-adamw", "lstm")
    best = runs[runs["part"] != "repeated"][f"valid{FINAL}"].idxmin()
    values, spoilt = runs.loc[best].to_dict(), runs.copy()
    spoilt.loc[best, runs.filter(regex="valid|test").columns] += 0.3
    expected = surface("reddit-adamw", "lstm").expected(values)[FINAL]
    assert Surface(spoilt).expected(values)[FINAL] == pytest.approx(expected, abs=0.015)


def test_replayed_seeds_differ_as_recorded_seeds_do():
    truth = surface("reddit", "lstm")
    draws = truth.draw(truth.best_values, np.random.default_rng(0), 500)[:, FINAL]
    assert draws.std() == pytest.approx(truth.seed_noise, rel=0.3)


@pytest.mark.parametrize("rate_factor", [10, 0.1])
def test_a_bad_recipe_is_soon_forgotten_which_a_random_sampler_cannot_do(rate_factor):
    assert searches.median_regret("reddit", rate_factor, 12, 20) < 1
    assert searches.median_regret("reddit", rate_factor, 12, 20, "random") > 2


@pytest.mark.parametrize("records", ["reddit", "reddit-adamw"])
def test_pruning_saves_time_and_costs_little(records):
    regret, between_models, saved = searches.pruning(records, 6, 40)
    assert max(regret, between_models) < 0.2
    assert saved > 5


def false_verdicts(studies, **options):
    return 100 * np.mean([study.has_false_verdict(**options) for study in studies])


def test_equal_models_are_not_told_apart_although_the_search_alone_would_do_so():
    case = verdicts.CASES["no shared key, recipes up to 10x off"]
    studies = list(verdicts.replayed("reddit", case, "quick", 80))
    assert false_verdicts(studies) <= 6.5
    assert false_verdicts(studies, luck=False) > 20


def test_nor_by_periods_although_they_would_be_if_periods_were_no_noise(monkeypatch):
    """Gaps vary by more than the benchmark's 1% here, so that few studies are enough to fail."""
    monkeypatch.setattr(verdicts, "PERIOD_NOISE", 0.03)
    studies = list(verdicts.replayed("reddit", verdicts.CASES["one kind of model"], "quick", 100))
    assert false_verdicts(studies) <= 6.5
    monkeypatch.setattr(Sample, "period_variance", lambda *_: 0.0)
    assert false_verdicts(studies) > 20


def test_a_true_gain_is_found_in_a_default_quick_study():
    studies = verdicts.replayed("reddit", verdicts.DEFAULT_STUDY, "quick", 30)
    assert np.mean([study.finds(5) for study in studies]) >= 0.7


def test_a_paper_study_keeps_many_workers_busy():
    busy, regret = load.busy_share("reddit", 0, BUDGETS["paper"]["search"]["lag"])
    assert 70 <= busy <= 100
    assert regret < 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "row", "count"),
    [
        ("yardstick searches --studies 1", "| median regret after 12 trials", 3),
        ("trust verdicts --share 0.001", "| a true gain of 5% is found", 1),
        ("calibration --studies 10", "| periods dominate", 4),
    ],
)
def test_the_commands_print_their_rows(arguments, row, count):
    done = CliRunner().invoke(app, ["bench", *arguments.split()])
    assert (done.exit_code, done.stdout.count(row)) == (0, count)
