"""`python -m yardstick` prints the yardstick's rows, which docs/search.md explains."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

import typer

from yardstick import load, searches, verdicts
from yardstick.design import MODELS
from yardstick.replay import Row
from yardstick.surface import held_out_fit, recorded_runs, surface


def surface_rows(corpus: str, studies: int) -> Iterator[Row]:
    """Yield how well each surface predicts recorded runs that its fit has not seen."""
    for model in MODELS:
        runs, noise = recorded_runs(corpus, model), surface(corpus, model).seed_noise
        correlation, error = held_out_fit(runs)
        result = f"rank correlation {correlation:.2f}; error {error:.3f} nats near the best"
        yield f"the surface of {model}", f"{result}; seeds differ by {noise:.3f}", len(runs)


PARTS = {
    "surfaces": surface_rows,
    "searches": searches.rows,
    "samplers": searches.sampler_rows,
    "load": load.rows,
    "verdicts": verdicts.rows,
}
Part = StrEnum("Part", list(PARTS))  # type: ignore[misc]
Corpus = StrEnum("Corpus", ["reddit", "papers"])


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="By default, all.")] = None,
    corpus: Annotated[Corpus, typer.Option(help="Methods were chosen on papers.")] = Corpus.reddit,
    studies: Annotated[int, typer.Option(min=1, help="For verdicts; others take a share.")] = 2000,
) -> None:
    """Replay studies through the product's own sampler, pruner and statistics."""
    print("| row | result | replays |\n| --- | --- | --- |")
    for part in parts or PARTS:
        for row in PARTS[part](corpus, studies):
            print("| {} | {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    typer.run(main)
