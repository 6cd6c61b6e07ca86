"""`python -m study.bench` measures our speed beside a plain loop's and this machine's limit."""

import json
from dataclasses import replace
from enum import StrEnum
from functools import cache
from typing import Annotated, Any

import torch
import typer

from corpora import flags
from corpora.dataset import Dataset
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from models.batching.batches import scored_tokens
from models.recipe import Scale
from study.bench.runs import epoch_scaling, final_perplexities, peak_memory
from study.bench.steps import model_ratios, step_speed
from study.config.budgets import BUDGETS
from study.console.terminal import console, run_command, say, table
from study.execution.devices import hardware

SIZES = ("paper", "standard", "quick")
# The authors' batch, and the size of their smallest vocabulary.
DOCUMENTS_PER_STEP, WORDS = 64, 5_000
# Seconds for each comparison of steps; tokens in the smaller memory and scaling samples.
QUICK_EFFORT, FULL_EFFORT = (2, 10_000), (20, 30_000)


class Measure(StrEnum):
    steps = "steps"
    models = "models"
    memory = "memory"
    scaling = "scaling"
    perplexity = "perplexity"


def measure(options: CorpusOptions, wanted: set[Measure], quick: bool) -> dict[str, Any]:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    seconds, tokens = QUICK_EFFORT if quick else FULL_EFFORT

    @cache
    def load(limited: CorpusOptions) -> Dataset:
        return load_corpus(limited).dataset("modeling")

    def size(name: str) -> tuple[Scale, Dataset]:
        limits = {"max_vocabulary": WORDS, **BUDGETS[name].get("corpus", {})}
        return Scale(**BUDGETS[name]["network"]), load(replace(options, **limits))

    def speed(name: str) -> dict[str, Any]:
        scale, data = size(name)
        step = round(DOCUMENTS_PER_STEP * scored_tokens(data.train) / len(data.train))
        return step_speed(replace(scale, tokens_per_step=step), data, seconds, device)

    found: dict[str, Any] = {"hardware": hardware(device), "corpus": options.corpus}
    if Measure.memory in wanted:  # first, because a peak never falls
        found["memory"] = peak_memory(*size("paper"), tokens, device)
    if Measure.steps in wanted:
        found["steps"] = {name: speed(name) for name in SIZES}
        found |= {key: found["steps"]["paper"][key] for key in ("speedup", "share_of_limit")}
        if not quick:
            for name in SIZES:
                found["steps"][f"{name}, own batch"] = step_speed(*size(name), seconds, device)
    if Measure.models in wanted:
        found["models"] = {name: model_ratios(*size(name), seconds, device) for name in SIZES}
    if Measure.scaling in wanted:
        found["scaling"] = epoch_scaling(*size("quick"), tokens, device)
    if Measure.perplexity in wanted:
        found["perplexity"] = final_perplexities(*size("quick"), 2 if quick else 5, device)
    return found


def show(found: dict[str, Any]) -> None:
    say(f"{found['hardware']}, one thread, documents of {found['corpus']}")
    if steps := found.get("steps"):
        say("\nDRLM's training step, in real tokens per second", style="bold")
        columns = {
            "tokens_per_step": ("batch", "{:,}"),
            "precision": ("precision", "{}"),
            "plain": ("plain", "{:,.0f}"),
            "ours": ("ours", "{:,.0f}"),
            "limit": ("limit", "{:,.0f}"),
            "speedup": ("speedup", "{:.2f}x"),
            "share_of_limit": ("of limit", "{:.0%}"),
        }
        rows = (
            [name, *(form.format(row[key]) for key, (_, form) in columns.items())]
            for name, row in steps.items()
        )
        console.print(table(["size", *(title for title, _ in columns.values())], rows))
    if models := found.get("models"):
        say("\nA step's time over the LSTM's", style="bold")
        rows = ([name, *(f"{r:.2f}x" for r in row.values())] for name, row in models.items())
        console.print(table(["size", *models["paper"]], rows))
    if memory := found.get("memory"):
        say("\nPeak memory so far at the paper's size, in MB", style="bold")
        titles = [key.replace("_", " ") for key in memory]
        console.print(table(titles, [[f"{peak:,.0f}" for peak in memory.values()]]))
    if scaling := found.get("scaling"):
        say(
            f"\nAn epoch of {scaling['tokens']:,} tokens takes {scaling['seconds']:.2f} s; "
            f"ten times the documents take {scaling['ratio']:.1f} times as long."
        )
    if perplexity := found.get("perplexity"):
        say("\nDRLM's validation perplexity at the quick size, by seed", style="bold")
        for name in ("plain", "ours"):
            say(f"{name:<6}" + "".join(f"{value:8.2f}" for value in perplexity[name]))
        low, high = perplexity["interval"]
        say(f"Ours over plain: {perplexity['ratio']:.3f} (95% interval {low:.3f} to {high:.3f})")


def main(
    corpus: Annotated[str, typer.Option(help="Whose documents to train on.")] = "sotu",
    data: flags.Data = None,
    only: Annotated[
        list[Measure] | None,
        typer.Option(help="What to measure; may be repeated. Default: steps and models."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer rounds: rougher figures.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure training beside the plain recipe and this machine's limit, on one thread."""
    torch.set_num_threads(1)
    wanted = set(only or (Measure.steps, Measure.models))
    found = measure(CorpusOptions(corpus=corpus, data=data), wanted, quick)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        show(found)


if __name__ == "__main__":
    run_command(main)
