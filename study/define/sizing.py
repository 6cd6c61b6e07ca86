"""This module sizes a study for `--time-limit`, by timing its models on this machine."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any

from corpora.errors import InputError
from corpora.loading import read_corpus
from study.console.terminal import count, duration, say
from study.define import estimate, time_limit
from study.define.config_file import Tables
from study.define.configuration import Resources, overlay, resolve
from study.define.draft import Draft, Loader, new_draft
from study.define.memory import runs_in_memory
from study.define.searches import has_free_heads
from study.define.time_limit import effort, sizes_for
from study.plan.stages import Planner
from study.store.definition import Config

AIM = 0.87  # of the limit, since workers slow each other and the estimate times one alone
FIRST_PASSES = 300_000
ROUNDS = 6  # of measuring, at most
MEASURING_SHARE = 0.005  # of the limit, in each round
LONGEST_MEASUREMENT = 8  # seconds, of one model
GROWTH = 1.5  # a study's time grows about as this power of its passes
# A candidate's room is the time that there is, over the time that it needs.
AIMED_ROOM, MOST_ROOM = 1.1, 1.3  # further trials fill what is left
MOST_LAG = 8


class Candidate:
    """A candidate is a study of some size, whose models have been timed."""

    def __init__(
        self, sizes: Tables, given: Mapping[str, Any], load: Loader, resources: Resources
    ) -> None:
        if "steps" in given.get("network", {}):
            del sizes["network"]["epochs"]
        self._sizes, self._given = sizes, given
        draft = new_draft(self.config({}), load)
        # The lag is chosen below to suit the workers, so it must not limit them.
        widest = draft.definition.replace(config=self.config({"search": {"lag": MOST_LAG}}))
        room = runs_in_memory(draft, local=True)
        workers = estimate.local_workers(replace(draft, definition=widest), resources, room)
        self.workers = workers.number
        # Several candidates are held at once, so none keeps its draft's text.
        self._timed, self._corpus, self._labelled = draft.definition, draft.corpus, draft.labelled
        searches = draft.definition.searches
        each = MEASURING_SHARE * time_limit.seconds_in(given["time_limit"]) / len(searches)
        each = min(max(each, estimate.MEASURED_SECONDS), LONGEST_MEASUREMENT)
        self._training = estimate.time_searches(draft, searches, workers, each)
        # This lag is enough for every worker to be busy.
        lag = math.ceil(self.workers / len(draft.definition.network_searches))
        sizes["search"] = {"lag": min(lag, MOST_LAG)}

        data, corpus = next(iter(draft.datasets.values())), draft.corpus
        self.corpus_tokens: float = sum(len(d.tokens) for d in (data.train, data.valid, data.test))
        if not given["corpus"].get("max_tokens"):
            self.corpus_tokens *= corpus["documents_read"] / corpus["documents"]

    def config(self, change: Tables) -> Config:
        """Give the study's configuration with other trials, seeds or epochs."""
        return resolve(overlay(overlay(self._sizes, change), self._given), time_limit.BUDGET)

    def seconds(self, change: Tables) -> float:
        """Estimate the time of that study."""
        config = self.config(change)
        sized = {key: getattr(config, key) for key in ("trials", "seeds", "search", "network")}
        timed, length = self._timed, self.length(change)
        searches, training = dict(timed.searches), dict(self._training)
        for search_id, search in timed.network_searches.items():
            recipe = search.recipe | {"epochs": search.recipe["epochs"] * length}
            searches[search_id] = search.replace(recipe=recipe)
            training[search_id] *= length
        definition = timed.replace(config=timed.config.replace(**sized), searches=searches)
        plan = Planner(definition, self._labelled).plan()
        return estimate.plan_seconds(definition, self._corpus, plan, training, self.workers)

    def length(self, change: Tables) -> float:
        """Give the share of the timed training that is left after a change."""
        timed = self._timed.config.network.epochs
        return (self.config(change).network.epochs or 1) / (timed or 1)

    def fitted(self, seconds: float) -> Tables | None:
        """Shorten training until the study fits in some time, then add the trials that fit too."""
        epochs = range(self._sizes["network"].get("epochs", 0), time_limit.FEWEST_EPOCHS - 1, -1)
        lengths = [{"network": {"epochs": n}} for n in epochs] or [{}]
        fewest = effort(time_limit.FEWEST_TRIALS)
        length = next((one for one in lengths if self.seconds(one | fewest) <= seconds), None)
        if length is None:
            return None
        trials = time_limit.FEWEST_TRIALS
        while trials < time_limit.MOST_TRIALS:
            if self.seconds(length | effort(trials + 1)) > seconds:
                break
            trials += 1
        return length | effort(trials)


def sized_draft(given: Mapping[str, Any], resources: Resources) -> Draft:
    """Choose the largest study that ends within the time limit. What the user gave stays as it is.

    The time that this takes counts towards the limit.
    """
    config, start = resolve(given, time_limit.BUDGET), time.monotonic()
    assert config.time_limit is not None
    say(f"Timing the models, to size the study for {config.time_limit}")
    deadline = start + AIM * time_limit.seconds_in(config.time_limit)
    load = read_corpus(config.corpus)
    candidates = _candidates(given, load, resources, has_free_heads(config), deadline)
    spent, left = time.monotonic() - start, deadline - time.monotonic()
    fitting = [
        (passes * candidate.length(change), candidate, change)
        for passes, candidate in candidates
        if (change := candidate.fitted(left))
    ]
    if not fitting:
        least = (spent + min(candidate.seconds({}) for _, candidate in candidates)) / AIM
        raise InputError(
            f"the study does not fit in {config.time_limit}: it needs about {duration(least)} here."
            " Raise --time-limit, or ask for fewer --models, --settings, --trials or --seeds"
        )
    _, chosen, change = max(fitting, key=itemgetter(0))
    seconds, workers = spent + chosen.seconds(change), count(chosen.workers, "worker")
    say(f"Sized to take about {duration(seconds)} in all, on {workers}")
    return new_draft(chosen.config(change), load)


def _candidates(
    given: Mapping[str, Any], load: Loader, resources: Resources, adaptive: bool, deadline: float
) -> list[tuple[float, Candidate]]:
    """Time studies of various passes, until one would end shortly before the deadline."""
    passes, corpus_tokens, candidates = float(FIRST_PASSES), math.inf, []
    for number in range(ROUNDS):
        last = Candidate(sizes_for(passes, corpus_tokens, adaptive), given, load, resources)
        candidates.append((passes, last))
        room = max(deadline - time.monotonic(), 0) / last.seconds({})
        most = max(time_limit.MOST_EPOCHS * last.corpus_tokens, time_limit.FEWEST_PASSES)
        wanted = passes * (room / AIMED_ROOM) ** (1 / GROWTH)
        wanted = min(max(wanted, time_limit.FEWEST_PASSES), most)
        if number and (1 <= room <= MOST_ROOM or math.isclose(wanted, passes)):
            break
        passes, corpus_tokens = wanted, last.corpus_tokens
    return candidates[1:]  # the first was sized without knowing how much text there is
