import math

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn import metrics as sklearn_metrics
from sklearn.preprocessing import MultiLabelBinarizer

from analysis.statistics.inference import difference, holm, level, paired_gap
from analysis.statistics.sampling import Sample
from study.metrics import METRICS, document_scores, informative_scores, mean_rate, trend


@pytest.fixture
def random():
    return np.random.default_rng(0)


def plain(count):
    return Sample(np.zeros(count), np.arange(count), np.ones(count))


def test_without_seeds_it_is_the_paired_t_test(random):
    a, b = random.normal(size=(2, 1, 25))
    sample = plain(25)
    gap = difference(*(sample.measure(x, mean_rate, ()) for x in (a, b)), same_weights=False)
    expected = stats.ttest_rel(a[0], b[0])
    assert gap.p == pytest.approx(expected.pvalue)
    assert gap.value + gap.margin == pytest.approx(expected.confidence_interval().high)


def test_without_document_noise_it_is_welchs_test_or_the_paired_one_over_seeds(random):
    a, b, sample = random.normal(size=5), random.normal(0, 3, size=3), plain(10)
    first = sample.measure(np.tile(a[:, None], 10), mean_rate, (0, 1, 2, 3, 4))
    second = sample.measure(np.tile(b[:, None], 10), mean_rate, (0, 2, 4))
    welch = stats.ttest_ind(a, b, equal_var=False).pvalue
    assert difference(first, second, same_weights=False).p == pytest.approx(welch)
    paired = stats.ttest_rel(a[::2], b).pvalue
    assert difference(first, second, same_weights=True).p == pytest.approx(paired)


def test_copies_within_a_cluster_add_no_evidence(random):
    values = random.normal(size=(3, 12))
    once = level(plain(12).measure(values, mean_rate, (0, 1, 2)))
    copied = Sample(np.zeros(120), np.tile(np.arange(12), 10), np.ones(120))
    tenfold = level(copied.measure(np.tile(values, 10), mean_rate, (0, 1, 2)))
    assert tenfold.margin == pytest.approx(once.margin)


def test_a_cluster_that_spans_timesteps_counts_once(random):
    values = random.normal(size=(1, 12))
    spanning = Sample(np.repeat(np.arange(4), 12), np.tile(np.arange(12), 4), np.ones(48))
    estimate = level(spanning.measure(np.tile(values, 4), mean_rate, ()))
    assert (estimate.error, estimate.degrees) == pytest.approx((stats.sem(values[0]), 11))


@pytest.mark.parametrize("name", ["micro_ppl", "macro_ppl", "ppl_trend"])
def test_metrics_and_their_gradients_match_their_definitions(random, name):
    steps, tokens = random.choice([3, 4, 7], 40), random.integers(0, 9, 40)
    loss = tokens * random.normal(4, 0.3, 40)
    totals = np.array([tokens[steps == step].sum() for step in (3, 4, 7)])
    rates = np.array([loss[steps == step].sum() for step in (3, 4, 7)]) / totals
    definition = {
        "micro_ppl": lambda r: math.exp(np.average(r, weights=totals)),
        "macro_ppl": lambda r: np.exp(r).mean(),
        "ppl_trend": lambda r: 100 * np.polyfit([3, 4, 7], r, 1, w=np.sqrt(totals))[0],
    }[name]
    sample, summary = Sample(steps, np.arange(40), tokens), METRICS[name].summary
    assert sample.measure([loss], summary, ()).values[0] == pytest.approx(definition(rates))
    columns = {"loss": loss, "tokens": tokens}
    assert METRICS[name].of(columns, steps) == pytest.approx(definition(rates))
    gradient = summary(rates[None], sample.timesteps, sample.weights)[1][0]
    assert gradient == pytest.approx(optimize.approx_fprime(rates, definition), rel=1e-4)


def test_timesteps_of_one_cluster_still_show_document_noise(random):
    values = random.normal(size=(1, 9))
    sample = Sample(np.arange(9), np.arange(9), np.ones(9))
    assert level(sample.measure(values, mean_rate, ())).error == pytest.approx(stats.sem(values[0]))


