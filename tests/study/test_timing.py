"""A large corpus's training is timed on a stand-in."""

import pytest
import torch

from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from models.recipe import Scale
from models.registry import find_model
from models.training import Training
from study.define import timing

CPU = torch.device("cpu")


@pytest.mark.parametrize("limit", ["MOST_TOKENS", "MOST_WORDS", "MOST_BYTES"])
def test_a_stand_in_gives_the_time_of_the_whole_run(planted_file, monkeypatch, limit):
    data, spec = (
        load_corpus(CorpusOptions(str(planted_file))).dataset("modeling"),
        find_model("dwe"),
    )
    recipe, words = spec.recipe(Scale(4, 1, 100, 3), data), len(data.vocabulary)
    timed, measure = [], timing.measure_pace

    def pretend(spec, recipe, part, device, _, when_warm):
        measure(spec, recipe, part, device, 0, when_warm)  # it must be able to train
        timed.append((len(part.vocabulary), len(part.train.tokens), len(part.valid.tokens)))
        return timing.Pace(50 + 3 * len(part.vocabulary), 2 + len(part.vocabulary))

    small = {limit: 10, "FEWEST_WORDS": 15, "USUAL_WORDS": 20, "measure_pace": pretend}
    for name, value in (small | {"TRAINED_TOKENS": 500, "SCORED_TOKENS": 50}).items():
        monkeypatch.setattr(timing, name, value)
    whole = Training(spec, recipe, data, 0, CPU)
    expected = whole.steps * (50 + 3 * words) + whole.checks * len(data.valid.tokens) * (2 + words)
    assert timing.training_seconds(spec, recipe, data, CPU, 1) == pytest.approx(expected)
    sizes = {"MOST_TOKENS": [words], "MOST_WORDS": [4, 20], "MOST_BYTES": [3, 15]}
    assert [size for size, _, _ in timed] == sizes[limit]
    assert all(train < 600 and valid < 100 for _, train, valid in timed)
