"""These rows say how well a `paper` study's plan fills many workers."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from models.registry import PAPER_MODELS
from study.config.budgets import BUDGETS
from study.config.names import describe_models
from study.execution import schedule
from study.records import RunId, StudyEntry
from study.search.rules import VERSION, Rules
from study.stages import STAGES
from study.stages.plan import make_plan
from study.stages.stage import Outline
from yardstick.design import CHECKS
from yardstick.replay import Player, Row, replay
from yardstick.searches import player

WORKERS = 64
RUN_SECONDS = 3600  # of a whole training run; long beside the driver's time, as at that budget
SETTINGS = ["prediction", "modeling"]


def busy_share(corpus: str, seed: int, lag: int) -> tuple[float, float]:
    """Replay a `paper` study. Give in percent the workers' busy time, and the winners' regret.

    Each trial takes as long as its replayed curve, and later stages take their usual share.
    """
    budget, rules = BUDGETS["paper"], Rules(seed, lag, version=VERSION)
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

    search = {"lag": lag, "version": VERSION}
    config = budget | {"seed": seed, "search": search, "models": PAPER_MODELS, "settings": SETTINGS}
    models = describe_models(list(PAPER_MODELS), {})
    study = StudyEntry(name="", config=config, models=models, searches={})
    plan = make_plan(Outline(study, labelled=True, finished={}, winner_of=lambda *_: 0))
    share = sum(map(seconds, plan)) / (WORKERS * schedule.replay(plan, seconds, WORKERS))
    regret = np.mean([one.regret(budget["trials"]) for one in players.values()])
    return 100 * share, 100 * math.expm1(regret)


def rows(corpus: str, studies: int) -> Iterator[Row]:
    """Yield the load at the budget's lag, and at half of it to show what the lag costs."""
    count, usual = math.ceil(studies / 400), BUDGETS["paper"]["search"]["lag"]
    for lag in (usual, usual // 2):
        busy, regret = np.mean([busy_share(corpus, seed, lag) for seed in range(count)], axis=0)
        result = f"{busy:.0f}%; mean regret {regret:.2f}%"
        yield f"{WORKERS} workers busy in a paper study, lag {lag}", result, count
