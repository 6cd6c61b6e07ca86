"""The staleness setting's periods, cut-offs and intervals."""

from itertools import product

import numpy as np
import pytest

from corpora.dataset import UNKNOWN, Dataset
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.splits.schedule import NOT_RETRAINED, is_update_due, latest_updates, retrained_until
from corpora.splits.staleness import (
    all_text,
    cutoff_data,
    schedule_of,
    start_data,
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


def test_cutoffs_train_on_equal_text_and_nothing_learns_from_what_they_score(tmp_path):
    data = corpus_of(tmp_path, range(20, 180, 10)).dataset("staleness")
    schedule, text, held_out = schedule_of(data), all_text(data), set()
    searched = Dataset.from_plain(*data.to_plain()).without_test().valid
    assert schedule.cutoffs == list(range(7, 15))
    assert len(searched) > 0.6 * len(data.valid)
    for cutoff in schedule.cutoffs:
        part = cutoff_data(data, cutoff, schedule.cutoff_tokens, 0)
        used = part.train.followed_by(part.valid)
        assert 0 <= len(used.tokens) - schedule.cutoff_tokens < text.lengths.max()
        assert used.timesteps.max() == cutoff
        assert not {*used.clusters, *searched.clusters} & set(part.test.clusters)
        assert periods(part.test) == list(range(16))
        held_out.add(tuple(part.test.ids))
    assert len(held_out) == 1


def test_the_start_learns_all_the_text_before_the_test(tmp_path):
    data = corpus_of(tmp_path, (20,) * 16).dataset("staleness")
    start = start_data(data, 0)
    assert sorted([*start.train.ids, *start.valid.ids]) == [*data.train.ids, *data.valid.ids]
    assert start.train_timesteps == min(periods(start.test)) == min(periods(data.test))


def test_nothing_is_trained_again_without_new_text(tmp_path):
    counts = (20,) * 6 + (0, 0, 0, 20, 0, 0, 20, 0, 0, 20, 20)
    data = corpus_of(tmp_path, counts, train_until="2009").dataset("staleness")
    schedule, first = schedule_of(data), data.train_timesteps
    assert all(counts[cutoff] for cutoff in schedule.cutoffs)
    needed = set()
    for split, every in product((data.valid, data.test), schedule.intervals):
        lasts = sorted(set(retrained_until(split.timesteps, first, every)) - {NOT_RETRAINED})
        learnt = [(split.timesteps <= last).sum() for last in lasts]
        assert (np.diff([0, *learnt]) > 0).all()
        needed |= set(lasts)
    assert schedule.updates == sorted(needed)
    assert 0 < len(needed) < len(counts) - 1 - first


@pytest.mark.parametrize("every", [1, 2, 3, 4])
def test_a_period_is_scored_with_the_last_update_before_it(every):
    last, expected = 4, []
    for timestep in range(5, 20):
        expected.append(last)
        last = timestep if is_update_due(timestep, 5, every) else last
    assert list(latest_updates(np.arange(5, 20), 5, every)) == expected
    assert expected[: every + 1] == [4] * every + [4 + every]
