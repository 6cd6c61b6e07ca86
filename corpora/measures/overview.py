"""The overview is what `corpora.inspect` finds in a corpus, as data and as lines of text."""

from collections.abc import Iterator
from typing import Any

from tabulate import tabulate

from corpora.corpus import Corpus
from corpora.dataset import SPLITS
from corpora.errors import InputError
from corpora.measures.drift import measure_drift
from corpora.printing import listed, printable
from corpora.splits.assignment import RUNNING_TEXT

_LEGEND = """

Drift: Jensen-Shannon divergence of a timestep's words from the whole corpus, in bits.
Shuffled: the same for as many words from random dates. Only what exceeds it is change over time.
To find when the text changed, and in which words, run driftstudy drift."""


def examine(corpus: Corpus) -> dict[str, Any]:
    """Describe the corpus, with its drift and the reason for each setting that cannot be run."""
    common_words, unavailable = {}, {}
    for setting in corpus.settings:
        try:
            common_words[setting] = list(corpus.vocabulary(setting)[2:22])
        except InputError as error:
            unavailable[setting] = str(error)
    drift = None
    if RUNNING_TEXT not in corpus.settings:
        drift = corpus.entry.below("drift").remember(lambda: measure_drift(corpus))
    return corpus.describe(common_words) | {
        "common_words": common_words,
        "unavailable": unavailable,
        "drift": drift,
    }


def overview_lines(found: dict[str, Any]) -> Iterator[str]:
    """Write out what `examine` found."""
    for name, value in _facts(found):
        if value:
            yield f"{name:<12} {printable(value)}"
    if found["settings"]:
        yield "\n" + _splits_table(found)
    if found["drift"]:
        yield "\n" + _timeline_table(found) + _LEGEND


def _facts(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    timeline, labels = found["timeline"], found["labels"]
    yield "Source", found["source"]
    yield "Credit", found["credit"]
    yield "Columns", ", ".join(f"{role} = {name}" for role, name in found["columns"].items())
    yield "Documents", f"{found['documents']:,}"
    yield "Dropped", ", ".join(f"{why}: {n:,}" for why, n in found["dropped"].items()) or "none"
    span = f"{timeline[0]['label']} to {timeline[-1]['label']}"
    drift = {key: found["drift"][key] for key in ("rising", "falling") if found["drift"]}
    yield "Timesteps", found["drift"] and f"{len(timeline)}, {span}, by {found['period']}"
    kind = "several" if found["multi_label"] else "one"
    examples = listed([name[:30] for name in labels], 8)
    yield "Labels", found["no_labels_reason"] or f"{len(labels):,}, {kind} a document: {examples}"
    common: list[str] = next(iter(found["common_words"].values()), [])
    for name, words in {"commonest": common, **drift}.items():
        yield name.title(), " ".join(word[:30] for word in words)
    yield "Fingerprint", found["fingerprint"]
    for note in found["notes"]:
        yield "Note", note
    for reason in found["unavailable"].values():
        yield "Cannot run", reason


def _splits_table(found: dict[str, Any]) -> str:
    def column(facts: dict[str, Any]) -> dict[str, str]:
        last = found["timeline"][facts["train_timesteps"] - 1]["label"]
        cells = {"trains until": last} if found["drift"] else {}
        for unit in ("documents", "tokens"):
            cells |= {f"{split} {unit}": f"{facts[unit][split]:,}" for split in SPLITS}
        cells |= {
            f"{split} texts also in train": f"{n:,}" for split, n in facts["repeated"].items()
        }
        cells["vocabulary"] = f"{facts['vocabulary']:,}"
        cells |= {
            f"unknown words in {split}": f"{share:.1%}"
            for split, share in facts["unknown_share"].items()
        }
        return cells | {"word frequencies' test perplexity": f"{facts['unigram_perplexity']:.1f}"}

    columns = {setting: column(facts) for setting, facts in found["settings"].items()}
    names = list(next(iter(columns.values())))
    return _table({"": names} | {name: list(cells.values()) for name, cells in columns.items()})


def _timeline_table(found: dict[str, Any]) -> str:
    def formatted(values: list[float | None], form: str) -> list[str]:
        return ["" if value is None else format(value, form) for value in values]

    columns = {
        "timestep": [step["label"] for step in found["timeline"]],
        "documents": formatted(found["timesteps"], ","),
    }
    if prediction := found["settings"].get("prediction"):
        cut = prediction["train_timesteps"]
        steps = range(len(found["timeline"]))
        columns["prediction"] = [SPLITS[(step >= cut) + (step > cut)] for step in steps]
        columns["unknown words"] = formatted(prediction["unknown_rate"], ".1%")
    columns["drift"] = formatted(found["drift"]["divergence"], ".3f")
    columns["shuffled"] = formatted(found["drift"]["shuffled"], ".3f")
    return _table(columns)


def _table(columns: dict[str, list[str]]) -> str:
    alignment = ["left", *["right"] * (len(columns) - 1)]
    return tabulate(columns, headers="keys", disable_numparse=True, colalign=alignment)
