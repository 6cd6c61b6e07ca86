"""This module takes the measurements that were asked for, at each size of network."""

from dataclasses import replace
from functools import cache
from typing import Any

import torch

from corpora.dataset import Dataset
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from models.batching.batches import scored_tokens
from models.hardware import keep_freed_memory
from models.pretrained.source import find_snapshot
from models.recipe import Scale
from study.bench.runs import classifier_memory, epoch_scaling, final_perplexities, peak_memory
from study.bench.steps import against_padding, model_ratios, step_speed
from study.define.budgets import BUDGETS
from study.hardware import device_name

SIZES = ("paper", "standard", "quick")
# The authors' batch, and the size of their smallest vocabulary.
DOCUMENTS_PER_STEP, WORDS = 64, 5_000
# Seconds for each comparison of steps; tokens in the smaller memory and scaling samples.
QUICK_EFFORT, FULL_EFFORT = (2, 10_000), (20, 30_000)
FEW_LABELS, MANY_LABELS = (600, 100), (30_000, 5_000)  # a classifier's documents and labels


def measure(options: CorpusOptions, wanted: set[str], quick: bool, source: str) -> dict[str, Any]:
    if "pretrained" in wanted:
        find_snapshot(source, "main")  # refuses a wrong name before anything is timed
    torch.set_num_threads(1)
    keep_freed_memory()  # as a study's workers do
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

    found: dict[str, Any] = {"hardware": device_name(device), "corpus": options.corpus}
    if "memory" in wanted:  # first, because a peak never falls
        found["memory"] = peak_memory(*size("paper"), tokens, device)
    if "classifier" in wanted:
        width = BUDGETS["quick"]["network"]["units"]
        found["classifier"] = classifier_memory(*FEW_LABELS if quick else MANY_LABELS, width)
    if "steps" in wanted:
        found["steps"] = {name: speed(name) for name in SIZES}
        found |= {key: found["steps"]["paper"][key] for key in ("speedup", "share_of_limit")}
        if not quick:
            for name in SIZES:
                found["steps"][f"{name}, own batch"] = step_speed(*size(name), seconds, device)
    if "models" in wanted:
        found["models"] = {name: model_ratios(*size(name), seconds, device) for name in SIZES}
    padded = {}
    for name in SIZES[:2] if "transformer" in wanted else ():
        rates = against_padding("transformer", {}, *size(name), seconds, device)
        padded[f"transformer, {name}"] = rates
    if "pretrained" in wanted:  # its steps take seconds, so it needs longer for as many
        scale, data = size("standard")[0], load(replace(options, subwords=WORDS))
        longer = 3 * seconds if device.type == "cpu" else seconds
        padded[source] = against_padding(
            "pretrained", {"source": source}, scale, data, longer, device
        )
    if padded:
        found["padded"] = padded
    if "scaling" in wanted:
        found["scaling"] = epoch_scaling(*size("quick"), tokens, device)
    if "perplexity" in wanted:
        found["perplexity"] = final_perplexities(*size("quick"), 2 if quick else 5, device)
    return found
