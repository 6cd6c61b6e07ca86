"""Figures of the probes."""

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from analysis.rendering.drawing import FAINT, INK, PANEL_INCHES, Looks, Picture, finish, panels
from analysis.results import Results
from analysis.sections.probes import NEGLIGIBLE, context_rises, fit_decay, information

_TITLES = {
    "truncate": "Cut off beyond the distance",
    "shuffle": "Shuffled beyond it",
    "reverse": "Reversed beyond it",
    "drop": "Half dropped beyond it",
}
_MOST_BANDS = 4


def _plain_numbers(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


def context_figure(study: Results, looks: Looks, suffix: str) -> Picture | None:
    if (rises := context_rises(study)).empty:
        return None
    models = list(rises["model"].unique())
    figure, grid = panels(1, len(_TITLES), 2.5, 2.7, sharex=True, sharey=True)
    for axes, (change, title) in zip(grid[0], _TITLES.items(), strict=True):
        axes.axhline(0, color=FAINT, linewidth=1)
        for model, curve in rises[rises["change"] == change].groupby("model", sort=False):
            axes.plot(curve["distance"], curve["mean"], **looks.line(model))
            if len(models) <= _MOST_BANDS:
                band = curve["distance"], curve["low"], curve["high"]
                axes.fill_between(*band, color=looks.colour(model), alpha=0.1, lw=0)
        axes.set(title=title, xscale="log", xlabel="distance, tokens")
        axes.set_yscale("symlog", linthresh=NEGLIGIBLE, linscale=0.6)
        _plain_numbers(axes)
    grid[0, 0].set_ylabel("% rise in perplexity")
    looks.legend(figure, models)
    caption = (
        f"How much context the models use on {study.heading}: the rise in perplexity when the "
        f"nearest tokens are kept and the rest of {rises['context'].max()} are changed (first "
        f"seed, at least {rises['targets'].min():,} validation targets). The scale is linear "
        f"within {NEGLIGIBLE:g}% and logarithmic beyond."
    )
    if len(models) <= _MOST_BANDS:
        caption += " Bands are 95% intervals over targets."
    return finish(figure, f"context{suffix}", caption)


def information_figure(study: Results, suffix: str) -> Picture | None:
    if (table := information(study)) is None:
        return None
    figure, ((both, excess),) = panels(1, 2, PANEL_INCHES, 2.5, sharex=True)
    both.plot(table["distance"], table["information"], "o-", color=INK, label="text")
    both.plot(table["distance"], table["shuffled"], "s:", color=FAINT, label="shuffled control")
    both.set(title="Estimates", ylabel="mutual information, nats")
    both.set_ylim(bottom=min(0, both.get_ylim()[0]))
    positive = table["excess"].where(table["excess"] > 0)
    excess.plot(table["distance"], positive, "o-", color=INK, label="text less control")
    excess.set(title="Excess over the control", ylabel="nats")
    if positive.notna().any():
        excess.set_yscale("log")
    if decay := fit_decay(table):
        line = decay.scale * decay.distances**-decay.exponent
        label = f"power law, exponent {-decay.exponent:.2f}"
        excess.plot(decay.distances, line, "--", color=FAINT, label=label)
    for axes in (both, excess):
        axes.set(xscale="log", xlabel="distance, tokens")
        axes.legend()
        _plain_numbers(axes)
    caption = (
        f"Mutual information between two tokens of the training text of {study.heading}, by their "
        "distance. With many words the estimate is above zero even for shuffled text, so only the "
        "excess is structure. Distances without an excess are left out on the right."
    )
    return finish(figure, f"mutual-information{suffix}", caption)
