"""These functions estimate the memory of a study's runs, and refuse one that cannot fit."""

import math

from corpora.errors import InputError
from study import hardware
from study.define.draft import Draft
from study.define.models import spec_of
from study.search.space import extreme_recipes
from study.store.definition import Definition
from study.store.ids import SearchId

MAX_RUN_BYTES = 128 * 2**30
WORKER_BYTES = 500 * 2**20  # Python, Ray and torch
CUDA_CONTEXT_BYTES = 700 * 2**20  # each process's own, which torch's counters leave out
MAX_RUNS_PER_GPU = 8
USABLE_GPU_MEMORY = 0.8


def large_searches(definition: Definition) -> list[SearchId]:
    """List the searches of the models whose runs get a share of the hardware of their own."""
    return [search for search in definition.searches if spec_of(definition, search).is_large]


def run_bytes(draft: Draft, search: SearchId) -> int:
    """Estimate the memory of a search's largest run."""
    definition, data = draft.definition, draft.datasets[search.setting]
    recipes = extreme_recipes(definition.searches[search])
    return max(spec_of(definition, search, recipe).memory(recipe, data) for recipe in recipes)


def runs_on_a_card(bytes_each: float) -> int:
    """Say how many runs of this size may share one of this machine's GPUs."""
    if hardware.cards_are_exclusive():
        return 1
    fit = int(USABLE_GPU_MEMORY * hardware.card_memory() / (bytes_each + CUDA_CONTEXT_BYTES))
    return min(max(fit, 1), MAX_RUNS_PER_GPU)


def runs_in_memory(draft: Draft, local: bool, card: float = math.inf) -> int | None:
    """Say how many runs this machine holds, not counting large models beside small ones.

    A cluster's nodes may differ: None. A large model must also fit in `card` bytes.
    """
    limit = min(hardware.memory(), MAX_RUN_BYTES) if local else MAX_RUN_BYTES
    needs = {search: run_bytes(draft, search) for search in draft.definition.searches}
    large = large_searches(draft.definition)
    for search, needed in needs.items():
        most, advice = float(limit), "use fewer units, words or timesteps"
        if search in large:
            most, advice = min(limit, card), "choose a smaller one, LoRA or fewer tokens_per_step"
        if (entry := draft.definition.models[search.model]).is_network:
            advice += ", or leave it out of --models"
        else:
            advice = "take less text with max_tokens"
            advice += ", or choose a smaller encoder" if entry.pretrained else ""
        if needed > most:
            raise InputError(
                f"one run of {search.model} would need about {needed / 2**30:,.0f} GB of "
                f"memory, and the limit is {most / 2**30:.0f} GB: {advice}"
            )
    largest = max([needs[search] for search in needs if search not in large] or needs.values())
    return max(1, limit // (largest + WORKER_BYTES)) if local else None
