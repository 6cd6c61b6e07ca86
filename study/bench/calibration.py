"""This benchmark runs the report's tests on simulated studies whose noise is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special, stats

from analysis.statistics.inference import ALPHA, Estimate, difference
from analysis.statistics.sampling import Sample
from study.metrics import METRICS, Floats

_METRICS = ("micro_ppl", "macro_ppl", "top1", "f1", "ppl_trend")
HEADER = ["noise", "seeds", "paired by seed", *_METRICS, "power, micro", "power, macro"]


@dataclass(frozen=True)
class Noise:
    """Clusters in each timestep, and standard deviations of one model's loss per token."""

    clusters: tuple[int, ...]
    seed: float
    seed_by_timestep: float
    cluster: float
    seed_by_cluster: float
    baseline_seed_factor: float = 1
    period: float = 0


ADDRESSES = (10, 10, 9, 10, 4)
MIXES = {
    "seeds dominate": Noise((12,) * 5, 0.02, 0.005, 0.01, 0.01),
    "even": Noise((12,) * 5, 0.01, 0.02, 0.04, 0.03),
    "documents dominate": Noise(ADDRESSES, 0.001, 0.002, 0.05, 0.02),
    "seed by document": Noise((12,) * 5, 0.001, 0.002, 0.005, 0.1),
    "one model unstable": Noise(ADDRESSES, 0.02, 0.02, 0.03, 0.02, baseline_seed_factor=0.1),
    "thin timesteps": Noise((1, 2, 6, 1, 3, 8), 0.005, 0.01, 0.04, 0.02),
    "periods dominate": Noise((12,) * 7, 0.001, 0.002, 0.005, 0.005, period=0.01),
    "three periods": Noise((12,) * 3, 0.002, 0.002, 0.02, 0.01, period=0.007),
}


class Simulation:
    """Pairs of models scored on two documents a cluster, with clusters of very unequal length."""

    def __init__(self, noise: Noise, seeds: int, studies: int, documents: int = 2) -> None:
        self.studies = studies
        self.noise, self.seeds = noise, tuple(range(seeds))
        self.random = np.random.default_rng([seeds, *noise.clusters])
        self.steps = np.repeat(np.arange(len(noise.clusters)), noise.clusters)
        self.cluster = np.repeat(np.arange(len(self.steps)), documents)
        lengths = np.ceil(self.random.lognormal(5, 0.5, len(self.steps)))
        self.tokens = lengths[self.cluster]
        self.timestep = self.steps[self.cluster]

    def departures(self) -> Floats:
        """Two models' departures from the truth: [studies, 2, seeds, documents]."""
        noise, seeds, normal = self.noise, len(self.seeds), self.random.standard_normal
        clusters = len(self.steps)
        by_timestep = normal((self.studies, 2, seeds, len(noise.clusters)))[..., self.steps]
        of_seed = (
            noise.seed * normal((self.studies, 2, seeds, 1)) + noise.seed_by_timestep * by_timestep
        )
        of_seed[:, 1] *= noise.baseline_seed_factor
        of_cluster = noise.cluster * normal((self.studies, 2, 1, clusters))
        crossed = noise.seed_by_cluster * normal((self.studies, 2, seeds, clusters))
        of_period = (
            noise.period * normal((self.studies, 2, 1, len(noise.clusters)))[..., self.steps]
        )
        return (of_seed + of_cluster + crossed + of_period)[..., self.cluster]

    def difficulty(self) -> Floats:
        """What both models share: [studies, 1, 1, documents]."""
        of_cluster = self.random.normal(0, 0.2, (self.studies, 1, 1, len(self.steps)))
        return 0.05 * self.timestep + of_cluster[..., self.cluster]

    def losses(self) -> Floats:
        return (4.5 + self.difficulty() + self.departures()) * self.tokens

    def scores(self, metric: str) -> Floats:
        """Hits, or scores in steps of a third, from a chance that carries the same noise."""
        chance = special.expit(self.difficulty() + 15 * self.departures())
        steps = 1 if metric.startswith("top") else 3
        return self.random.binomial(steps, chance) / steps

    def estimates(self, studies: Floats, name: str, same_weights: bool) -> list[Estimate]:
        metric = METRICS[name]
        weights = np.ones_like(self.tokens) if metric.scale.fraction else self.tokens
        sample = Sample(self.timestep, self.cluster, weights)
        return [
            difference(
                sample.measure(model, metric.summary, self.seeds),
                sample.measure(baseline, metric.summary, self.seeds),
                same_weights=same_weights,
                logs=metric.scale.relative,
            )
            for model, baseline in studies
        ]


def rejected(estimates: list[Estimate]) -> float:
    return float(np.mean([estimate.p < ALPHA for estimate in estimates]))


def false_alarms(
    noise: Noise, seeds: int, metric: str, studies: int, same_weights: bool = False
) -> float:
    """Give the share of studies in which two equal models are told apart."""
    if METRICS[metric].scale.fraction:
        simulation = Simulation(noise, seeds, studies, documents=5)
        return rejected(simulation.estimates(simulation.scores(metric), metric, same_weights))
    simulation = Simulation(noise, seeds, studies)
    return rejected(simulation.estimates(simulation.losses(), metric, same_weights))


def power(noise: Noise, metric: str, studies: int, same_weights: bool = False) -> float:
    """How often five seeds find what a z-test with the true variance finds 90% of the time."""
    simulation = Simulation(noise, 5, studies)
    losses = simulation.losses()
    shares = np.eye(len(noise.clusters))[simulation.timestep]  # [documents, timesteps]
    if metric == "micro_ppl":
        shares = np.ones((len(shares), 1))
    perplexity = np.exp(losses @ shares / (simulation.tokens @ shares)).mean(axis=(2, 3))
    true_error = np.log(perplexity[:, 0] / perplexity[:, 1]).std()
    losses[:, 0] -= stats.norm.ppf([1 - ALPHA / 2, 0.9]).sum() * true_error * simulation.tokens
    return rejected(simulation.estimates(losses, metric, same_weights))


def rows(studies: int) -> Iterator[list[str]]:
    """Yield the false alarms of every metric in each mix of noise, and the power at five seeds."""
    for paired, (mix, noise), seeds in product((False, True), MIXES.items(), (3, 5)):
        alarms = [false_alarms(noise, seeds, name, studies, paired) for name in _METRICS]
        found = [
            f"{100 * power(noise, name, studies, paired):.1f}" if seeds == 5 else ""
            for name in _METRICS[:2]
        ]
        shown = [f"{100 * share:.1f}" for share in alarms]
        yield [mix, str(seeds), "yes" if paired else "no", *shown, *found]
