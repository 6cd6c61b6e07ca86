from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from corpora.dataset import Dataset, Documents
from models.batching.batches import ordered_batches
from models.tasks.context_probe import CHANGES, perturbed, probe_context
from tests.models.building import CPU, scrambled
from tests.planted import planted_dataset


def test_each_change_spares_the_nearest_tokens_and_does_what_it_says():
    contexts, random = np.tile(np.arange(23), (2, 1)), np.random.default_rng(0)
    found = {change: perturbed(contexts, change, 3, random) for change in CHANGES}
    assert all((rows[:, -3:] == [20, 21, 22]).all() for rows in found.values())
    far = {change: rows[:, :-3].tolist() for change, rows in found.items()}
    assert far["truncate"] == [[], []]
    assert far["reverse"][0] == list(range(19, -1, -1))
    assert sorted(far["shuffle"][0]) == list(range(20))
    assert far["drop"][0] == sorted(set(far["drop"][0]))
    assert len(far["drop"][0]) == 10
    assert all(far[change][0] != far[change][1] for change in ("shuffle", "drop"))


def test_a_model_that_copies_from_seven_back_needs_just_that_context():
    def next_words(words, timesteps):
        logits = torch.zeros(len(words), 9)
        if words.shape[1] >= 7:
            logits.scatter_(1, words[:, -7, None], 5.0)
        return logits.log_softmax(1), None

    text = Documents.from_lists([list(range(2, 9)) * 100], [0])
    data = Dataset("static", tuple("012345678"), 1, 1, (), False, text, text, text)
    recipe = {"epochs": 2_000, "steps": 0, "tokens_per_step": 100}
    model = SimpleNamespace(next_words=next_words, reads_running_text=True, recipe=recipe)
    table = pd.DataFrame(probe_context(model, data, 0))
    rises = (table["loss"] - table["intact"]).groupby([table["change"], table["distance"]]).mean()
    assert set(table["context"]) == {300}
    for (_, distance), rise in rises.items():
        assert rise > 1 if distance < 7 else rise == 0


def test_on_dated_text_the_context_is_the_targets_own_document():
    data = planted_dataset((30,) * 4)
    model = scrambled("drlm", data)
    table = pd.DataFrame(probe_context(model, data, 0))
    before = (
        table["target"]
        - data.valid.offsets[data.valid.offsets.searchsorted(table["target"], "right") - 1]
    )
    assert (before >= table["context"]).all()
    whole = table[before == table["context"]]
    losses = model.token_losses(next(ordered_batches(data.valid, CPU))).numpy()
    scored = whole["target"] - data.valid.offsets.searchsorted(whole["target"], "right")
    assert len(whole)
    assert whole["intact"].to_numpy() == pytest.approx(losses[scored], rel=1e-4)
