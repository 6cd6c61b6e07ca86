"""This module records the yardstick's real runs.

Each run is one line of a CSV file. The command can be stopped and given again, and it takes the
corpora and models in turn, so that the files are balanced whenever it stops.
"""

import csv
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from corpora.dataset import Dataset, Documents
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from models.hardware import keep_freed_memory
from models.recipe import PUBLISHED_DROPOUTS, Scale
from models.registry import find_model
from models.scoring import score
from models.toolbox.parts import OPTIMISERS
from models.training import Diverged, Training
from study.bench.yardstick.design import CHECKS, FOLDS, MODELS, design

SCALE = Scale(units=32, layers=1, tokens_per_step=512, epochs=CHECKS)
# Training text is what costs time. Held-out text is kept longer, since it sets the noise.
TOKENS = {"train": 36_000, "valid": 6_000, "test": 16_000}


def small_dataset(path: str) -> Dataset:
    """Read a corpus in the prediction setting, and thin each split to its share of tokens."""
    options = CorpusOptions(path, max_tokens=150_000, max_vocabulary=500)
    data = load_corpus(options).dataset("prediction")

    def thinned(documents: Documents, tokens: int) -> Documents:
        order = np.random.default_rng(0).permutation(len(documents))
        return documents.take(np.sort(order[np.cumsum(documents.lengths[order]) <= tokens]))

    splits: dict[str, Any] = {
        name: thinned(getattr(data, name), tokens) for name, tokens in TOKENS.items()
    }
    return replace(data, **splits)


def record_run(model: str, optimiser: str, number: int, data: Dataset) -> dict[str, Any]:
    """Train one run and return its line. The losses that a diverged run never reached are NaN."""
    part, seed, values = design(number)
    spec = find_model(model, {"optimiser": optimiser})
    recipe = spec.recipe(SCALE, data)
    recipe |= {key: value for key, value in values.items() if key in recipe}
    recipe |= OPTIMISERS[optimiser].adjusted(recipe)  # the design gives Adam's values
    recipe |= {key: rate * values["dropout"] for key, rate in PUBLISHED_DROPOUTS.items()}
    start = time.process_time()
    training = Training(spec, recipe, data.without_test(), seed, torch.device("cpu"))
    try:
        for _ in training.run():
            pass
        scores, folds = score(training.model, data.test), np.arange(len(data.test)) % FOLDS
        test = np.bincount(folds, scores["loss"]) / np.bincount(folds, scores["tokens"])
    except Diverged:
        test = np.full(FOLDS, math.nan)
    curve = [check["valid_loss"] for check in training.curve] + [math.nan] * CHECKS
    return {
        "model": model,
        "number": number,
        "part": part,
        "seed": seed,
        **values,
        "cpu_seconds": round(time.process_time() - start, 1),
        **{f"valid{check}": round(loss, 4) for check, loss in enumerate(curve[:CHECKS])},
        **{f"test{fold}": round(loss, 4) for fold, loss in enumerate(test.tolist())},
    }


def _recorded(path: Path) -> set[tuple[str, int]]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {(row["model"], int(row["number"])) for row in csv.DictReader(lines)}


def _append(path: Path, row: dict[str, Any]) -> None:
    with path.open("a", newline="") as file:
        writer = csv.DictWriter(file, list(row), lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)


def record_runs(corpora: list[str], optimiser: str, runs: int, out: Path) -> None:
    """Record the runs of each `NAME=FILE` that OUT/NAME.csv does not hold yet, without Ray."""
    torch.set_num_threads(1)
    keep_freed_memory()
    out.mkdir(parents=True, exist_ok=True)
    named = (corpus.partition("=") for corpus in corpora)
    datasets = {out / f"{name}.csv": small_dataset(file) for name, _, file in named}
    done = {path: _recorded(path) for path in datasets}
    for number in range(runs):
        for path, data in datasets.items():
            for model in MODELS:
                if (model, number) not in done[path]:
                    _append(path, record_run(model, optimiser, number, data))
