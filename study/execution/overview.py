"""These functions print what `study.tune` says before and after the work."""

import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from corpora.commands import complain
from study.console import page
from study.console.terminal import count, say, warn
from study.define.configuration import Tracking
from study.define.draft import Draft
from study.plan.stages import STAGES
from study.store.definition import Definition
from study.store.ids import STALENESS, RunId


def show_study(draft: Draft) -> None:
    """Print what was read, how it is split, and which models will be trained."""
    config, corpus = draft.config, draft.corpus
    sizing = (
        f"sized for {config.time_limit}" if config.time_limit else f"at the {config.budget} budget"
    )
    say(f"{draft.path}: {corpus['name']} {sizing}", style="bold")
    _show_corpus(draft)
    for setting in config.settings:
        _show_setting(draft, setting)
    _show_models(draft.definition)
    if not draft.labelled and "static" not in config.settings:
        say(f"Classification is skipped: {corpus['no_labels_reason']}")
    if config.seeds == 1 and any(entry.is_random for entry in draft.definition.models.values()):
        warn("with one seed, the report cannot tell a difference from seed noise")


def _show_corpus(draft: Draft) -> None:
    corpus, is_running_text = draft.corpus, "static" in draft.config.settings
    if draft.kept_settings == draft.config.settings:
        say(f"The folder holds its text, from {corpus['source']}")
    else:
        say(f"Read {corpus['source']}")
    amount = count(corpus["documents"], "line" if is_running_text else "document")
    if corpus["documents"] < corpus["documents_read"]:
        part = "the earlier part" if draft.config.corpus.rewind else "a sample"
        amount += f" ({part} of {corpus['documents_read']:,})"
    if is_running_text:
        say(f"{amount} of running text")
    else:
        periods = [period["label"] for period in corpus["timeline"]]
        say(f"{amount} in {len(periods)} timesteps, {periods[0]} to {periods[-1]}")
    for reason, number in corpus["dropped"].items():
        say(f"  dropped {number:,}: {reason}")
    for note in corpus["notes"]:
        say(f"  {note}")


def _show_setting(draft: Draft, setting: str) -> None:
    facts = draft.corpus["settings"][setting]
    units = "subwords" if draft.config.corpus.subwords or setting == STALENESS else "words"
    sizes = ", ".join(f"{number:,} {split}" for split, number in facts["documents"].items())
    last = draft.corpus["timeline"][facts["train_timesteps"] - 1]["label"]
    cut = "" if setting == "static" else f"trains up to {last}; "
    say(f"  {setting}: {cut}{sizes}; {facts['vocabulary']:,} {units}")
    if facts["unknown_share"] and (unknown := facts["unknown_share"]["test"]):
        say(f"    {unknown:.0%} of the test words are outside that vocabulary, and so unknown")
    if reason := draft.definition.unlabelled.get(setting):
        say(f"    classification is skipped: {reason}")
    if repeated := sum(facts["repeated"].values()):
        say(f"    held-out documents whose text is also in another split: {repeated:,}")


def _show_models(definition: Definition) -> None:
    config, network = definition.config, definition.config.network
    length = count(network.steps, "step") if network.steps else count(network.epochs or 0, "epoch")
    size = f"{network.layers} x {network.units} units"
    if network.parameters:
        size = f"about {network.parameters:,} parameters each"
    trials = f"{count(config.trials, 'trial')} a search" if config.trials else "no search"
    effort = f"{trials}, {count(config.seeds, 'seed')}"
    if networks := list(filter(definition.is_network, definition.named_models)):
        say(f"Models {', '.join(networks)}: {size}, {length}; {effort}")
    if counting := definition.of_kind("counts"):
        say(f"{'Floor' if networks else 'Model'} by counting: {', '.join(counting)}")
    if classifiers := {
        key.model: None for key in definition.searches if definition.models[key.model].is_classifier
    }:
        say(f"Classifiers {', '.join(classifiers)}: {trials}")
    for name, entry in definition.models.items():
        if origin := entry.pretrained:
            text = f"text up to {origin.cutoff}" if origin.cutoff else "text of unknown dates"
            verb = "keeps the size of" if entry.is_network else "is built on"
            say(f"  {name} {verb} {origin.source}, which was pretrained on {text}")
        if entry.own_tokeniser:
            say(f"  {name} has its own tokeniser, so the others read subwords: all compare by word")
    if definition.started_from:
        say(f"The searches start from the winners of {definition.started_from}")
        if cold := [
            str(name) for name, s in definition.searches.items() if s.space and s.start is None
        ]:
            warn(f"it has none for {', '.join(cold)}, which start from their recipes")


def show_work(planned: Collection[RunId], missing: Collection[RunId]) -> None:
    """Print how many runs of each stage are left."""
    stages = Counter(run_id.stage for run_id in missing)
    parts = ", ".join(f"{stage} {stages[stage]}" for stage in STAGES if stages[stage])
    say(f"To do: {len(missing)} of {count(len(planned), 'run')}" + (f" ({parts})" if parts else ""))


def show_page(study: Path, tracking: Tracking) -> None:
    """Print where the study can be watched."""
    say(f"Progress: {page.address(study)}")
    if tracking.tensorboard:
        say(f"TensorBoard: tensorboard --logdir {shlex.quote(str(study / 'tensorboard'))}")


def show_failures(failures: Mapping[RunId, str]) -> None:
    """Print why runs were given up: in full for each model's first, as its others fail alike."""
    explained = set()
    for name, error in failures.items():
        account = error.splitlines()[-1] if name.model in explained else error
        complain(f"{name} was given up: {account}")
        explained.add(name.model)
