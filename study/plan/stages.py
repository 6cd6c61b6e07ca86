"""A study is a series of stages. Each lists its runs, with the runs that those need first.

`study.runs.stages` says how a run of each stage is done.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, product

from corpora.description import DescribedSetting, Description
from corpora.splits.schedule import EVERY_LABEL
from study.search.rules import Rules
from study.store.definition import Config, Definition, Kind, Recipe
from study.store.ids import (
    CORPUS,
    EXPORT,
    FLOORS,
    RECURSIVE,
    REFIT,
    STALENESS,
    START,
    TUNED_POLICIES,
    UNDECIDED,
    VECTORS,
    LabellingPart,
    ModelName,
    RunId,
    SearchId,
    cutoff_part,
    tested_part,
)
from study.store.runs import Run

Needs = tuple[RunId, ...]
Plan = dict[RunId, Needs]  # every run comes after its needs
Planned = Iterator[tuple[RunId, Needs]]


@dataclass(frozen=True)
class Planner:
    """A planner holds what is known of a study, which may have no folder yet."""

    definition: Definition
    labelled: bool  # whether the corpus has labels
    finished: Mapping[RunId, Run] = field(default_factory=dict)
    winners: Mapping[SearchId, int] = field(default_factory=dict)  # of the decided searches

    def plan(self) -> Plan:
        """List every run after its needs, leaving out what would follow from a diverged run."""
        dead_ends = {run_id for run_id, run in self.finished.items() if is_dead_end(run)}
        plan: Plan = {}
        for stage in STAGES.values():
            for setting in self.config.settings:
                for run_id, needs in stage.plan(self, setting):
                    if dead_ends.isdisjoint(needs):
                        plan[run_id] = needs
                    else:
                        dead_ends.add(run_id)
        return plan

    @property
    def config(self) -> Config:
        return self.definition.config

    @property
    def networks(self) -> list[str]:
        return self.definition.of_kind("network")

    def models(self, setting: str) -> list[str]:
        """List a setting's models. It has classifiers only if its labels can be classified."""
        if self.is_classified(setting):
            return list(self.definition.models)
        return self.definition.of_kind("network", "counts")

    def embedding(self, model: str) -> Needs:
        """Name the run that embeds a classifier's texts for all settings, if it has one."""
        if not self.definition.models[model].embeds:
            return ()
        return (RunId("embedding", next(filter(self.is_classified, self.config.settings)), model),)

    def finals(self, setting: str, model: str) -> list[RunId]:
        """List a model's final runs by seed."""
        # Without a search the finals use the recipe, which is what trial 0 would have tried.
        search = SearchId(setting, model)
        trial = self.winners.get(search, UNDECIDED) if self.definition.trial_count(search) else 0
        return [
            RunId("finals", setting, model, trial, seed) for seed in self.definition.seeds(model)
        ]

    def usable_finals(self, setting: str, model: str) -> list[RunId]:
        """List a model's final runs by seed, leaving out those that diverged."""
        finals = self.finals(setting, model)
        return [run for run in finals if run not in self.finished or self.finished[run].complete]

    def is_classified(self, setting: str) -> bool:
        return self.labelled and setting not in self.definition.unlabelled

    def is_illustrated(self, setting: str) -> bool:
        """Say whether stages that run in one setting only should choose this one."""
        if "modeling" in self.config.settings:
            return setting == "modeling"
        return setting != STALENESS


def is_dead_end(run: Run) -> bool:
    """Say whether nothing can follow from a run. Any trial informs the rest of its search."""
    return not run.complete and run.id.stage != "search"


def _last_trials(search: SearchId, end: int, rules: Rules) -> Needs:
    """List the last few trials before number `end`. Between them they need all earlier ones."""
    return tuple(map(search.trial, rules.last_of(end)))


def _plan_embedding(planner: Planner, setting: str) -> Planned:
    for model in planner.models(setting):
        yield from (
            (run_id, ()) for run_id in planner.embedding(model) if run_id.setting == setting
        )


def _plan_search(planner: Planner, setting: str) -> Planned:
    """Let each trial wait for the earlier ones that alone decide what it does."""
    rules, definition = Rules.of(planner.config), planner.definition
    searches = [SearchId(setting, model) for model in planner.models(setting)]
    searches = list(filter(definition.trial_count, searches))
    rivals = [search for search in searches if definition.is_network(search.model)]
    for number in range(planner.config.trials):
        known = {search: _last_trials(search, rules.known(number), rules) for search in searches}
        for search in searches:
            trial = search.trial(number)
            # A finished trial does not wait for a rival that has joined the study since.
            if search in rivals and rules.tries_a_rival(number) and trial not in planner.finished:
                yield trial, tuple(chain(*(known[rival] for rival in rivals)))
            else:
                yield trial, known[search] + planner.embedding(search.model)


