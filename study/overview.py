"""What `study.tune` says before and after the work."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from study.definition import Definition
from study.folder import STAGES, RunId
from study.terminal import complain, count, say, warn


def show_study(definition: Definition, path: Path) -> None:
    config, corpus = definition.study["config"], definition.corpus
    timeline, network = corpus["timeline"], config["network"]
    say(f"{path}: {corpus['name']} at the {config['budget']} budget", style="bold")
    say(f"Read {corpus['source']}")
    sampled = corpus["documents"] < corpus["documents_read"]
    say(
        f"{count(corpus['documents'], 'document')}"
        + (f" (a sample of {corpus['documents_read']:,})" if sampled else "")
        + f" in {len(timeline)} timesteps, {timeline[0]['label']} to {timeline[-1]['label']}"
    )
    for reason, number in corpus["dropped"].items():
        say(f"  dropped {number:,}: {reason}")
    for note in corpus["notes"]:
        say(f"  {note}")
    for setting, facts in corpus["settings"].items():
        sizes = ", ".join(f"{n:,} {split}" for split, n in facts["documents"].items())
        last = timeline[facts["train_timesteps"] - 1]["label"]
        say(f"  {setting}: trains up to {last}; {sizes}; {facts['vocabulary']:,} words")
        if repeated := sum(facts["repeated"].values()):
            say(f"    held-out documents whose text is also in another split: {repeated:,}")
    length = count(network["steps"] or network["epochs"], "step" if network["steps"] else "epoch")
    say(
        f"Models {', '.join(config['models'])}: {network['layers']} x {network['units']} units, "
        f"{length}; {count(config['trials'], 'trial')} a search, {count(config['seeds'], 'seed')}"
    )
    if not corpus["labels"]:
        say(f"Classification is skipped: {corpus['no_labels_reason']}")
    if config["seeds"] == 1:
        warn("with one seed, the report cannot tell a difference from seed noise")


def show_work(planned: Collection[RunId], missing: Collection[RunId]) -> None:
    stages = Counter(run_id.stage for run_id in missing)
    parts = ", ".join(f"{stage} {stages[stage]}" for stage in STAGES if stages[stage])
    say(f"To do: {len(missing)} of {count(len(planned), 'run')}" + (f" ({parts})" if parts else ""))


def show_failures(failures: Mapping[str, str]) -> None:
    """The first in full; many runs usually fail for one reason."""
    for position, (name, error) in enumerate(failures.items()):
        complain(f"{name} was given up: {error.splitlines()[-1] if position else error}")
