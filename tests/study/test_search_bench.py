import math

import pytest

from study.search_bench import compare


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
