import math

import pytest

from study.bench import search
from study.bench.search import compare


def test_the_comparison_counts_time_to_match_and_what_pruning_lost():
    def trial(state, perplexity, final, seconds):
        losses = {"valid_loss": math.log(perplexity), "final_loss": math.log(final)}
        return {"state": state, **losses, "seconds": seconds, "unpruned_seconds": 4}

    trials = [
        trial("complete", 101, 101, 4),
        trial("pruned", 100, 90, 2),
        trial("complete", 100.4, 100.4, 4),
        trial("complete", 99, 99, 4),
    ]
    assert compare(trials, math.log(100), 140) == pytest.approx([-1, 10, 14, 10, 87.5])
    assert compare(trials[:2], math.log(100), 140)[2] == 0


def test_each_row_has_the_trials_that_its_label_says(monkeypatch, planted_file):
    counts = []
    monkeypatch.setattr(search, "plain_search", lambda *_: (1.0, 1.0))
    monkeypatch.setattr(search, "our_search", lambda *given: [None] * given[-1])
    monkeypatch.setattr(search, "compare", lambda trials, *_: counts.append(len(trials)) or [0.0])
    rows = search.median_rows({"corpus": str(planted_file)}, "lstm", "paper", 1)
    assert [row[0] for row in rows] == counts == [40, 20]
