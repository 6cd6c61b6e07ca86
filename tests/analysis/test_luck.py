"""Intervals cover the luck of the search, and the report shows how the search went."""

import math

import numpy as np
import pytest
from matplotlib.figure import Figure

from analysis.rendering.drawing import Styles
from analysis.results.searches import searches
from analysis.sections.common import search_figure
from analysis.sections.search import SECTION, configurations_table
from analysis.statistics.luck import luck_of
from study.metrics import METRICS, MICRO

SEARCHED = {"models": ["lstm", "drlm"], "settings": ["prediction"], "effects": {"drlm": -0.025}}


@pytest.fixture(scope="module")
def pair(planted):
    """The same finals, after a single trial and after a search that had not settled."""
    return planted(**SEARCHED, trials=1), planted(**SEARCHED, settled=False)


def trials(*losses):
    curves = ([{"valid_loss": loss}] for loss in losses)
    return [{"state": "complete", "curve": curve, **curve[0]} for curve in curves]


def test_luck_follows_the_documented_formula():
    expected = math.sqrt((0.2 * 0.03) ** 2 + (1.8 * 0.05 / 6) ** 2 + (0.06 / 6) ** 2)
    assert luck_of(trials(4.05, 4.2, 4.01, 4.0, 4.03, 4.1)) == pytest.approx(expected)
    assert luck_of(trials(*[4.0] * 20)) == pytest.approx(0.003)
    assert luck_of(trials(4.0)) == 0


def test_luck_widens_a_gap_between_searches_but_not_one_within_a_search(pair):
    old, new = (study.compared("prediction", MICRO) for study in pair)
    added = sum(luck**2 for luck in pair[1].luck["prediction"].values())
    before, after = old["drlm", "lstm"], new["drlm", "lstm"]
    assert after.gap.error**2 == pytest.approx(before.gap.error**2 + added)
    assert (before.outcome, after.outcome) == ("better", "no difference detected")
    assert new["lstm-f", "lstm"].gap == old["lstm-f", "lstm"].gap
    assert new["drlm-f", "lstm-f"].gap.error > 2 * old["drlm-f", "lstm-f"].gap.error


def test_luck_widens_classification_too(pair):
    old, new = (study.compared("prediction", METRICS["top1"]) for study in pair)
    assert new["drlm", "lstm"].gap.error > old["drlm", "lstm"].gap.error


def test_each_report_says_what_its_intervals_cover(pair):
    old, new = pair
    assert "which the intervals cover" in SECTION.answer(new)
    assert ("the search" in old.noise(), "the search" in new.noise()) == (False, True)
    widths = [len(configurations_table(study, "prediction").columns) for study in pair]
    assert widths[1] == widths[0] + 1


def test_progress_is_the_best_complete_trial_so_far(pair):
    search = searches(pair[1], "prediction")[0]
    losses = [t.record["valid_loss"] if t.complete else math.inf for t in search.trials]
    spent, scores = search.progress
    assert spent == [1, 2, 3, 4, 5, 6]
    assert scores == pytest.approx(np.exp(np.minimum.accumulate(losses)))


def test_marks_of_equal_trials_do_not_hide_each_other(pair):
    search, axes = searches(pair[1], "prediction")[0], Figure().subplots()
    search_figure._scatter(axes, [search] * 3, Styles(pair), "learning_rate")
    crosses = [line for line in axes.lines if line.get_marker() == "x"]
    places = sorted(line.get_transform().transform(line.get_xydata())[0, 0] for line in crosses)
    assert len(places) == 3
    assert np.diff(places).min() > crosses[0].get_markersize() * axes.figure.dpi / 72
