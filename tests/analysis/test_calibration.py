"""The test's error rates in seeded, simulated studies, through the report's own code."""

import numpy as np
import pytest

from analysis.statistics.inference import level
from analysis.statistics.sampling import Sample
from study.bench.calibration import MIXES, Simulation, false_alarms, power
from study.metrics import METRICS

STUDIES = 600
MOST_FALSE_ALARMS = 0.065
PERPLEXITIES = ["micro_ppl", "macro_ppl"]


@pytest.mark.parametrize("metric", PERPLEXITIES)
@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("mix", ["seeds dominate", "even", "documents dominate", "thin timesteps"])
def test_null_perplexities_are_rarely_called_different(mix, seeds, metric):
    assert false_alarms(MIXES[mix], seeds, metric, STUDIES) <= MOST_FALSE_ALARMS


@pytest.mark.parametrize(
    ("mix", "seeds", "metric", "same_weights"),
    [
        ("even", 3, "top1", False),
        ("documents dominate", 5, "top1", False),
        ("one model unstable", 3, "f1", False),
        ("even", 5, "f1", False),
        ("seeds dominate", 3, "top1", True),
        ("seeds dominate", 3, "micro_ppl", True),
        ("even", 3, "ppl_trend", False),
        ("periods dominate", 3, "micro_ppl", True),
        ("periods dominate", 3, "ppl_trend", False),
        ("three periods", 3, "micro_ppl", False),
    ],
)
def test_so_are_scores_trends_and_recursive_models(mix, seeds, metric, same_weights):
    assert false_alarms(MIXES[mix], seeds, metric, STUDIES, same_weights) <= MOST_FALSE_ALARMS


@pytest.mark.parametrize("metric", PERPLEXITIES)
@pytest.mark.parametrize(
    "mix", ["seeds dominate", "even", "documents dominate", "seed by document"]
)
def test_five_seeds_find_over_half_of_what_knowing_the_variance_would(mix, metric):
    assert power(MIXES[mix], metric, STUDIES // 4) >= 0.5


def test_a_models_own_interval_covers_its_true_score():
    simulation = Simulation(MIXES["even"], 3, STUDIES, documents=5)
    scores = simulation.scores("top1")[:, 0]
    sample = Sample(simulation.timestep, simulation.cluster, np.ones(scores.shape[-1]))
    levels = [level(sample.measure(s, METRICS["top1"].summary, simulation.seeds)) for s in scores]
    truth = scores.mean()
    assert 0.935 <= np.mean([abs(each.value - truth) <= each.margin for each in levels]) <= 0.99
