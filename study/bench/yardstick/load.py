"""These rows say how well a `paper` study's plan fills many workers."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from models.registry import PAPER_MODELS
from study.bench.yardstick.design import CHECKS, Line
from study.bench.yardstick.replay import Player, replay
from study.bench.yardstick.searches import player
from study.define.budgets import BUDGETS
from study.define.configuration import resolve
from study.define.models import describe_models
from study.plan import schedule
from study.plan.stages import STAGES, Planner
from study.search.rules import Rules
from study.store.definition import Definition
from study.store.ids import RunId, SearchId

WORKERS = 64
RUN_SECONDS = 3600  # of a whole training run; long beside the driver's time, as at that budget
SETTINGS = ["prediction", "modeling"]


def busy_share(corpus: str, seed: int, lag: int) -> tuple[float, float]:
    """Replay a `paper` study. Give in percent the workers' busy time, and the winners' regret.

    Each trial takes as long as its replayed curve, and later stages take their usual share.
    """
    budget, rules = BUDGETS["paper"], Rules(seed, lag)
    players: dict[tuple[str, str], Player] = {}
    for number, setting in enumerate(SETTINGS):
        rivals = {(setting, model): player(corpus, n) for n, model in enumerate(PAPER_MODELS)}
        replay(list(rivals.values()), replace(rules, seed=2 * seed + number), budget["trials"])
        players |= rivals

    def seconds(run: RunId) -> float:
        if run.stage != "search":
            return RUN_SECONDS * STAGES[run.stage].cost
        trial = players[run.setting, run.model].trials[run.trial or 0]
        return RUN_SECONDS * len(trial["curve"]) / CHECKS

    given = {"corpus": {"corpus": "s2"}, "seed": seed, "search": {"lag": lag}}
    config = resolve(given | {"models": list(PAPER_MODELS), "settings": SETTINGS}, "paper")
    models = describe_models(config.models, {})
    definition = Definition(name="", config=config, models=models, searches={})
    winners = {SearchId(*search): 0 for search in players}
    plan = Planner(definition, labelled=True, winners=winners).plan()
    share = sum(map(seconds, plan)) / (WORKERS * schedule.replay(plan, seconds, WORKERS))
    regret = np.mean([one.regret(budget["trials"]) for one in players.values()])
    return 100 * share, 100 * math.expm1(regret)


def rows(corpus: str, studies: int) -> Iterator[Line]:
    """Yield the load at the budget's lag, and at half of it to show what the lag costs."""
    count, usual = math.ceil(studies / 400), BUDGETS["paper"]["search"]["lag"]
    for lag in (usual, usual // 2):
        busy, regret = np.mean([busy_share(corpus, seed, lag) for seed in range(count)], axis=0)
        result = f"{busy:.0f}%; mean regret {regret:.2f}%"
        yield f"{WORKERS} workers busy in a paper study, lag {lag}", result, count
