"""This module defines the metrics. A new one is a line in `METRICS`."""

import math
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from analysis.statistics.sampling import Floats, Sample, Summary

TOP_K = (1, 3, 5)
DATED = ("modeling", "prediction")


class Direction(Enum):
    """A direction says which values of a metric are better. Its value is the sign of a gain."""

    LOWER = -1
    HIGHER = 1


@dataclass(frozen=True)
class Scale:
    """A scale says how a metric's values and differences are bounded and shown."""

    digits: int
    gap_unit: str  # follows a difference in a sentence
    gap_digits: int = 1
    relative: bool = False  # intervals are formed on the log scale, and gaps are told in percent
    fraction: bool = False  # values lie from 0 to 1, and gaps are told in points
    percent: bool = False  # values are stored as fractions and shown as percentages


PERPLEXITY = Scale(1, "%", relative=True)
FRACTION = Scale(3, " points", fraction=True)
PERCENTAGE = Scale(1, " points", fraction=True, percent=True)
BITS = Scale(3, " bits a byte", gap_digits=3)
SLOPE = Scale(2, "% a period", gap_digits=2)


@dataclass(frozen=True)
class Source:
    """A source names the per-document columns whose sums give a metric's rate in a timestep."""

    table: str  # of a run: "scores" or "predictions"
    value: str
    weight: str = "documents"
    with_validation: bool = False  # as in the paper; such a metric is shown, and never tested
    per_byte: bool = False  # the rate is divided by the bytes a word; shown, and never tested

    @property
    def tested(self) -> bool:
        return not (self.with_validation or self.per_byte)


def mean_rate(rates: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """Pool the timesteps' rates. Like every summary, it also gives its gradient by rate."""
    shares = sample.weights / sample.weights.sum()
    return rates @ shares, np.broadcast_to(shares, rates.shape)


def mean_bits(rates: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """Pool the timesteps' losses, in bits instead of nats."""
    loss, shares = mean_rate(rates, sample)
    return loss / math.log(2), shares / math.log(2)


def micro_perplexity(rates: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """Give the perplexity of all tokens together."""
    loss, shares = mean_rate(rates, sample)
    return np.exp(loss), np.exp(loss)[:, None] * shares


def macro_perplexity(rates: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """Average the timesteps' perplexities."""
    terms = np.exp(rates) / len(sample.timesteps)
    return terms.sum(axis=1), terms


def trend(rates: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """Fit the token-weighted slope of log perplexity, in percent a timestep."""
    centred = sample.timesteps - np.average(sample.timesteps, weights=sample.weights)
    contrast = 100 * sample.weights * centred / (sample.weights @ np.square(centred))
    return rates @ contrast, np.broadcast_to(contrast, rates.shape)


@dataclass(frozen=True)
class Metric:
    """A metric says what is measured, in which direction it improves, and how it is shown."""

    name: str
    title: str
    family: str  # metrics of one family share a table, and a Holm correction
    direction: Direction
    scale: Scale
    source: Source
    summary: Summary = mean_rate  # combines the timesteps' rates
    settings: tuple[str, ...] = (*DATED, "static", "staleness")

    @property
    def heading(self) -> str:
        return self.title + " %" * self.scale.percent

    def show(self, value: float, sign: str = "", extra_digits: int = 0) -> str:
        """Write a value to the digits of its scale."""
        digits = self.scale.digits + extra_digits
        return f"{value * (100 if self.scale.percent else 1):{sign}z.{digits}f}"


def _as_published(metric: Metric) -> Metric:
    """Derive the metric that includes the validation timestep, as the paper's figures do."""
    name, source = f"{metric.name}_with_valid", replace(metric.source, with_validation=True)
    return replace(metric, name=name, family="published", source=source, settings=("prediction",))


_LOWER, _HIGHER = Direction.LOWER, Direction.HIGHER
_LOSS = Source("scores", "loss", "tokens")
_KNOWN_LOSS = Source("scores", "known_loss", "known_tokens")
MICRO = Metric("micro_ppl", "micro", "perplexity", _LOWER, PERPLEXITY, _LOSS, micro_perplexity)
MACRO = replace(MICRO, name="macro_ppl", title="macro", summary=macro_perplexity, settings=DATED)
KNOWN = replace(MICRO, name="micro_ppl_known", family="known", source=_KNOWN_LOSS)
TREND = Metric("ppl_trend", "% a timestep", "trend", _LOWER, SLOPE, _LOSS, trend, ("prediction",))
_BYTE_LOSS = replace(_LOSS, per_byte=True)
BITS_PER_BYTE = Metric("bits_per_byte", "bits a byte", "bytes", _LOWER, BITS, _BYTE_LOSS, mean_bits)
_CLASSIFICATION = [
    Metric(name, title, "classification", _HIGHER, scale, Source("predictions", name))
    for name, title, scale in (
        ("precision", "precision", FRACTION),
        ("recall", "recall", FRACTION),
        ("f1", "F1", FRACTION),
        *((f"top{k}", f"top-{k}", PERCENTAGE) for k in TOP_K),
    )
]

METRICS = {
    metric.name: metric
    for metric in (
        MICRO,
        MACRO,
        KNOWN,
        replace(MACRO, name="macro_ppl_known", family="known", source=_KNOWN_LOSS),
        BITS_PER_BYTE,
        *_CLASSIFICATION,
        TREND,
        *map(_as_published, (MICRO, MACRO, *_CLASSIFICATION)),
    )
}
