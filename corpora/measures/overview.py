"""The overview is what `corpora.inspect` finds in a corpus, as data and as lines of text."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import jensenshannon
from tabulate import tabulate

from corpora.corpus import Corpus
from corpora.dataset import SPLITS, Integers, count_values
from corpora.errors import InputError
from corpora.printing import listed, printable
from corpora.splits.assignment import RUNNING_TEXT
from corpora.splits.sampling import shuffled_rows

_WORDS, _SHUFFLES, _TOP_WORDS = 2_000, 3, 10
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
        "examples": list(corpus.examples),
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
    for example in found["examples"]:
        date = example.get("written", "")
        if not date.startswith(example.get("date", "")) and not example["date"].startswith(date):
            date = f"{example['date']} (written {date})"
        yield "Example", (f"{date}: " if date else "") + " ".join(example["text"].split())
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
        if any(any(other["repeated"].values()) for other in found["settings"].values()):
            cells |= {f"{s} texts also in train": f"{n:,}" for s, n in facts["repeated"].items()}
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


def measure_drift(corpus: Corpus) -> dict[str, Any]:
    """Return each timestep's Jensen-Shannon divergence from the whole corpus, in bits.

    A small sample diverges by chance, so beside it stands the same figure for shuffled documents,
    of which each timestep gets exactly as many words as it really has.
    """
    totals = corpus.words.counts()
    common = np.argsort(-totals, kind="stable")[:_WORDS]
    column = np.full(len(totals), len(common), np.int16)  # the last column holds all other words
    column[common] = np.arange(len(common))
    words = corpus.words.rows.renumbered(column)
    # The documents are in order of time, so each timestep owns one stretch of the words.
    cuts = words.offsets[np.searchsorted(corpus.timesteps, np.arange(1, corpus.timeline.length))]

    def count(columns: Integers) -> Integers:  # [timesteps, columns]
        return np.array([count_values(part, len(common) + 1) for part in np.split(columns, cuts)])

    counts = count(words.values)
    orders = (shuffled_rows(corpus.timesteps, corpus.clusters, seed) for seed in range(_SHUFFLES))
    by_chance = np.mean([_divergences(count(words.take(rows).values)) for rows in orders], axis=0)
    change = _change(counts)[:-1]
    rising, falling = (
        [corpus.words.names[common[i]] for i in np.argsort(-z)[:_TOP_WORDS] if z[i] > 3]
        for z in (change, -change)
    )
    return {
        "divergence": _listed(_divergences(counts)),
        "shuffled": _listed(by_chance),
        "rising": rising,
        "falling": falling,
    }


def _divergences(counts: Integers) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):  # an empty timestep has no divergence
        return jensenshannon(counts, counts.sum(axis=0, keepdims=True), base=2, axis=1) ** 2


def _change(counts: Integers) -> NDArray[np.float64]:
    """Return the z-score of each word's log frequency ratio, last third of time over first."""
    third = max(1, len(counts) // 3)
    early, late = counts[:third].sum(axis=0) + 0.5, counts[-third:].sum(axis=0) + 0.5
    return np.log(late / late.sum() / (early / early.sum())) / np.sqrt(1 / early + 1 / late)


def _listed(values: NDArray[np.float64]) -> list[float | None]:
    return [None if np.isnan(value) else round(float(value), 6) for value in values]
