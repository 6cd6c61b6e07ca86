"""These functions print what `study.tune` says before and after the work."""

import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from study.config.definition import Definition
from study.config.names import named_models
from study.console.terminal import complain, count, say, warn
from study.folder import STAGES, STALENESS, RunId


def show_study(definition: Definition, path: Path) -> None:
    """Print what was read, how it is split, and which models will be trained."""
    config, corpus = definition.study["config"], definition.corpus
    timeline, network = corpus["timeline"], config["network"]
    limit = config.get("time_limit")
    sizing = f"sized for {limit}" if limit else f"at the {config['budget']} budget"
    say(f"{path}: {corpus['name']} {sizing}", style="bold")
    say(f"Read {corpus['source']}")
    sampled = corpus["documents"] < corpus["documents_read"]
    part = "the earlier part" if "rewind" in corpus else "a sample"
    running = "static" in corpus["settings"]
    span = f" in {len(timeline)} timesteps, {timeline[0]['label']} to {timeline[-1]['label']}"
    say(
        count(corpus["documents"], "line" if running else "document")
        + (f" ({part} of {corpus['documents_read']:,})" if sampled else "")
        + (" of running text" if running else span)
    )
    for reason, number in corpus["dropped"].items():
        say(f"  dropped {number:,}: {reason}")
    for note in corpus["notes"]:
        say(f"  {note}")
    for setting, facts in corpus["settings"].items():
        units = "subwords" if "subwords" in corpus or setting == STALENESS else "words"
        sizes = ", ".join(f"{n:,} {split}" for split, n in facts["documents"].items())
        last = timeline[facts["train_timesteps"] - 1]["label"]
        cut = "" if running else f"trains up to {last}; "
        say(f"  {setting}: {cut}{sizes}; {facts['vocabulary']:,} {units}")
        if unknown := facts["unknown_share"]["test"]:
            say(f"    {unknown:.0%} of the test words are outside that vocabulary, and so unknown")
        if reason := definition.study.get("unlabelled", {}).get(setting):
            say(f"    classification is skipped: {reason}")
        if repeated := sum(facts["repeated"].values()):
            say(f"    held-out documents whose text is also in another split: {repeated:,}")
    length = count(network["steps"] or network["epochs"], "step" if network["steps"] else "epoch")
    size = f"{network['layers']} x {network['units']} units"
    if parameters := network.get("parameters"):
        size = f"about {parameters:,} parameters each"
    trials = f"{count(config['trials'], 'trial')} a search" if config["trials"] else "no search"
    names = ", ".join(named_models(definition.study))
    say(f"Models {names}: {size}, {length}; {trials}, {count(config['seeds'], 'seed')}")
    for name, entry in definition.study["models"].items():
        if origin := entry.get("pretrained"):
            until = (
                f"text up to {origin['cutoff']}" if origin["cutoff"] else "text of unknown dates"
            )
            say(f"  {name} keeps the size of {origin['source']}, which was pretrained on {until}")
        if entry.get("own_tokeniser"):
            say(f"  {name} has its own tokeniser, so the others read subwords: all compare by word")
    if earlier := definition.study.get("started_from"):
        say(f"The searches start from the winners of {earlier}")
        if cold := [name for name, s in definition.study["searches"].items() if "start" not in s]:
            warn(f"it has none for {', '.join(cold)}, which start from their recipes")
    if not corpus["labels"] and not running:
        say(f"Classification is skipped: {corpus['no_labels_reason']}")
    if config["seeds"] == 1:
        warn("with one seed, the report cannot tell a difference from seed noise")


def show_work(planned: Collection[RunId], missing: Collection[RunId]) -> None:
    """Print how many runs of each stage are left."""
    stages = Counter(run_id.stage for run_id in missing)
    parts = ", ".join(f"{stage} {stages[stage]}" for stage in STAGES if stages[stage])
    say(f"To do: {len(missing)} of {count(len(planned), 'run')}" + (f" ({parts})" if parts else ""))


def show_dashboard(url: str | None, token_file: Path | None) -> None:
    """Print where Ray's dashboard is, and how to open it."""
    if url:
        say(f"Ray dashboard: {url}")
    if token_file:
        say(f"  It asks for a token; show it with: cat {shlex.quote(str(token_file))}")


def show_failures(failures: Mapping[RunId, str]) -> None:
    """Print why runs were given up. Most share one reason, so only the first is given in full."""
    for position, (name, error) in enumerate(failures.items()):
        complain(f"{name} was given up: {error.splitlines()[-1] if position else error}")
