"""These rows count the report's verdicts on replayed studies, in which the truth is known."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from analysis.statistics.comparisons import BASELINE, BETTER, Comparison, compare
from analysis.statistics.luck import luck_of, with_luck
from analysis.statistics.sampling import Sample
from models.registry import PAPER_MODELS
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
    off: float = 1  # the largest factor by which each value of each recipe is moved at random
    models: tuple[str, ...] = (BASELINE, RIVAL)  # a pair gets no help from Holm's correction
    same_surface: bool = True


CASES = {
    "shared keys": Case(),
    "two kinds of model": Case(same_surface=False),
    "unshared keys": Case(shared_keys=False),
    "unshared keys, recipes up to 3x off": Case(shared_keys=False, off=3),
    "unshared keys, recipes up to 10x off": Case(shared_keys=False, off=10),
    "shared keys, recipes up to 10x off": Case(off=10),
}
DEFAULT_STUDY = Case(models=(*PAPER_MODELS, "lstm-time"), same_surface=False)


class ReplayedStudy:
    """This holds the searches of one replayed study, and its finals' test losses."""

    def __init__(self, corpus: str, case: Case, budget: str, number: int) -> None:
        trials, seeds = BUDGETS[budget]["trials"], BUDGETS[budget]["seeds"]
        random = np.random.default_rng([number, trials])
        self.players = {}
        for name in case.models:
            kind = MODELS[number % len(MODELS) if case.same_surface else name.startswith(RIVAL)]
            recipe = {
                key: value * case.off ** random.uniform(-1, 1) for key, value in RECIPE.items()
            }
            suffix = "" if case.shared_keys else name
            self.players[name] = Player(surface(corpus, kind), recipe, suffix)
        replay(list(self.players.values()), rules_for(number, trials), trials)
        self.losses = {
            name: _test_losses(player, seeds, random) for name, player in self.players.items()
        }
        self.luck = {name: luck_of(player.trials) for name, player in self.players.items()}

    def compared(self, metric: Metric, gain: float = 0, luck: bool = True) -> Comparison:
        """Compare the rival with the baseline, after lowering its perplexity by `gain` percent."""
        losses = self.losses | {RIVAL: self.losses[RIVAL] + math.log(1 - gain / 100)}
        measured = {
            name: _TEST_TEXT.measure(values, metric.summary, tuple(range(len(values))))
            for name, values in losses.items()
        }
        lucky = with_luck(measured, metric, self.luck if luck else {}, measured)
        headline = [(name, BASELINE) for name in losses]
        found = compare({metric: lucky}, BASELINE, [headline], metric)
        return next(one for one in found if one.pair == (RIVAL, BASELINE))

    def has_false_verdict(self, luck: bool = True) -> bool:
        """Say whether the rival is called better or worse, or said to gain ground."""
        level, trend = (self.compared(metric, luck=luck) for metric in (MICRO, TREND))
        return bool(level.significant) or trend.outcome == BETTER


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


def false_verdicts(corpus: str, case: Case, budget: str, studies: int) -> int:
    """Count the studies of equal models that have a false verdict."""
    replayed = (ReplayedStudy(corpus, case, budget, number) for number in range(studies))
    return sum(study.has_false_verdict() for study in replayed)


def gains_found(corpus: str, case: Case, budget: str, gain: float, studies: int) -> int:
    """Count the studies in which a true gain, in percent, is called better after correction."""
    replayed = (ReplayedStudy(corpus, case, budget, number) for number in range(studies))
    return sum(study.compared(MICRO, gain).outcome == BETTER for study in replayed)


def trust_rows(corpus: str, studies: int) -> Iterator[Row]:
    """Yield the false verdicts of each budget from good and bad recipes, and then the power."""
    for budget in ("quick", "standard"):
        for name, case in CASES.items():
            if case.off in (1, 10) and case.shared_keys == (case.off == 1):
                check = f'false "better", "worse" or "gains ground": {budget}, {name}'
                count = false_verdicts(corpus, case, budget, studies)
                yield share_row(check, count, studies, most=MOST_FALSE)
    check = "a true gain of 5% is found in a default quick study, after correction"
    found = gains_found(corpus, DEFAULT_STUDY, "quick", 5, studies)
    yield share_row(check, found, studies, least=LEAST_FOUND)


def rows(corpus: str, studies: int) -> Iterator[Line]:
    """Yield the false verdicts and the power of each case. Long searches get fewer studies."""
    for name, case in CASES.items():
        for budget, count in (("quick", studies), ("standard", math.ceil(studies / 5))):
            tally: Counter[str] = Counter()
            for number in range(count):
                study = ReplayedStudy(corpus, case, budget, number)
                tally["false"] += study.has_false_verdict()
                tally["without luck"] += study.has_false_verdict(luck=False)
                for gain in (2, 5):
                    tally[f"{gain}% found"] += study.compared(MICRO, gain).outcome == BETTER
            result = "; ".join(f"{key} {100 * n / count:.1f}%" for key, n in tally.items())
            yield f"verdicts at the {budget} budget: {name}", result, count