def by_period(gaps, documents=5):
    """Gaps that are the same for all documents of a period."""
    count = len(gaps) * documents
    sample = Sample(np.arange(count) // documents, np.arange(count), np.ones(count))
    return sample, [np.repeat(gaps, documents)]


def test_with_only_the_noise_of_periods_it_is_the_regression_over_them(random):
    gaps = random.normal(0.5, 1, 7)
    sample, values = by_period(gaps)
    mean, slope = (paired_gap(sample.measure(values, kind, ())) for kind in (mean_rate, trend))
    line = stats.linregress(np.arange(7) - 3, gaps)
    assert (mean.error, mean.degrees) == pytest.approx((line.intercept_stderr, 5))
    assert slope.p == pytest.approx(line.pvalue)


def test_the_periods_own_difficulty_is_no_noise_of_a_level_or_of_a_gap(random):
    sample, values = by_period(random.normal(size=7))
    model, baseline = (sample.measure(np.add(values, shift), mean_rate, ()) for shift in (1, 0))
    assert level(model).error == pytest.approx(0)
    assert difference(model, baseline, same_weights=False).error == pytest.approx(0)


def test_the_noise_of_documents_is_not_counted_again_as_that_of_periods(random):
    """Sources span the periods, whose sizes differ. The true variance of a period is 0.25."""
    steps = np.repeat(np.arange(40), random.integers(5, 30, 40))
    sources = random.integers(0, 60, len(steps))
    sample, found = Sample(steps, sources, np.ones(len(steps))), []
    for _ in range(200):
        noise = random.normal(0, 0.5, 40)[steps] + random.normal(0, 2, 60)[sources]
        one = sample.measure([noise], mean_rate, ())
        found.append(sample.period_variance(one.rates[0], one.rate_influence[0], one.leverage))
    shares = sample.weights / sample.weights.sum()
    assert np.mean(found) == pytest.approx(0.25 * shares @ shares, rel=0.15)


def test_two_periods_give_the_t_test_over_them_and_no_trend():
    sample, values = by_period([2.0, 3.0])
    mean = paired_gap(sample.measure(values, mean_rate, ()))
    assert mean.p == pytest.approx(stats.ttest_1samp([2, 3], 0).pvalue)
    assert math.isnan(paired_gap(sample.measure(values, trend, ())).p)


def test_an_unknown_noise_gives_no_p_value(random):
    one_seed = level(plain(9).measure(random.normal(5, 1, (1, 9)), mean_rate, (0,)))
    assert math.isnan(one_seed.p)
    assert one_seed.margin > 0
    one_cluster = Sample([0, 1], [7, 7], [1, 1]).measure([[1, 2], [3, 5]], mean_rate, (0, 1))
    assert level(one_cluster).value == 2.75
    assert math.isnan(level(one_cluster).p)


def test_identical_scores_do_not_differ(random):
    same = plain(9).measure(random.normal(size=(3, 9)), mean_rate, (0, 1, 2))
    assert difference(same, same, same_weights=True).p == 1


def test_the_detectable_effect_is_found_four_times_in_five(random):
    estimate = level(plain(12).measure(random.normal(size=(1, 12)), mean_rate, ()))
    shift = estimate.detectable(0.01) / estimate.error
    assert stats.nct.sf(stats.t.isf(0.005, 11), 11, shift) == pytest.approx(0.8, abs=0.02)


def test_holm_steps_down_and_passes_over_tests_not_made():
    adjusted = holm([0.04, math.nan, 0.01, 0.03, 0.6])
    assert adjusted == pytest.approx([0.09, math.nan, 0.04, 0.09, 0.6], nan_ok=True)
    assert list(holm([0.6, 0.7])) == [1, 1]


@pytest.mark.parametrize(("classes", "ks"), [(2, [1]), (5, [1, 3]), (8, [1, 3, 5])])
def test_top_k_agrees_with_scikit_learn(random, classes, ks):
    truth, logits = random.integers(0, classes, 200), random.normal(size=(200, classes))
    scores = document_scores(truth[:, None].tolist(), np.argsort(-logits)[:, :5].tolist(), False)
    assert informative_scores(classes, False) == [*(f"top{k}" for k in ks), "macro_f1"]
    for k in ks:
        expected = (
            sklearn_metrics.top_k_accuracy_score(truth, logits, k=k)
            if classes > 2
            else sklearn_metrics.accuracy_score(truth, logits.argmax(axis=1))
        )
        assert scores[f"top{k}"].mean() == pytest.approx(expected)


def test_precision_recall_and_f1_agree_with_scikit_learn(random):
    labels = [list(random.choice(6, random.integers(1, 4), replace=False)) for _ in range(200)]
    guesses = [list(random.choice(6, random.integers(0, 4), replace=False)) for _ in range(200)]
    binary = MultiLabelBinarizer(classes=range(6)).fit_transform
    expected = sklearn_metrics.precision_recall_fscore_support(
        binary(labels), binary(guesses), average="samples", zero_division=0
    )
    scores = document_scores(labels, guesses, True)
    assert [scores[key].mean() for key in ("precision", "recall", "f1")] == pytest.approx(
        expected[:3]
    )


def test_equal_scores_that_round_differently_are_no_difference():
    hits = (np.arange(10) < 1).astype(float)  # the mean of three 0.1s is not 0.1
    sample = plain(10)
    model = sample.measure([hits] * 3, mean_rate, (0, 1, 2))
    floor = sample.measure([hits], mean_rate, ())
    assert model.values.sum() / 3 != floor.values[0]
    gap = difference(model, floor, same_weights=False)
    assert (gap.value, gap.p) == (0, 1)
