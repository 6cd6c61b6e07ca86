"""The progress page's charts are laid out here, and its template draws them as SVG.

Matplotlib would take the driver a second for each page.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from study.console.trials import Trial
from study.search.scores import perplexity

LEFT, RIGHT, TOP, BOTTOM = 44, 330, 10, 150  # of the plot, in a picture of 340 by 184
_MOST_TICKS = 5
_WIDEST_RATIO = 3  # a perplexity so many times the best is off the chart, or it would flatten all
_NARROWEST_RATIO = 1.1

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """An axis maps values to places in the picture."""

    low: float
    high: float
    start: float
    end: float
    whole: bool = False  # whether only whole numbers get a tick

    def place(self, value: float) -> float:
        """Give a value's place. One that is far outside is brought nearer, for SVG's sake."""
        share = min((value - self.low) / (self.high - self.low), 1000)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> dict[float, str]:
        """Give a few round values, by their places."""
        least = max((self.high - self.low) / _MOST_TICKS, self.whole)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        return {self.place(n * step): f"{n * step:.5g}" for n in multiples}


@dataclass(frozen=True)
class Chart:
    """A chart turns values into the paths of SVG."""

    x: Axis
    y: Axis

    def line(self, points: Iterable[Point]) -> str:
        path = "L".join(f"{self.x.place(x)} {self.y.place(y)}" for x, y in points)
        return path and f"M{path}"

    def dots(self, points: Iterable[Point]) -> str:
        """Give strokes of no length, whose round ends are dots. None lies above the chart."""
        return "".join(f"M{self.x.place(x)} {max(self.y.place(y), TOP)}h0" for x, y in points)


def value_axis(values: Sequence[float], start: float = BOTTOM, end: float = TOP) -> Axis:
    """Make an axis that holds the values with some room, even if they are all the same."""
    low, high = min(values), max(values)
    room = max(0.06 * (high - low), 0.002 * abs(high)) or 1
    return Axis(low - room, high + room, start, end)


def _perplexity_axis(values: Sequence[float], best: float) -> Axis:
    return value_axis([min(value, _WIDEST_RATIO * best) for value in values])


def score_chart(trials: Sequence[Trial], planned: int, is_perplexity: bool) -> Chart | None:
    """Lay out the trials' scores against their numbers, if any has a score."""
    if not (scores := [trial.score for trial in trials if trial.score is not None]):
        return None
    room = max(0.03 * planned, 0.3)
    numbers = Axis(-room, planned - 1 + room, LEFT, RIGHT, whole=True)
    if not is_perplexity:
        return Chart(numbers, value_axis(scores))
    # Pruned trials stopped early, and would hide the differences between the others.
    complete = [score for _, score in score_points(trials, "complete")]
    ceiling = max([_NARROWEST_RATIO * min(scores), *complete])
    return Chart(numbers, _perplexity_axis([min(score, ceiling) for score in scores], min(scores)))


def score_points(trials: Sequence[Trial], state: str) -> list[Point]:
    return [(t.number, t.score) for t in trials if t.state == state and t.score is not None]


def best_so_far(trials: Sequence[Trial]) -> list[Point]:
    """Give the corners of the steps by which the best score has improved."""
    corners: list[Point] = []
    scored = [(t.number, t.best_so_far) for t in trials if t.best_so_far is not None]
    for number, best in scored:
        if not corners or best != corners[-1][1]:
            corners += [(number, before) for _, before in corners[-1:]] + [(number, best)]
    return corners + scored[-1:]


def validation_points(trial: Trial) -> list[Point]:
    return [(check["epoch"], perplexity(check["valid_loss"])) for check in trial.curve]


def training_points(trial: Trial) -> list[Point]:
    points = trial.training_curve or trial.curve
    return [(point["epoch"], perplexity(point["train_loss"])) for point in points]


def curve_chart(trials: Sequence[Trial]) -> Chart | None:
    """Lay out the trials' perplexities against epochs, if any of them has a curve."""
    points = [p for trial in trials for p in (*training_points(trial), *validation_points(trial))]
    if not points:
        return None
    epochs, values = zip(*points, strict=True)
    # The ceiling follows the validation curves, since a model may fit its training text far better.
    judged = [value for trial in trials for _, value in validation_points(trial)] or values
    return Chart(Axis(0, 1.02 * max(epochs), LEFT, RIGHT), _perplexity_axis(values, min(judged)))
