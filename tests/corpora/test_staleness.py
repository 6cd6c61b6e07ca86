"""The staleness setting's periods, cut-offs and intervals."""

import numpy as np
import pytest

from corpora.dataset import UNKNOWN, Dataset
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.splits.schedule import is_update_due, latest_updates
from corpora.splits.staleness import (
    all_text,
    cutoff_data,
    schedule_of,
)
from tests.planted import planted_records
from tests.studies import write_corpus


def corpus_of(tmp_path, counts, **options):
    path = write_corpus(tmp_path / "planted.csv", planted_records(counts))
    return load_corpus(CorpusOptions(str(path), period="year", max_vocabulary=300, **options))


def periods(documents):
    return sorted(set(documents.timesteps.tolist()))


@pytest.mark.parametrize(
    ("counts", "options", "valid", "intervals"),
    [
        ((20,) * 5, {}, [2, 3], [1]),
        ((20,) * 16, {}, [8, 9, 10, 11, 12], [1, 2, 4]),
        ((20,) * 16, {"rewind": 3}, [5, 6, 7, 8, 9], [1, 2, 4]),
        ((20,) * 26, {"train_until": "2014"}, list(range(8, 16)), [2, 4]),
        ((20, 20, 20, 20, 20, 0, 20, 20, 0, 20), {}, [4, 6, 7], [1, 2]),
    ],
)
def test_it_tests_where_prediction_does_and_validates_just_before(
    tmp_path, counts, options, valid, intervals
):
    corpus = corpus_of(tmp_path, counts, **options)
    data = corpus.dataset("staleness")
    assert list(data.test.ids) == list(corpus.dataset("prediction").test.ids)
    assert (periods(data.valid), data.train_timesteps) == (valid, valid[0])
    assert max(periods(data.train)) < valid[0]
    assert UNKNOWN not in all_text(data).tokens
    assert schedule_of(data).intervals == intervals


@pytest.mark.parametrize(("periods", "options"), [(4, {}), (12, {"train_until": "2001"})])
def test_too_few_periods_are_refused(tmp_path, periods, options):
    with pytest.raises(InputError, match="Too few timesteps: the staleness setting"):
        corpus_of(tmp_path, (20,) * periods, **options).dataset("staleness")


@pytest.mark.parametrize("shuffled", [False, True])
def test_cutoffs_train_on_equal_text_and_never_on_what_they_score(tmp_path, shuffled):
    data = corpus_of(tmp_path, range(20, 180, 10)).dataset("staleness")
    schedule, text = schedule_of(data), all_text(data)
    true_dates = dict(zip(text.ids, text.timesteps, strict=True))
    tokens, held_out = schedule.cutoff_tokens, set()
    assert schedule.cutoffs == list(range(10, 16))
    for cutoff in schedule.cutoffs:
        part = cutoff_data(data, cutoff, tokens, 0, shuffled)
        used = part.train.followed_by(part.valid)
        assert 0 <= len(used.tokens) - tokens < text.lengths.max()
        assert used.timesteps.max() == cutoff
        assert not set(used.clusters) & set(part.test.clusters)
        assert periods(part.test) == list(range(16))
        assert ([true_dates[n] for n in used.ids] == list(used.timesteps)) != shuffled
        held_out.add(tuple(part.test.ids))
    assert len(held_out) == 1


@pytest.mark.parametrize("every", [1, 2, 3, 4])
def test_a_period_is_scored_with_the_last_update_before_it(every):
    last, expected = 4, []
    for timestep in range(5, 20):
        expected.append(last)
        last = timestep if is_update_due(timestep, 5, every) else last
    assert list(latest_updates(np.arange(5, 20), 5, every)) == expected
    assert expected[: every + 1] == [4] * every + [4 + every]


def test_the_search_never_validates_on_what_the_cutoffs_score(tmp_path):
    stored = Dataset.from_plain(*corpus_of(tmp_path, (40,) * 12).dataset("staleness").to_plain())
    schedule = schedule_of(stored)
    part = cutoff_data(stored, schedule.cutoffs[-1], schedule.cutoff_tokens, 0, False)
    validated = set(stored.without_test().valid.ids)
    assert validated == set(stored.valid.ids) - set(part.test.ids) != set(stored.valid.ids)
    assert len(part.without_test().valid) == len(part.valid)


def test_no_retraining_lacks_new_text_and_each_scores_all_that_it_stands_for(tmp_path):
    counts = (30,) * 8 + (30, 0, 0, 30, 30, 0, 0, 0, 0, 30, 0, 30)
    data = corpus_of(tmp_path, counts, train_until="2011").dataset("staleness")
    schedule, first = schedule_of(data), data.train_timesteps
    assert schedule.updates == [t for t in range(first, len(counts) - 1) if counts[t]]
    for every in schedule.intervals:
        scored = np.arange(first + every, len(counts))
        for timestep, last in zip(scored, latest_updates(scored, first, every), strict=True):
            retraining = schedule.last_retraining(last)
            assert sum(counts[: retraining + 1]) == sum(counts[: last + 1])
            assert timestep <= schedule.last_scored(retraining, len(counts))
