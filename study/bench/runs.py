"""These functions measure whole runs: their memory, time per epoch and final perplexity."""

import math
import statistics
import sys
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import stats

from corpora.dataset import SPECIAL_WORDS, Dataset, Documents
from models.batching.batches import scored_tokens
from models.recipe import Scale
from models.registry import find_model
from models.scoring import score
from models.tasks.classification import classify
from models.training import Training
from study.bench.plain import PlainTraining
from study.bench.steps import Work, clock, interleaved_rates

SPEC = find_model("drlm")


def _sample(documents: Documents, tokens: int) -> Documents:
    """Draw random documents, with repeats, of about `tokens` in all."""
    count = max(1, tokens * len(documents) // scored_tokens(documents))
    return documents.take(np.random.default_rng(0).integers(len(documents), size=count))


def _peak_megabytes(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e6
    import resource  # Windows has none

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def peak_memory(scale: Scale, data: Dataset, tokens: int, device: torch.device) -> dict[str, float]:
    """Give the process's peak so far, in MB, after each of a series of ever larger jobs."""
    peaks = {"corpus": _peak_megabytes(device)}
    recipe = {**SPEC.recipe(scale, data), "epochs": 2, "steps": 2 * tokens // scale.tokens_per_step}
    short = replace(data, valid=_sample(data.valid, tokens))
    training = Training(SPEC, recipe, short, 0, device)
    for name, times in (("scoring", 1), ("scoring_ten_times", 10)):
        score(training.model, _sample(data.valid, times * tokens))
        peaks[name] = _peak_megabytes(device)
    for _ in training.run():
        training.state_dict()
    return {**peaks, "training": _peak_megabytes(device)}


def classifier_memory(documents: int, labels: int, width: int) -> dict[str, float]:
    """Fit a classifier to noisy features of made-up documents, each with up to three labels."""
    random, cpu = np.random.default_rng(0), torch.device("cpu")
    centres = random.normal(size=(labels, width)).astype(np.float32)

    def draw(count: int) -> tuple[Documents, np.ndarray]:
        drawn = random.integers(labels, size=(count, 3))
        noise = random.normal(size=(count, width)).astype(np.float32)
        sets = [sorted(set(row)) for row in drawn.tolist()]
        return Documents.from_lists([[0]] * count, [0] * count, sets), centres[drawn].sum(1) + noise

    (train, features), (valid, held_out) = draw(documents), draw(documents // 10)
    names = tuple(map(str, range(labels)))
    data = Dataset("modeling", SPECIAL_WORDS, 1, 1, names, True, train, valid, valid.take([]))
    start = clock(cpu)
    classify(features, held_out, data, seed=0)
    cost = {"seconds": clock(cpu) - start, "megabytes": _peak_megabytes(cpu)}
    return {"documents": documents, "labels": labels, **cost}


def epoch_scaling(
    scale: Scale, data: Dataset, tokens: int, device: torch.device
) -> dict[str, float]:
    """Time one epoch, with set-up and validation, and then one of ten times the documents."""

    def run_of(size: int) -> Work:
        part = replace(data, train=_sample(data.train, size), valid=_sample(data.valid, size // 6))
        recipe = {**SPEC.recipe(scale, data), "epochs": 1, "steps": 0}

        def run() -> float:
            list(Training(SPEC, recipe, part, 0, device).run())
            return 1

        return run

    rates = interleaved_rates({"one": run_of(tokens), "ten": run_of(10 * tokens)}, 0, device)
    one, ten = 1 / rates["one"], 1 / rates["ten"]
    return {"tokens": tokens, "seconds": one, "seconds_ten_times": ten, "ratio": ten / one}


def final_perplexities(
    scale: Scale, data: Dataset, seeds: int, device: torch.device
) -> dict[str, Any]:
    """Give the best validation perplexity by seed, and ours over plain with a 95% interval."""
    recipe = SPEC.recipe(scale, data)
    ours, plain = [], []
    for seed in range(seeds):
        training = Training(SPEC, recipe, data, seed, device)
        list(training.run())
        ours.append(training.valid_loss)
        plain.append(PlainTraining(SPEC, recipe, data, seed, device).run())
    low, high = stats.ttest_ind(ours, plain, equal_var=False).confidence_interval()
    return {
        "ours": np.exp(ours).tolist(),
        "plain": np.exp(plain).tolist(),
        "ratio": math.exp(statistics.mean(ours) - statistics.mean(plain)),
        "interval": [math.exp(low), math.exp(high)],
    }
