"""This benchmark measures our training speed beside a plain loop's and this machine's limit."""

import json
from enum import StrEnum
from typing import Annotated, Any

import typer

from corpora import flags
from study.console.terminal import console, say, table


class Measure(StrEnum):
    steps = "steps"
    models = "models"
    transformer = "transformer"
    pretrained = "pretrained"
    memory = "memory"
    classifier = "classifier"
    scaling = "scaling"
    perplexity = "perplexity"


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
    if padded := found.get("padded"):
        say("\nReal tokens per second, beside a padded loop at the same precision", style="bold")
        rows = (
            [name, task, f"{row['plain']:,.0f}", f"{row['ours']:,.0f}", f"{row['speedup']:.2f}x"]
            for name, tasks in padded.items()
            for task, row in tasks.items()
        )
        console.print(table(["model", "task", "plain", "ours", "speedup"], rows))
    if memory := found.get("memory"):
        say("\nPeak memory so far at the paper's size, in MB", style="bold")
        titles = [key.replace("_", " ") for key in memory]
        console.print(table(titles, [[f"{peak:,.0f}" for peak in memory.values()]]))
    if classifier := found.get("classifier"):
        say(
            "\nA classifier of {labels:,} labels on {documents:,} documents takes {seconds:.0f} s, "
            "with a peak so far of {megabytes:,.0f} MB.".format(**classifier)
        )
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
    context: typer.Context,
    corpus: Annotated[str, typer.Option(help="Whose documents to train on.")] = "sotu",
    data: flags.Data = None,
    only: Annotated[
        list[Measure] | None,
        typer.Option(help="What to measure; may be repeated. Default: steps and models."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer rounds: rougher figures.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    source: Annotated[
        str, typer.Option(help="The name or folder of the model for --only pretrained.")
    ] = "distilbert/distilgpt2",
) -> None:
    """Run a benchmark. Without a command, time training beside a plain loop, on one thread."""
    if context.invoked_subcommand:
        return
    # These are slow to import, and --help needs neither.
    from corpora.options import CorpusOptions
    from study.bench.measures import measure

    wanted = set[str](only or (Measure.steps, Measure.models))
    found = measure(CorpusOptions(corpus=corpus, data=data), wanted, quick, source)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        show(found)
