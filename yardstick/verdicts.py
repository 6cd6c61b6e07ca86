"""These rows count the report's verdicts on replayed studies of two models that are truly equal."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from analysis.statistics.comparisons import BETTER, compare
from analysis.statistics.luck import luck_of, with_luck
from analysis.statistics.sampling import Sample
from study.metrics import MICRO
from yardstick.design import CHECKS, FOLDS, MODELS
from yardstick.replay import RECIPE, Player, Row, replay, rules_for
from yardstick.surface import surface

GAINS = (2, 5)  # in percent of perplexity
SEEDS = (3, 5)
# Each case says whether the two models share their keys, and by what factor, at most, each value
# of each one's recipe is moved at random.
CASES = {
    "shared keys": (True, 1),
    "unshared keys": (False, 1),
    "unshared keys, recipes up to 3x off": (False, 3),
    "unshared keys, recipes up to 10x off": (False, 10),
}
_TEST_TEXT = Sample(np.zeros(FOLDS), np.arange(FOLDS), np.ones(FOLDS))


def verdict_shares(corpus: str, case: str, trials: int, studies: int) -> dict[tuple, float]:
    """Give the percentage of studies with each outcome, by (outcome, seeds).

    The outcomes are a `false` difference, one that is false `without luck` in the interval, and
    a planted gain that is found, such as `2% found`.
    """
    counts: Counter[tuple[str, int]] = Counter()
    shared, off = CASES[case]
    for number in range(studies):
        random = np.random.default_rng([number, trials])
        truth = surface(corpus, MODELS[number % len(MODELS)])
        players = {
            name: Player(
                truth,
                {key: value * off ** random.uniform(-1, 1) for key, value in RECIPE.items()},
                "" if shared else name,
            )
            for name in ("lstm", "other")
        }
        replay(list(players.values()), rules_for(number, trials), trials)
        luck = {name: luck_of(player.trials) for name, player in players.items()}
        for seeds in SEEDS:
            finals = {
                name: truth.draw(player.winner(trials), random, seeds)[:, CHECKS:]
                for name, player in players.items()
            }
            counts["false", seeds] += bool(_verdict(finals, luck))
            counts["without luck", seeds] += bool(_verdict(finals, {}))
            for gain in GAINS:
                gained = finals | {"other": finals["other"] + math.log(1 - gain / 100)}
                counts[f"{gain}% found", seeds] += _verdict(gained, luck) == BETTER
    return {key: 100 * count / studies for key, count in counts.items()}


def _verdict(finals: dict[str, np.ndarray], luck: dict[str, float]) -> str:
    """Compare two models' test losses [seeds, folds]. One comparison gets no help from Holm."""
    measured = {
        name: _TEST_TEXT.measure(losses, MICRO.summary, tuple(range(len(losses))))
        for name, losses in finals.items()
    }
    (comparison,) = compare({MICRO: with_luck(measured, MICRO, luck, measured)}, "lstm", [], MICRO)
    return comparison.significant


def rows(corpus: str, studies: int) -> Iterator[Row]:
    """Yield the false alarms and the power of each case. The harder cases get fewer studies."""
    for case, (_, off) in CASES.items():
        count = studies if off == 1 else math.ceil(studies / 5)
        for trials in (6, 20):
            shares = verdict_shares(corpus, case, trials, count)
            false, without = (
                " / ".join(f"{shares[outcome, seeds]:.1f}%" for seeds in SEEDS)
                for outcome in ("false", "without luck")
            )
            name, alarms = f"{case}, {trials} trials", f"{false} ({without} without luck)"
            yield f"false verdicts at 3 / 5 seeds: {name}", alarms, count
            found = " / ".join(f"{shares[f'{gain}% found', 5]:.1f}%" for gain in GAINS)
            yield f"a gain of 2% / 5% is found at 5 seeds: {name}", found, count
