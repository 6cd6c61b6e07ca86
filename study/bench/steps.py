"""These functions time training steps. Rivals take turns, so a busy machine slows them alike."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from corpora.dataset import Dataset, Documents
from models.batching.batches import scored_tokens, shuffled_batches
from models.hardware import fast_precision
from models.recipe import Recipe, Scale
from models.registry import PAPER_MODELS, find_model
from models.scoring import score
from models.spec import ModelSpec
from models.training import Training
from study.bench.padded import PaddedLoop
from study.bench.plain import PlainTraining

# Does one piece of work, and says how much that was.
Work = Callable[[], float]

TURN_SECONDS = 0.1
WARM_UP_TURNS, FEWEST_ROUNDS = 4, 3
GPU_FIRST_CALLS = 100
# The schedule must not run out while steps are timed.
ENDLESS = {"epochs": 0, "steps": 10**9}


def clock(device: torch.device) -> float:
    """Give this process's CPU time or, on a GPU, the time at which its queue is empty."""
    if device.type == "cpu":
        return time.process_time()
    torch.cuda.synchronize(device)
    return time.perf_counter()


def interleaved_rates(
    works: Mapping[str, Work], seconds: float, device: torch.device
) -> dict[str, float]:
    """Measure each work's amount per second, over rounds that last about `seconds` in all."""
    repeats = {}
    for name, work in works.items():
        # A GPU's first calls load libraries for a second or more, and would leave one call a turn.
        for _ in range(GPU_FIRST_CALLS if device.type == "cuda" else 0):
            work()
        start, calls = clock(device), 0
        while not calls or clock(device) - start < WARM_UP_TURNS * TURN_SECONDS:
            work()  # allocates, and compiles a kernel for each shape
            calls += 1
        repeats[name] = max(1, calls // WARM_UP_TURNS)
    amounts, spent, rounds = dict.fromkeys(works, 0.0), dict.fromkeys(works, 0.0), 0
    while rounds < FEWEST_ROUNDS or sum(spent.values()) < seconds:
        rounds += 1
        for name, work in works.items():
            start = clock(device)
            amounts[name] += sum(work() for _ in range(repeats[name]))
            spent[name] += clock(device) - start
    return {name: amounts[name] / spent[name] for name in works}


def our_step(spec: ModelSpec, recipe: Recipe, data: Dataset, device: torch.device) -> Work:
    training = Training(spec, {**recipe, **ENDLESS}, data, 0, device)
    batches = shuffled_batches(data.train, recipe["tokens_per_step"], 0, device)

    def step() -> float:
        training.learn(batch := next(batches))
        return len(batch)

    return step


def plain_step(spec: ModelSpec, recipe: Recipe, data: Dataset, device: torch.device) -> Work:
    training = PlainTraining(spec, {**recipe, **ENDLESS}, data, 0, device)
    batches = training.batches()

    def step() -> float:
        training.learn(documents := next(batches))
        return scored_tokens(documents)

    return step


def against_padding(
    name: str, chosen: Recipe, scale: Scale, data: Dataset, seconds: float, device: torch.device
) -> dict[str, dict[str, float]]:
    """Measure a model's real tokens per second in training and scoring, and a padded loop's."""
    spec, random = find_model(name, chosen), np.random.default_rng(0)
    recipe = spec.recipe(scale, data)
    plain, model = PaddedLoop(name, recipe, data, device), spec.build(recipe, data).to(device)
    steps = 2 if device.type == "cpu" else 40  # of text to score at a time
    count = steps * scale.tokens_per_step * len(data.train) // scored_tokens(data.train)

    def scoring(scorer: Callable[[Documents], Any]) -> Work:
        def work() -> float:
            scorer(documents := data.valid.take(random.integers(len(data.valid), size=count)))
            return scored_tokens(documents)

        return work

    tasks: dict[str, dict[str, Work]] = {
        "training": {"plain": plain.steps().__next__, "ours": our_step(spec, recipe, data, device)},
        "scoring": {"plain": scoring(plain.score), "ours": scoring(partial(score, model))},
    }
    rates = {task: interleaved_rates(works, seconds, device) for task, works in tasks.items()}
    return {task: {**r, "speedup": r["ours"] / r["plain"]} for task, r in rates.items()}


def multiply(size: int, precision: torch.dtype, device: torch.device) -> Work:
    left, right, product = torch.randn(3, size, size, device=device).to(precision)

    def once() -> float:
        torch.mm(left, right, out=product)
        return 2 * size**3

    return once


def operations_per_token(recipe: Recipe, words: int) -> int:
    """Count a multiply and an add for each weight, once forwards and twice backwards."""
    units = recipe["units"]
    lstm = 4 * units * (2 * units * recipe["layers"] + recipe["latent_units"])
    return int(6 * (lstm + words * units))


def step_speed(scale: Scale, data: Dataset, seconds: float, device: torch.device) -> dict[str, Any]:
    """Measure DRLM's real tokens per second in the plain loop, in ours, and at the limit."""
    spec = find_model("drlm")
    recipe = spec.recipe(scale, data)
    precision = fast_precision(device) if recipe["mixed_precision"] else torch.float32
    sizes = (512, 1024) if device.type == "cpu" else (4096, 8192)
    rates = interleaved_rates(
        {
            "plain": plain_step(spec, recipe, data, device),
            "ours": our_step(spec, recipe, data, device),
            **{str(size): multiply(size, precision, device) for size in sizes},
        },
        seconds,
        device,
    )
    multiply_rate = max(rates[str(size)] for size in sizes)
    limit = multiply_rate / operations_per_token(recipe, len(data.vocabulary))
    return {
        "tokens_per_step": scale.tokens_per_step,
        "words": len(data.vocabulary),
        "precision": str(precision).removeprefix("torch."),
        "gflops": multiply_rate / 1e9,
        "plain": rates["plain"],
        "ours": rates["ours"],
        "limit": limit,
        "speedup": rates["ours"] / rates["plain"],
        "share_of_limit": rates["ours"] / limit,
    }


def model_ratios(
    scale: Scale, data: Dataset, seconds: float, device: torch.device
) -> dict[str, float]:
    """Give each model's time per token over the LSTM's, and likewise the adaptive softmax's."""
    specs = {name: find_model(name) for name in (*PAPER_MODELS, "forecast")}
    specs["adaptive"] = find_model("lstm", {"head": "adaptive"})
    works = {name: our_step(s, s.recipe(scale, data), data, device) for name, s in specs.items()}
    rates = interleaved_rates(works, seconds, device)
    return {name: rates["lstm"] / rate for name, rate in rates.items() if name != "lstm"}
