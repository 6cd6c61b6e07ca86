"""This module holds what all figures share: style, colours, a dated axis, and saving."""

import io
import math
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, Locator, NullFormatter

from analysis.rendering.escaping import printable
from analysis.results import Results
from study.view import FLOORS, RECURSIVE, ModelName

INK, FAINT = "#2b2b2b", "#8a8a8a"
WIDTH = 5.6  # inches: a figure of this width can be read on a phone and fits a page
_LONGEST_LABEL = 28  # characters
_PALETTE = sns.color_palette("colorblind").as_hex()
_COLOURS_AND_MARKERS = {
    "lstm": (INK, "o"),
    "dt": (_PALETTE[4], "v"),
    "dwe": (_PALETTE[1], "s"),
    "drlm-id": (_PALETTE[2], "^"),
    "drlm": (_PALETTE[0], "D"),
    "forecast": (_PALETTE[3], "P"),
    "ngram": ("#5f7f8f", "h"),
    "tfidf": ("#a0522d", "p"),
    "majority": (FAINT, "x"),
    "timestep": (_PALETTE[5], "+"),
}
_SPARE_COLOURS = (
    *("#56b4e9", "#6a3d9a", "#8fb000", "#e7298a", "#00666b", "#8c510a"),
    *("#1f2fbf", "#b2182b", "#c9a800", "#1b7837", "#fb8072", "#00c2b2", "#9e8fd9"),
    *("#5c6b00", "#7a0f4d", "#4a6785", "#ff4fd8"),
)
_SPARE_MARKERS = "X*<>d8H1"  # their number shares no factor with the colours'
_LINES = {RECURSIVE: "--", "cache": "-."}  # by update method; any other is dotted
_STYLE = {
    **sns.axes_style("ticks"),
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    **{"font.size": 9.5, "axes.titlesize": 10, "axes.titlelocation": "left"},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": FAINT},
    **{"axes.grid": True, "axes.grid.axis": "y", "grid.color": "#ececec"},
    **{"lines.linewidth": 1.5, "lines.markersize": 3.5, "legend.frameon": False},
    **{"legend.fontsize": 8.5, "legend.columnspacing": 0.9, "legend.handletextpad": 0.4},
    "axes.formatter.useoffset": False,
    "text.parse_math": False,  # a user's $ is a dollar sign
    "svg.fonttype": "none",  # so a browser can draw any script
    "svg.hashsalt": "driftstudy",
}
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


@dataclass(frozen=True)
class Plot:
    """A plot is a finished figure, saved in every format."""

    name: str
    caption: str
    files: dict[str, bytes]  # by format
    inches: float  # across


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's style, without warnings about scripts that the font lacks."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from font|.* does not support .* natively"
        )
        yield


def canvas(width: float, height: float) -> Figure:
    """Make an empty figure of this size in inches, which needs no display."""
    figure = Figure(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def short(text: str) -> str:
    """Make a name printable, and shorten it in the middle if it would run out of a panel."""
    text, half = printable(text), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def panels(
    rows: int, columns: int, width: float, height: float, **options: Any
) -> tuple[Figure, Any]:
    """Make a figure and its axes [rows, columns], each about `width` by `height` inches."""
    figure = canvas(columns * width, rows * height + 0.5)
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def finish(figure: Figure, name: str, caption: str) -> Plot:
    """Lay a figure out and save it in every format."""
    # Laid out once, rather than twice for each format
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    figure.set_layout_engine(None)
    files = {}
    for kind, metadata in _UNDATED.items():
        figure.savefig(output := io.BytesIO(), format=kind, dpi=160, metadata=metadata)
        files[kind] = output.getvalue()
    return Plot(name, caption, files, figure.get_figwidth())


class Styles:
    """This gives each model a colour and marker, which an updated one has on a broken line."""

    def __init__(self, studies: list[Results]) -> None:
        self._titles = {str(m): study.title(m) for study in studies for m in study.models}
        others = sorted({ModelName(m).parent for m in self._titles} - set(_COLOURS_AND_MARKERS))
        spare = zip(cycle(_SPARE_COLOURS), cycle(_SPARE_MARKERS))
        self._styles = _COLOURS_AND_MARKERS | dict(zip(others, spare, strict=False))

    def colour(self, model: str) -> str:
        return self._styles[ModelName(model).parent][0]

    def line(self, model: str) -> dict[str, Any]:
        """Give the options with which Matplotlib draws a model's line."""
        colour, marker = self._styles[ModelName(model).parent]
        style = {"color": colour, "marker": marker, "linestyle": ":" if model in FLOORS else "-"}
        if update := ModelName(model).update:
            return style | {"linestyle": _LINES.get(update, ":"), "markerfacecolor": "white"}
        return style

    def legend(self, figure: Figure, models: Collection[str]) -> None:
        """Put a legend of these models under a figure, in as many columns as fit."""
        handles = [Line2D([], [], **self.line(model)) for model in models]
        labels = [short(self._titles[model]) for model in models]
        fitting = int(figure.get_figwidth() / (0.45 + 0.075 * max(map(len, labels))))
        rows = math.ceil(len(labels) / max(fitting, 1))
        columns = math.ceil(len(labels) / rows)
        figure.legend(handles, labels, loc="outside lower left", ncols=columns)


def plain_numbers(axes: Axes) -> None:
    """Label logarithmic axes 1, 10, 100 instead of with powers."""
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


class _PeriodLocator(Locator):
    """This spreads at most `most` ticks evenly over the periods in view."""

    def __init__(self, most: int, periods: int) -> None:
        self._most, self._periods = most, periods

    def __call__(self) -> list[float]:
        assert self.axis is not None
        low, high = self.axis.get_view_interval()
        first, last = max(math.ceil(low), 0), min(math.floor(high), self._periods - 1)
        ticks = np.linspace(first, last, min(self._most, last - first + 1))
        return ticks.round().tolist()


def time_axis(axes: Axes, study: Results, ticks: int = 5) -> None:
    """Name the timesteps on the x axis by their dates: 1990s, 2013, 2013Q2."""
    labels = {
        step: printable(entry["label"]) for step, entry in enumerate(study.corpus["timeline"])
    }
    room = ticks if max(map(len, labels.values())) < 8 else max(ticks - 2, 2)
    axes.xaxis.set_major_locator(_PeriodLocator(room, len(labels)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda step, _: labels.get(step, "")))