def _plan_finals(planner: Planner, setting: str) -> Planned:
    """Let the finals wait for their whole search."""
    for model in planner.models(setting):
        search = SearchId(setting, model)
        trials = planner.definition.trial_count(search)
        needs = _last_trials(search, trials, Rules.of(planner.config)) + planner.embedding(model)
        for final in planner.finals(setting, model):
            yield final, needs


def _plan_updating(choice: RunId, finals: list[RunId]) -> Planned:
    """Choose an update method's settings with the first final, then apply them to every final."""
    yield choice, (finals[0],)
    for final in finals:
        yield choice._replace(seed=final.seed), (final, choice)


def _plan_recursive(planner: Planner, setting: str) -> Planned:
    for model in planner.networks:
        if finals := planner.usable_finals(setting, model):
            for follower in planner.definition.followers(setting, model):
                choice = RunId("recursive", setting, follower, finals[0].trial)
                yield from _plan_updating(choice, finals)


def _plan_classification(planner: Planner, setting: str) -> Planned:
    """Classify with every final, its -F model and the floors, if the setting has labels."""
    if setting == STALENESS or not planner.is_classified(setting):
        return
    for model in planner.networks:
        followers = planner.definition.followers(setting, model)
        for name in [ModelName(model), *(name for name in followers if name.update == RECURSIVE)]:
            if planner.definition.models[model].skip_gram:
                for seed in range(planner.config.seeds):
                    yield RunId("classification", setting, name, seed=seed), ()
                continue
            for final in planner.usable_finals(setting, model):
                followed = final._replace(stage="recursive", model=name)
                needs = (final, followed) if name.update else (final,)
                yield followed._replace(stage="classification"), needs
    for floor in FLOORS:
        yield RunId("classification", setting, floor), ()


def _plan_generation(planner: Planner, setting: str) -> Planned:
    """Use each model's first final, in one setting of dated text."""
    if setting != "static" and planner.is_illustrated(setting):
        for model in planner.networks:
            for final in planner.usable_finals(setting, model)[:1]:
                yield final._replace(stage="generation"), (final,)


def _plan_probes(planner: Planner, setting: str) -> Planned:
    """Use each model's first final in one setting: by default, on running text only."""
    wanted = setting == "static" if planner.config.probes is None else planner.config.probes
    if not wanted or not planner.is_illustrated(setting):
        return
    for model in planner.networks:
        # A probe counts distances in the study's tokens.
        if not planner.definition.models[model].own_tokeniser:
            for final in planner.usable_finals(setting, model)[:1]:
                yield final._replace(stage="probes"), (final,)
    yield RunId("probes", setting, CORPUS), ()


def _staleness_finals(planner: Planner, setting: str, *kinds: Kind) -> Iterator[list[RunId]]:
    """Yield the final runs of each model of some kinds, if the setting is staleness."""
    if setting == STALENESS:
        for model in planner.models(setting):
            finals = planner.usable_finals(setting, model)
            if finals and planner.definition.models[model].kind in kinds:
                yield finals


def _plan_cutoffs(planner: Planner, setting: str) -> Planned:
    """Train at every cut-off on each seed."""
    for final in chain(*_staleness_finals(planner, setting, "network", "counts", "classifier")):
        needs = (final, *planner.embedding(final.model))
        for timestep in planner.definition.cutoffs(final.model):
            yield final._replace(stage="cutoffs", part=cutoff_part(timestep)), needs


def _plan_labelling(planner: Planner, setting: str) -> Planned:
    """Follow each number of new labels through the validation periods, and through the test."""
    for final in chain(*_staleness_finals(planner, setting, "classifier")):
        needs = (final, *planner.embedding(final.model))
        if counts := planner.definition.staleness_schedule.label_counts:
            for split, count in product(("test", "valid"), (EVERY_LABEL, *counts, 0)):
                yield (
                    final._replace(stage="labelling", part=str(LabellingPart(split, count))),
                    needs,
                )


def _plan_retraining(planner: Planner, setting: str) -> Planned:
    """Retrain each final up to the test periods, and whenever some interval asks for it."""
    for final in chain(*_staleness_finals(planner, setting, "network", "counts")):
        for part in (START, *map(cutoff_part, planner.definition.staleness_schedule.updates)):
            yield final._replace(stage="retraining", part=part), (final,)


