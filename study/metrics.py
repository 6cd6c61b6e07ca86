"""Every metric is defined here once, for the search, the Python API and the report alike.

A metric sums a column of per-document values into a rate for each timestep, and then combines
those rates. A new one is a line in `METRICS`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
# (rates [seeds, timesteps], timesteps, their weights) -> the metric [seeds], and its gradient by
# rate [seeds, timesteps], from which the report finds its noise
Summary = Callable[[Floats, Integers, Floats], tuple[Floats, Floats]]

TOP_K = (1, 3, 5)
DOCUMENTS = "documents"  # as a weight: every document counts the same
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
    weight: str = DOCUMENTS
    with_validation: bool = False  # as in the paper; such a metric is shown, and never tested
    per_byte: bool = False  # the rate is divided by the bytes a word; shown, and never tested

    @property
    def tested(self) -> bool:
        return not (self.with_validation or self.per_byte)


def mean_rate(rates: Floats, timesteps: Integers, weights: Floats) -> tuple[Floats, Floats]:
    """Pool the timesteps' rates."""
    shares = weights / weights.sum()
    return rates @ shares, np.broadcast_to(shares, rates.shape)


def mean_bits(rates: Floats, timesteps: Integers, weights: Floats) -> tuple[Floats, Floats]:
    """Pool the timesteps' losses, in bits instead of nats."""
    loss, shares = mean_rate(rates, timesteps, weights)
    return loss / math.log(2), shares / math.log(2)


def micro_perplexity(rates: Floats, timesteps: Integers, weights: Floats) -> tuple[Floats, Floats]:
    """Give the perplexity of all tokens together."""
    loss, shares = mean_rate(rates, timesteps, weights)
    return np.exp(loss), np.exp(loss)[:, None] * shares


def macro_perplexity(rates: Floats, timesteps: Integers, weights: Floats) -> tuple[Floats, Floats]:
    """Average the timesteps' perplexities."""
    terms = np.exp(rates) / len(timesteps)
    return terms.sum(axis=1), terms


def trend(rates: Floats, timesteps: Integers, weights: Floats) -> tuple[Floats, Floats]:
    """Fit the token-weighted slope of log perplexity, in percent a timestep."""
    centred = timesteps - np.average(timesteps, weights=weights)
    contrast = 100 * weights * centred / (weights @ np.square(centred))
    return rates @ contrast, np.broadcast_to(contrast, rates.shape)


@dataclass(frozen=True)
class Metric:
    """A metric says what is measured, in which direction it improves, and how it is shown."""

    name: str
    title: str
    family: str  # metrics of one family share a table
    direction: Direction
    scale: Scale
    source: Source
    summary: Summary = mean_rate  # combines the timesteps' rates
    settings: tuple[str, ...] = (*DATED, "static", "staleness")

    @property
    def heading(self) -> str:
        return f"{self.title} %" if self.scale.percent else self.title

    def of(self, columns: Mapping[str, ArrayLike], timesteps: ArrayLike) -> float:
        """Measure one run, given its per-document columns and each document's timestep."""
        steps, step_of = np.unique(np.asarray(timesteps), return_inverse=True)
        sums = np.bincount(step_of, columns[self.source.value])
        if self.source.weight == DOCUMENTS:
            weights = np.bincount(step_of).astype(np.float64)
        else:
            weights = np.bincount(step_of, columns[self.source.weight]).astype(np.float64)
        scored = weights > 0
        rates = sums[scored] / weights[scored]
        values, _ = self.summary(rates[None], steps[scored], weights[scored])
        return float(values[0])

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

MACRO_F1 = replace(
    _CLASSIFICATION[0], name="macro_f1", title="macro-F1", source=Source("predictions", "macro_f1")
)

METRICS = {
    metric.name: metric
    for metric in (
        MICRO,
        MACRO,
        KNOWN,
        replace(MACRO, name="macro_ppl_known", family="known", source=_KNOWN_LOSS),
        BITS_PER_BYTE,
        *_CLASSIFICATION,
        MACRO_F1,
        TREND,
        *map(_as_published, (MICRO, MACRO, *_CLASSIFICATION)),
    )
}


def document_scores(
    labels: Sequence[ArrayLike], predicted: Sequence[ArrayLike], multi_label: bool
) -> dict[str, Floats]:
    """Give each document's precision, recall and F1, and with single labels its hit at each k.

    With single labels, `predicted` holds rankings, and the three scores judge the first guess.
    The column `macro_f1` averages to the macro-F1 of exactly these documents.
    """
    wanted, label_owners, truth = _flatten(labels)
    given, owners, guesses = _flatten(predicted)
    classes = 1 + max(truth.max(initial=0), guesses.max(initial=0))
    hits = np.isin(owners * classes + guesses, label_owners * classes + truth)  # [guesses]
    if multi_label:
        right = np.bincount(owners, hits, len(labels))
        return {
            "macro_f1": _macro_f1(len(labels), (label_owners, truth), (owners, guesses), hits),
            "precision": right / np.maximum(given, 1),
            "recall": right / np.maximum(wanted, 1),
            "f1": 2 * right / np.maximum(wanted + given, 1),
        }
    ranks = np.arange(len(guesses)) - (np.cumsum(given) - given)[owners]
    scores: dict[str, Floats] = {
        f"top{k}": np.bincount(owners, hits & (ranks < k), len(labels)).astype(np.float64)
        for k in TOP_K
    }
    first = ranks == 0
    guessed = owners[first], guesses[first]
    scores["macro_f1"] = _macro_f1(len(labels), (label_owners, truth), guessed, hits[first])
    return scores | dict.fromkeys(("precision", "recall", "f1"), scores["top1"])


def _macro_f1(
    documents: int,
    truth: tuple[Integers, Integers],
    guessed: tuple[Integers, Integers],
    hits: NDArray[np.bool_],
) -> Floats:
    """Share the mean F1 of the true and guessed labels out among documents, by the delta method.

    It is no mean over documents. But these values have it as their mean, and its noise as theirs.
    `truth` and `guessed` each hold documents and labels, side by side.
    """
    owners, labels = (np.concatenate(pair) for pair in zip(truth, guessed, strict=True))
    right = np.concatenate([np.zeros(len(truth[0])), 2.0 * hits])
    _, label_of, mentions = np.unique(labels, return_inverse=True, return_counts=True)
    f1 = np.bincount(label_of, right, len(mentions)) / mentions
    influence = (right - f1[label_of]) / mentions[label_of] / max(len(f1), 1)
    return f1.sum() / max(len(f1), 1) + documents * np.bincount(owners, influence, documents)


def main_score(multi_label: bool) -> str:
    """Name the score by which classifiers are tuned and ranked."""
    return "f1" if multi_label else "top1"


def informative_scores(classes: int, multi_label: bool) -> list[str]:
    """Name the scores that say something of their own about a corpus's labels, the main first."""
    if multi_label:
        return ["f1", "precision", "recall", "macro_f1"]
    return [*(f"top{k}" for k in TOP_K if k < classes), "macro_f1"]


def _flatten(lists: Sequence[Any]) -> tuple[Integers, Integers, Integers]:
    """Return each list's length, and each item's list and value."""
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    values = np.concatenate([np.zeros(0), *lists]).astype(np.int64)
    return lengths, np.repeat(np.arange(len(lists)), lengths), values
