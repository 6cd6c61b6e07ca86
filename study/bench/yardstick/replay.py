"""This module replays searches on a surface, through the product's own proposals and pruning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from models.recipe import PUBLISHED_DROPOUTS, Range, shared_space
from study.bench.yardstick.design import CHECKS
from study.bench.yardstick.surface import Surface
from study.define.budgets import BUDGETS
from study.define.ranges import as_searched, widened
from study.search.proposals import propose
from study.search.pruning import is_hopeless, pruning_limits
from study.search.rules import Rules
from study.search.space import DROPOUT_STRENGTH, recipe_params
from study.search.trials import leader
from study.store.definition import Params, Search, Space

# The product's recipe for both corpora at the size that was recorded.
RECIPE = {"learning_rate": 0.034, "weight_decay": 5e-5, "kl_weight": 2.0}
DECAY_SHARE = 0.5


@dataclass
class Player:
    """A player is one model of a replayed study, with the trials that it has run.

    With a `suffix` on its keys' names, it shares no key with any other player. `factors` multiply
    its values on their way to the surface, as if it were a model that needs other values.
    """

    surface: Surface
    recipe: Mapping[str, float]
    suffix: str = ""
    factors: Mapping[str, float] = field(default_factory=dict)
    trials: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        recipe = {**self.recipe, **dict.fromkeys(PUBLISHED_DROPOUTS, 0.0), "layers": 1}
        ranges = shared_space(recipe)
        if "kl_weight" in self.surface.keys:
            ranges["kl_weight"] = Range.around(recipe["kl_weight"], 10)
        space: Space = {key: as_searched(bounds) for key, bounds in ranges.items()}
        search = widened(Search(recipe=recipe, space=space))
        start, space = recipe_params(search), search.space
        self.search = Search(recipe=self._renamed(start), space=self._renamed(space))

    def _renamed(self, table: Mapping[str, Any]) -> dict[str, Any]:
        return {key + self.suffix: value for key, value in table.items()}

    def values(self, params: Params) -> dict[str, float]:
        """Name a trial's searched values as the surface does."""
        names = {key: key for key in self.surface.keys} | {"dropout": DROPOUT_STRENGTH}
        return {
            key: params[name + self.suffix] * self.factors.get(key, 1)
            for key, name in names.items()
        }

    def train(self, params: Params, limits: Sequence[float], random: np.random.Generator) -> None:
        """Add a trial. Its record also says where it would have ended without pruning."""
        losses = self.surface.draw(self.values(params), random, 1)[0, :CHECKS].tolist()
        curve: list[Any] = []
        while len(curve) < CHECKS and not is_hopeless(curve, limits):
            curve.append({"step": len(curve) + 1, "valid_loss": losses[len(curve)]})
        self.trials.append(
            {
                "state": "complete" if len(curve) == CHECKS else "pruned",
                "params": params,
                "curve": curve,
                "valid_loss": min(losses[: len(curve)]),
                "unpruned_loss": min(losses),
            }
        )

    def winner(self, trials: int) -> dict[str, float]:
        """Return the values that lead after some trials."""
        best = leader(self.trials[:trials])
        assert best is not None
        return self.values(best["params"])

    def regret(self, trials: int) -> float:
        """Return by how many nats those values truly lie above the best."""
        return self.surface.regret(self.winner(trials))

    def cost(self, trials: int) -> float:
        """Return the training time of some trials, in full runs."""
        return sum(len(trial["curve"]) for trial in self.trials[:trials]) / CHECKS


def rules_for(seed: int, trials: int) -> Rules:
    """Give the rules of the budget that is nearest in trials: `quick` or `standard`."""
    return Rules(seed, BUDGETS["quick" if trials < 12 else "standard"]["search"]["lag"])


def replay(players: Sequence[Player], rules: Rules, trials: int) -> None:
    """Run the players' searches abreast. Every run has noise of its own."""
    random = np.random.default_rng(rules.seed)
    for number in range(trials):
        histories = [player.trials[: rules.known(number)] for player in players]
        for player, history in zip(players, histories, strict=True):
            rivals = [other for other in histories if other is not history]
            params = propose(rules, player.search, number, history, rivals)
            limits = pruning_limits(history, DECAY_SHARE) if rules.prune else []
            player.train(params, limits, random)