def _plan_policies(planner: Planner, setting: str) -> Planned:
    """Follow each policy through validation from a final, and through test from its start.

    Where there are labels, refit the start's classifier too.
    """
    for finals in _staleness_finals(planner, setting, "network"):
        starts = [final._replace(stage="retraining", part=START) for final in finals]
        for policy in TUNED_POLICIES:
            choice = finals[0]._replace(stage="policies", seed=None, part=policy)
            yield from _plan_updating(choice, finals)
            for start in starts:
                yield start._replace(stage="policies", part=tested_part(policy)), (start, choice)
        if planner.is_classified(setting):
            for start in starts:
                yield start._replace(stage="policies", part=tested_part(REFIT)), (start,)


def _plan_export(planner: Planner, setting: str) -> Planned:
    """Train a winner on every period, once the user has asked to export it."""
    for search in planner.definition.exports:
        if search.setting == setting:
            for final in planner.usable_finals(*search)[:1]:
                yield final._replace(stage=EXPORT), (final, *planner.embedding(search.model))


def _abreast(run_id: RunId) -> int:
    return run_id.trial or 0


def _choices_first(run_id: RunId) -> int:
    """The run that chooses settings has no seed, and the others wait for it."""
    return 0 if run_id.seed is None else 1


def _skip_grams_first(run_id: RunId) -> int:
    """The skip-gram runs descend from no trial, and take longest."""
    return 0 if run_id.trial is None else 1


@dataclass(frozen=True)
class Stage:
    """A stage says which runs it has, and what a scheduler should expect of them."""

    plan: Callable[[Planner, str], Planned]  # yields the runs of one setting
    # A run's time as a share of one full training run's, until one of its kind has finished.
    cost: float = 0.1
    fixed_time: bool = False  # however long the training was, so its cost is that at COST_EPOCHS
    trains: bool = False  # a network, in steps
    reads: tuple[str, ...] = ("weights.pt",)  # the files of its needs that a run is sent
    priority: Callable[[RunId], int] = lambda _: 0  # of its runs that are ready, the lowest first


COST_EPOCHS = 3

# A stage may need the runs of those above it.
STAGES: dict[str, Stage] = {
    "embedding": Stage(_plan_embedding, cost=1.0, reads=()),
    "search": Stage(_plan_search, cost=0.9, trains=True, reads=(VECTORS,), priority=_abreast),
    "finals": Stage(_plan_finals, cost=1.0, trains=True, reads=(VECTORS,)),
    "recursive": Stage(_plan_recursive, cost=0.35, fixed_time=True, priority=_choices_first),
    "classification": Stage(
        _plan_classification,
        fixed_time=True,
        reads=("weights.pt", "features.npy"),
        priority=_skip_grams_first,
    ),
    "generation": Stage(_plan_generation, cost=0.05, fixed_time=True),
    "probes": Stage(_plan_probes, cost=0.4, fixed_time=True),
    "cutoffs": Stage(_plan_cutoffs, cost=0.5, trains=True, reads=(VECTORS,)),
    "labelling": Stage(_plan_labelling, cost=5.0, reads=(VECTORS,)),
    "retraining": Stage(_plan_retraining, cost=1.4, trains=True, reads=()),
    "policies": Stage(_plan_policies, cost=1.1, priority=_choices_first),
    EXPORT: Stage(_plan_export, cost=1.5, trains=True, reads=(VECTORS,)),
}


def expected_cost(definition: Definition, corpus: Description, run_id: RunId) -> float:
    """Give a run's expected time as a share of one full training run's of its model."""
    stage, search = STAGES[run_id.stage], definition.searches.get(run_id.search)
    if not (stage.fixed_time and search and definition.is_network(run_id.model)):
        return stage.cost
    return stage.cost * COST_EPOCHS / _epochs(search.recipe, corpus["settings"][run_id.setting])


def _epochs(recipe: Recipe, text: DescribedSetting) -> float:
    """Count a training's passes over the text, roughly if its length is given in steps."""
    by_steps = recipe["steps"] * recipe["tokens_per_step"] / text["tokens"]["train"]
    return float(min(limit for limit in (recipe["epochs"], by_steps) if limit))


def trains(definition: Definition, run_id: RunId) -> bool:
    """Say whether a run reports every few seconds, and can save a checkpoint."""
    return STAGES[run_id.stage].trains and definition.is_network(run_id.model)


def priority(run_id: RunId) -> tuple[int, int]:
    """Order ready runs so that long chains go first and only short runs are left at the end."""
    return list(STAGES).index(run_id.stage), STAGES[run_id.stage].priority(run_id)
