"""The metrics: what each takes from a document, and how it sums up over timesteps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis.statistics.sampling import Floats, Integers, Sample, Summary

TOP_K = (1, 3, 5)


def mean_rate(rates: Floats, sample: Sample) -> tuple[Floats, Floats]:
    shares = sample.weights / sample.weights.sum()
    return rates @ shares, np.broadcast_to(shares, rates.shape)


def micro_perplexity(rates: Floats, sample: Sample) -> tuple[Floats, Floats]:
    loss, shares = mean_rate(rates, sample)
    return np.exp(loss), np.exp(loss)[:, None] * shares


def macro_perplexity(rates: Floats, sample: Sample) -> tuple[Floats, Floats]:
    terms = np.exp(rates) / len(sample.timesteps)
    return terms.sum(axis=1), terms


def trend(rates: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """The token-weighted least-squares slope of log perplexity, in percent per timestep."""
    centred = sample.timesteps - np.average(sample.timesteps, weights=sample.weights)
    contrast = 100 * sample.weights * centred / (sample.weights @ np.square(centred))
    return rates @ contrast, np.broadcast_to(contrast, rates.shape)


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    summary: Summary
    value: str  # the per-document column that is summed
    weight: str  # the column that it is divided by
    family: str  # metrics of one family share a table, and a Holm correction
    digits: int = 1
    percent: bool = False  # shown as a percentage, stored as a fraction
    with_validation: bool = False

    @property
    def is_score(self) -> bool:
        """Higher is better, and 1 is best."""
        return self.weight == "documents"

    def show(self, value: float, sign: str = "", extra_digits: int = 0) -> str:
        return f"{value * (100 if self.percent else 1):{sign}z.{self.digits + extra_digits}f}"


def _perplexities(suffix: str, column: str, family: str) -> list[Metric]:
    return [
        Metric(
            f"{kind}_ppl{suffix}",
            kind,
            summary,
            f"{column}loss",
            f"{column}tokens",
            family,
            with_validation=family == "published",
        )
        for kind, summary in (("micro", micro_perplexity), ("macro", macro_perplexity))
    ]


def _scores(suffix: str, family: str) -> list[Metric]:
    titles = {"precision": "precision", "recall": "recall", "f1": "F1"}
    titles |= {f"top{k}": f"top-{k}" for k in TOP_K}
    return [
        Metric(
            name + suffix,
            title,
            mean_rate,
            name,
            "documents",
            family,
            digits=1 if name.startswith("top") else 3,
            percent=name.startswith("top"),
            with_validation=family == "published",
        )
        for name, title in titles.items()
    ]


METRICS = {
    metric.name: metric
    for metric in (
        *_perplexities("", "", "perplexity"),
        *_perplexities("_known", "known_", "known"),
        *_perplexities("_with_valid", "", "published"),
        Metric("ppl_trend", "% a timestep", trend, "loss", "tokens", "trend", digits=2),
        *_scores("", "classification"),
        *_scores("_with_valid", "published"),
    )
}


def _flatten(lists: Sequence[Sequence[int]]) -> tuple[Integers, Integers, Integers]:
    """Each list's length, and each item's list and value."""
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    values = np.concatenate([np.zeros(0), *lists]).astype(np.int64)
    return lengths, np.repeat(np.arange(len(lists)), lengths), values


def document_scores(
    labels: Sequence[Sequence[int]],
    predicted: Sequence[Sequence[int]],
    classes: int,
    multi_label: bool,
) -> dict[str, Floats]:
    """Each document's precision, recall and F1, or its hit at each k below the class count."""
    wanted, label_owners, truth = _flatten(labels)
    given, owners, guesses = _flatten(predicted)
    hits = np.isin(owners * classes + guesses, label_owners * classes + truth)  # [guesses]
    if not multi_label:
        ranks = np.arange(len(guesses)) - (np.cumsum(given) - given)[owners]
        return {
            f"top{k}": np.bincount(owners, hits & (ranks < k), len(labels)).astype(float)
            for k in TOP_K
            if k < classes
        }
    right = np.bincount(owners, hits, len(labels))
    return {
        "precision": right / np.maximum(given, 1),
        "recall": right / np.maximum(wanted, 1),
        "f1": 2 * right / np.maximum(wanted + given, 1),
    }
