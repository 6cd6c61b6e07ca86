"""These rows count the report's verdicts on replayed studies, in which the truth is known."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from analysis.statistics.comparisons import BASELINE, BETTER, Comparison, corrected
from analysis.statistics.luck import luck_of_searches
from analysis.statistics.sampling import Sample
from models.registry import DEFAULT_MODELS
from study.bench.rows import Row, share_row
from study.bench.yardstick.design import CHECKS, FOLDS, MODELS, Line
from study.bench.yardstick.replay import RECIPE, Player, replay, rules_for
from study.bench.yardstick.surface import surface
from study.define.budgets import BUDGETS
from study.metrics import MICRO, TREND, Floats, Metric

PERIODS = 7
PERIOD_NOISE = 0.01  # nats: the standard deviation between periods of two models' gap
MOST_FALSE, LEAST_FOUND = 0.065, 0.8
RIVAL = "drlm"  # the model that gets a planted gain
_TEST_TEXT = Sample(
    np.repeat(np.arange(PERIODS), FOLDS), np.arange(PERIODS * FOLDS), np.ones(PERIODS * FOLDS)
)


@dataclass(frozen=True)
class Case:
    """A case says how the models of a replayed study differ. At their best, all are equal."""

    shared_keys: bool = True
    off: float = 1  # the largest factor by which each value of each recipe lies from the usual one
    hidden: bool = False  # the recipes agree, and it is each model's best values that are moved
    models: tuple[str, ...] = (BASELINE, RIVAL)  # a pair gets no help from Holm's correction
    same_surface: bool = True


DEFAULT_STUDY = Case(models=DEFAULT_MODELS, same_surface=False)
CASES = {
    "one kind of model": Case(),
    "two kinds of model": Case(same_surface=False),
    "recipes up to 10x off": Case(off=10),
    "no shared key": Case(shared_keys=False),
    "no shared key, recipes up to 3x off": Case(shared_keys=False, off=3),
    "no shared key, recipes up to 10x off": Case(shared_keys=False, off=10),
    "one recipe, best values up to 10x off": Case(off=10, hidden=True),
    "the default six models": DEFAULT_STUDY,
    "six models, recipes up to 10x off": replace(DEFAULT_STUDY, off=10),
    "six models, one recipe, best values up to 10x off": replace(
        DEFAULT_STUDY, off=10, hidden=True
    ),
}


class ReplayedStudy:
    """This holds the searches of one replayed study, and its finals' test losses."""

    def __init__(self, corpus: str, case: Case, budget: str, number: int) -> None:
        trials, seeds = BUDGETS[budget]["trials"], BUDGETS[budget]["seeds"]
        random = np.random.default_rng([number, trials])
        self.players = {}
        for name in case.models:
            kind = MODELS[number % len(MODELS) if case.same_surface else name.startswith(RIVAL)]
            factors = {key: case.off ** random.uniform(-1, 1) for key in RECIPE}
            suffix = "" if case.shared_keys else name
            if case.hidden:
                self.players[name] = Player(surface(corpus, kind), RECIPE, suffix, factors)
            else:
                recipe = {key: value * factors[key] for key, value in RECIPE.items()}
                self.players[name] = Player(surface(corpus, kind), recipe, suffix)
        replay(list(self.players.values()), rules_for(number, trials), trials)
        self.losses = {
            name: _test_losses(player, seeds, random) for name, player in self.players.items()
        }
        self.luck = luck_of_searches({name: one.trials for name, one in self.players.items()})

    def compared(self, metric: Metric, gain: float = 0, luck: bool = True) -> dict[str, Comparison]:
        """Compare each model with the baseline, once the rival's perplexity is `gain` % lower."""
        losses = self.losses | {RIVAL: self.losses[RIVAL] + math.log(1 - gain / 100)}
        measured = {
            name: _TEST_TEXT.measure(values, metric.summary, tuple(range(len(values))))
            for name, values in losses.items()
        }
        if luck:
            measured = {name: self.luck[name].added_to(measured[name], metric) for name in measured}
        headline = [
            Comparison.between(metric, (name, BASELINE), one, measured[BASELINE])
            for name, one in measured.items()
            if name != BASELINE
        ]
        return {one.model: one for one in corrected(headline)}

    def has_false_verdict(self, luck: bool = True) -> bool:
        """Say whether any model is called better or worse, or said to gain ground."""
        levels, trends = (self.compared(metric, luck=luck).values() for metric in (MICRO, TREND))
        return any(one.significant for one in levels) or BETTER in {one.outcome for one in trends}

    def finds(self, gain: float) -> bool:
        """Say whether a true gain of the rival, in percent, is called better after correction."""
        return self.compared(MICRO, gain)[RIVAL].outcome == BETTER


def _test_losses(player: Player, seeds: int, random: np.random.Generator) -> Floats:
    """Draw a winner's test losses [seeds, periods × folds], above its surface's best.

    The records have no periods. So each period is the recorded folds, with the recorded noise of a
    seed on a fold drawn anew, and with a planted effect of the period that all seeds share.
    """
    winner = player.winner(len(player.trials))
    runs = player.surface.draw(winner, random, seeds * PERIODS)[:, CHECKS:]
    runs = runs.reshape(seeds, PERIODS, FOLDS)
    levels = runs.mean(axis=2, keepdims=True)
    of_seed = levels[:, :1] - player.surface.best[CHECKS:].mean()
    of_period = random.normal(0, PERIOD_NOISE / math.sqrt(2), (PERIODS, 1))
    return (runs - levels + of_seed + of_period).reshape(seeds, -1)


def replayed(corpus: str, case: Case, budget: str, studies: int) -> Iterator[ReplayedStudy]:
    """Replay some studies. The first ones are the same, however many are asked for."""
    return (ReplayedStudy(corpus, case, budget, number) for number in range(studies))


def _cells(studies: int) -> Iterator[tuple[str, str, int]]:
    """Give each budget, case and number of studies. Long searches get fewer, and only pairs."""
    for name in CASES:
        yield "quick", name, studies
    for name, case in CASES.items():
        if len(case.models) == 2:
            yield "standard", name, math.ceil(studies / 5)


def trust_rows(corpus: str, studies: int) -> Iterator[Row]:
    """Yield the power of a default study, and the false verdicts from good and bad recipes."""
    found = sum(study.finds(5) for study in replayed(corpus, DEFAULT_STUDY, "quick", studies))
    check = "a true gain of 5% is found in a default quick study, after correction"
    yield share_row(check, found, studies, least=LEAST_FOUND)
    for budget, name, count in _cells(studies):
        if CASES[name].off == 10 or not CASES[name].same_surface:
            false = sum(
                one.has_false_verdict() for one in replayed(corpus, CASES[name], budget, count)
            )
            check = f'false "better", "worse" or "gains ground" at {budget}: {name}'
            yield share_row(check, false, count, most=MOST_FALSE)


def rows(corpus: str, studies: int) -> Iterator[Line]:
    """Yield the false verdicts of each case, with and without luck, and the gains it finds."""
    for budget, name, count in _cells(studies):
        tally: Counter[str] = Counter()
        for study in replayed(corpus, CASES[name], budget, count):
            tally["false"] += study.has_false_verdict()
            tally["without luck"] += study.has_false_verdict(luck=False)
            for gain in (2, 5):
                tally[f"a gain of {gain}% found"] += study.finds(gain)
        result = "; ".join(f"{key} {100 * n / count:.1f}%" for key, n in tally.items())
        yield f"verdicts at {budget}: {name}", result, count
