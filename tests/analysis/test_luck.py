"""Intervals cover the luck of the search, and the report shows how the search went."""

import math

import numpy as np
import pytest
from matplotlib.figure import Figure

from analysis.rendering.drawing import Styles
from analysis.results.searches import searches
from analysis.sections.common import search_figure
from analysis.sections.search import SECTION, configurations_table
from analysis.statistics.luck import Luck, luck_of_gap, luck_of_searches
from analysis.statistics.sampling import Sample
from study.metrics import METRICS, MICRO

SEARCHED = {"models": ["lstm", "drlm"], "settings": ["prediction"], "effects": {"drlm": -0.025}}


@pytest.fixture(scope="module")
def pair(planted):
    """The same finals, after a single trial and after a search that had not settled."""
    return planted(**SEARCHED, trials=1), planted(**SEARCHED, settled=False)


def trials(*losses, start=0.1, scores=()):
    records = [
        {"state": "complete", "curve": [{"valid_loss": loss}], "valid_loss": loss}
        | {"params": {"rate": start}}
        for loss in losses
    ]
    for record, score in zip(records, scores, strict=False):
        record["valid_scores"] = {"top1": score}
    return records


def test_luck_follows_the_documented_formula():
    expected = math.hypot(0.4 * 0.03, 6 * 0.05 / 6, 1.5 * 0.065 / 6, 0.06 / 6)
    assert Luck.of(trials(4.05, 4.2, 4.01, 4.0, 4.03, 4.1)).nats == pytest.approx(expected)
    assert Luck.of(trials(*[4.0] * 20)).nats == pytest.approx(0.003)
    assert Luck.of(trials(4.0)).nats == 0


def test_luck_cancels_only_between_searches_that_start_and_fare_alike():
    one = Sample([0, 0], [0, 1], [1, 1]).measure([[4, 4]], MICRO.summary, ())

    def left(ours, theirs):
        a, b = (Luck.of(search).added_to(one, MICRO) for search in (ours, theirs))
        return luck_of_gap(a, b) / (a.luck**2 + b.luck**2)

    losses = np.array([4.02, 4.2, 4.01, 4.0, 4.1])
    assert left(trials(*losses), trials(*losses - 0.5)) == pytest.approx(0.5 / 25)
    assert 0.1 < left(trials(*losses), trials(4.02, 4.1, 4.05, 4.0, 4.2)) < 0.9
    assert left(trials(*losses), trials(*losses[::-1] * 3)) == 1
    assert left(trials(*losses), trials(*losses, start=0.2)) == 1


def test_two_searches_that_fare_alike_among_many_that_do_not_share_no_luck():
    losses = np.array([4.02, 4.2, 4.01, 4.0, 4.1])
    alike = {"a": trials(*losses), "b": trials(*losses)}
    others = {str(n): trials(*np.roll(losses * 3, n)) for n in range(1, 4)}
    one = Sample([0, 0], [0, 1], [1, 1]).measure([[4, 4]], MICRO.summary, ())
    for study, left in ((alike, 0.02), (alike | others, 1)):
        a, b = (luck_of_searches(study)[name].added_to(one, MICRO) for name in alike)
        assert luck_of_gap(a, b) == pytest.approx(left * (a.luck**2 + b.luck**2))


def test_luck_widens_a_gap_between_searches_but_not_one_within_a_search(pair):
    old, new = (study.compared("prediction", MICRO) for study in pair)
    added = sum(luck**2 for luck in pair[1].luck["prediction"].values())
    before, after = old["drlm", "lstm"], new["drlm", "lstm"]
    assert after.gap.error**2 == pytest.approx(before.gap.error**2 + added)
    assert (before.outcome, after.outcome) == ("better", "no difference detected")
    assert new["lstm-f", "lstm"].gap == old["lstm-f", "lstm"].gap
    assert new["drlm-f", "lstm-f"].gap.error > 2 * old["drlm-f", "lstm-f"].gap.error


def test_a_classifiers_luck_is_how_far_the_trials_that_might_have_won_differ():
    close = Luck.of(trials(4.0, 4.0, 4.0, scores=(0.5, 0.52, 0.48)))
    assert close.scores["top1"] == pytest.approx(0.02 / math.sqrt(2))
    assert Luck.of(trials(4.0, 4.01, 4.02, scores=(0.5,) * 3)).scores["top1"] == 0
    far = Luck.of(trials(4.0, 4.0, 4.0, 4.4, scores=(0.5, 0.5, 0.5, 0.1)))
    assert 0 < far.scores["top1"] < 0.02


def test_luck_widens_classification_too(pair):
    old, new = (study.compared("prediction", METRICS["top1"]) for study in pair)
    assert new["drlm", "lstm"].gap.error > old["drlm", "lstm"].gap.error


def test_each_report_says_what_its_intervals_cover(pair):
    old, new = pair
    assert "which the intervals cover" in SECTION.answer(new)
    assert ("the search" in old.noise(), "the search" in new.noise()) == (False, True)
    luck = [row[-1] for row in configurations_table(new, "prediction").rows]
    assert luck == [f"{100 * nats:.1f}" for nats in new.luck["prediction"].values()]


def test_progress_is_the_best_complete_trial_so_far(pair):
    search = searches(pair[1], "prediction")[0]
    losses = [t.record["valid_loss"] if t.complete else math.inf for t in search.trials]
    numbers, scores = search.progress
    assert numbers == [0, 1, 2, 3, 4, 5]
    assert scores == pytest.approx(np.exp(np.minimum.accumulate(losses)))


def test_marks_of_equal_trials_do_not_hide_each_other(pair):
    search, axes = searches(pair[1], "prediction")[0], Figure().subplots()
    search_figure._scatter(axes, [search] * 3, Styles(pair), "learning_rate")
    crosses = [line for line in axes.lines if line.get_marker() == "x"]
    places = sorted(line.get_transform().transform(line.get_xydata())[0, 0] for line in crosses)
    assert len(places) == 3
    assert np.diff(places).min() > crosses[0].get_markersize() * axes.figure.dpi / 72
