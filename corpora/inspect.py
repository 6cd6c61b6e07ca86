"""`python -m corpora.inspect` shows a corpus as a study would see it, without training."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from tabulate import tabulate

from corpora import flags
from corpora.corpus import Corpus
from corpora.dataset import SPLITS
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.measures.drift import measure_drift
from corpora.options import CorpusOptions
from corpora.printing import listed, printable
from corpora.splits.assignment import RUNNING_TEXT

_LEGEND = """

Drift: Jensen-Shannon divergence of a timestep's words from the whole corpus, in bits.
Shuffled: the same with dates shuffled, so only what exceeds it is change over time."""

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def inspect(
    context: typer.Context,
    corpus: Annotated[str, typer.Argument(help="sotu, s2, nyt, reddit, ptb, or a file or folder.")],
    data: flags.Data = None,
    text_column: flags.TextColumn = None,
    time_column: flags.TimeColumn = None,
    label_column: flags.LabelColumn = None,
    period: flags.Period = None,
    train_until: flags.TrainUntil = None,
    encoding: flags.Encoding = None,
    date_order: flags.DateOrder = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    rewind: flags.Rewind = None,
) -> None:
    """Show what was read and dropped, the timesteps, splits, vocabulary and drift."""
    try:
        options = CorpusOptions(**{k: v for k, v in context.params.items() if k != "as_json"})
        findings = examine(load_corpus(options))
    except InputError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        raise typer.Exit(2) from None
    print(json.dumps(findings, indent=2) if as_json else "\n".join(_lines(findings)))


def examine(corpus: Corpus) -> dict[str, Any]:
    """Describe the corpus, with its drift and the reason for each setting that cannot be run."""
    common_words, unavailable = {}, {}
    for setting in corpus.settings:
        try:
            common_words[setting] = list(corpus.dataset(setting).vocabulary[2:22])
        except InputError as error:
            unavailable[setting] = str(error)
    return corpus.describe(common_words) | {
        "common_words": common_words,
        "unavailable": unavailable,
        "drift": None if RUNNING_TEXT in corpus.settings else measure_drift(corpus),
    }


def _lines(found: dict[str, Any]) -> Iterator[str]:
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


if __name__ == "__main__":
    app()
