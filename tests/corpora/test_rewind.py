"""Rolling origins: an earlier cut, with the real test text left out."""

import numpy as np
import pytest

from corpora.errors import InputError
from corpora.fingerprint import dataset_fingerprint
from study.define.configuration import resolve
from study.define.draft import study_name
from tests.corpora.helpers import load_rows, records

COUNTS = (20,) * 12  # the usual cut validates on timestep 9


def steps(data):
    return [np.unique(part.timesteps).tolist() for part in (data.train, data.valid, data.test)]


@pytest.mark.parametrize(
    ("counts", "options", "expected"),
    [
        (COUNTS, {"rewind": 1}, [list(range(8)), [8], [9]]),
        (COUNTS, {"rewind": 8}, [[0], [1], list(range(2, 10))]),
        (COUNTS, {"rewind": 2, "train_until": "2004"}, [[0, 1, 2], [3], [4, 5]]),
        ((20, 20, 20, 0, 20, 20, 20), {"rewind": 2, "train_until": "2004"}, [[0, 1], [2], [4, 5]]),
    ],
)
def test_the_cut_moves_back_over_timesteps_with_text(tmp_path, counts, options, expected):
    corpus = load_rows(tmp_path, records(counts), **options)
    data = corpus.dataset("prediction")
    assert steps(data) == expected
    assert (data.train_timesteps, data.timesteps) == (expected[1][0], expected[2][-1] + 1)
    assert len(corpus.describe()["timeline"]) == data.timesteps


@pytest.mark.parametrize("more", [{}, {"max_tokens": 600}, {"subwords": 300}])
def test_the_real_test_text_changes_nothing(tmp_path, more):
    rows = records(COUNTS)
    other = [
        row | {"text": f"wholly new {row['id']}"} if int(row["date"]) > 2009 else row
        for row in rows
    ]
    first, second = (load_rows(tmp_path, one, rewind=3, **more) for one in (rows, other))
    assert dataset_fingerprint(first.dataset("prediction")) == dataset_fingerprint(
        second.dataset("prediction")
    )


def test_copies_among_the_test_text_do_not_move_the_cut(tmp_path):
    rows = [row | {"text": "same"} if int(row["date"]) > 2009 else row for row in records(COUNTS)]
    assert steps(load_rows(tmp_path, rows).dataset("prediction"))[1:] == [[9], [10]]


def test_what_cannot_be_rewound_is_refused(tmp_path):
    with pytest.raises(InputError, match="leaves nothing to train on"):
        load_rows(tmp_path, records(COUNTS), rewind=9)
    with pytest.raises(InputError, match="no cut for --rewind"):
        load_rows(tmp_path, records(COUNTS), rewind=1).dataset("modeling")
    with pytest.raises(InputError, match="Too few timesteps"):
        load_rows(tmp_path, records((20, 20)), rewind=1).dataset("prediction")


def test_each_origin_is_a_prediction_study_with_its_own_name():
    config = resolve({"corpus": {"corpus": "sotu", "rewind": 4}}, "quick")
    assert (config.settings, study_name(config, "sotu")) == (["prediction"], "sotu-quick-rewind4")
