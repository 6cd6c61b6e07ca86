import json
import math
from collections import Counter
from dataclasses import fields

import numpy as np
import pytest

from corpora.copies import COPIES
from corpora.dataset import END, SPLITS, Documents
from corpora.errors import InputError
from corpora.splits.assignment import SETTINGS
from tests.corpora.helpers import load_rows, prose, records, strings, texts


def clustered(rows, size):
    return [row | {"speech": f"{row['date']}-{n // size}"} for n, row in enumerate(rows)]


def parts(data):
    return [getattr(data, split) for split in SPLITS]


def same(a, b):
    return all(np.array_equal(getattr(a, f.name), getattr(b, f.name)) for f in fields(Documents))


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_tokens": 3_000, "max_vocabulary": 8},
        {"max_tokens": 2_000, "shuffle_dates": True, "equal_timesteps": True},
    ],
    ids=str,
)
def test_rewriting_test_text_changes_nothing_else(tmp_path, setting, options):
    rows = clustered(records([40, 60, 80, 50, 90, 70, 60, 80], longest=30), 5)
    options = options | {"max_length": 8, "min_count": 1, "cluster_column": "speech"}
    # Without subsampling, a corpus shows every test row, by the word that starts it.
    whole = load_rows(tmp_path, rows, **options | {"max_tokens": None, "max_length": 100})
    own_words = np.array([words[0] for words in strings(whole.words)])
    tested = set(own_words[whole.dataset(setting).test.ids])
    rewritten = [
        row | {"text": f"kappa novel{n} " * (1 + n % 40), "label": "amber"}
        if row["id"] in tested
        else row
        for n, row in enumerate(rows)
    ]
    before = load_rows(tmp_path, rows, **options).dataset(setting)
    after = load_rows(tmp_path, rewritten, **options).dataset(setting)
    assert len(before.test) != len(after.test)
    assert before.vocabulary == after.vocabulary
    assert before.train_timesteps == after.train_timesteps
    assert same(before.train, after.train)
    assert same(before.valid, after.valid)


def test_the_vocabulary_counts_training_text_only(tmp_path):
    rows = records()
    data = load_rows(tmp_path, rows, min_count=1, max_vocabulary=15).dataset("modeling")
    counts = Counter(word for i in data.train.ids for word in rows[i]["text"].split())
    assert list(data.vocabulary[2:]) == sorted(counts, key=lambda w: (-counts[w], w))[:13]


def test_modeling_splits_60_10_30_by_the_seed(tmp_path):
    rows = records([1_000] * 3)
    data, other = (load_rows(tmp_path, rows, seed=seed).dataset("modeling") for seed in (0, 1))
    assert [len(part) / 3_000 for part in parts(data)] == pytest.approx([0.6, 0.1, 0.3], abs=0.03)
    assert len(set(other.test.ids) & set(data.test.ids)) / 3_000 == pytest.approx(0.09, abs=0.02)


@pytest.mark.parametrize("column", ["none", "speech"])
def test_a_grown_corpus_keeps_its_split(tmp_path, column):
    rows = clustered(records([120] * 6), 3)
    early = [row for n, row in enumerate(rows) if row["date"] < "2004" and n % 12 < 7]

    def split_of(chosen):
        corpus = load_rows(tmp_path, chosen, cluster_column=column)
        return dict(zip(texts(corpus), corpus.splits["modeling"].codes.tolist(), strict=True))

    assert split_of(early).items() < split_of(rows[::-1]).items()


@pytest.mark.parametrize("seed", range(8))
def test_a_few_clusters_still_train_and_test_each_timestep(tmp_path, seed):
    data = load_rows(tmp_path, records([4] * 6), seed=seed).dataset("modeling")
    assert set(data.train.timesteps) == set(data.test.timesteps) == set(range(6))


@pytest.mark.parametrize(
    ("counts", "cut"),
    [
        ([9] * 8, 6),
        ([9] * 3, 1),
        ([9] * 4, 2),
        ([9, 9, 9, 9, 9, 9, 0, 9], 5),
        ([30, 30, 30, 30, 30, 30, 1, 30], 5),
        ([9, 0, 1, 0, 0, 0, 0, 9], 2),
    ],
)
def test_the_default_cut(tmp_path, counts, cut):
    data = load_rows(tmp_path, records(counts)).dataset("prediction")
    assert (data.timesteps, data.train_timesteps) == (len(counts), cut)
    assert [len(p) for p in parts(data)] == [sum(counts[:cut]), counts[cut], sum(counts[cut + 1 :])]


@pytest.mark.parametrize("seed", range(4))
def test_three_documents_fill_three_splits(tmp_path, seed):
    found = load_rows(tmp_path, records([1] * 3), seed=seed, min_count=1).describe(["modeling"])
    assert found["settings"]["modeling"]["documents"] == {"train": 1, "valid": 1, "test": 1}


@pytest.mark.parametrize(("until", "cut"), [("2001", 24), ("2001Q1", 15), ("2001-02-10", 14)])
def test_train_until_includes_all_of_its_date(tmp_path, until, cut):
    rows = [r | {"date": f"{r['date']}-{n % 12 + 1:02}"} for n, r in enumerate(records([12] * 4))]
    corpus = load_rows(tmp_path, rows, period="month", train_until=until)
    assert corpus.dataset("prediction").train_timesteps == cut


def test_validation_passes_over_an_empty_timestep(tmp_path):
    data = load_rows(tmp_path, records([9, 9, 0, 9, 9]), train_until="2001").dataset("prediction")
    assert (len(data.train), set(data.valid.timesteps)) == (18, {3})


@pytest.mark.parametrize("until", ["1999", "2006", "soon"])
def test_an_impossible_cut(tmp_path, until):
    with pytest.raises(InputError, match=r"--train-until.*(2000 to 2005|not a date)"):
        load_rows(tmp_path, records(), train_until=until)


def test_too_few_timesteps_or_clusters(tmp_path):
    corpus = load_rows(tmp_path, clustered(records([20, 0, 20]), 20), cluster_column="speech")
    with pytest.raises(InputError, match=r"Too few timesteps.*2000 and 2002"):
        corpus.dataset("prediction")
    with pytest.raises(InputError, match=r"no (validation|test) documents"):
        corpus.dataset("modeling")


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("shuffle", [False, True])
def test_clusters_stay_whole(tmp_path, setting, shuffle):
    rows = clustered(records([40] * 8, longest=20), 4)
    corpus = load_rows(tmp_path, rows, cluster_column="speech", max_length=5, shuffle_dates=shuffle)
    groups = [set(part.clusters) for part in parts(corpus.dataset(setting))]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 80


def test_long_documents_are_split_and_their_pieces_share_a_cluster(tmp_path):
    rows = records(longest=40)
    corpus = load_rows(tmp_path, rows, max_length=6)
    assert set(corpus.words.rows.lengths) <= {3, 4, 5, 6}
    assert len(set(corpus.ids)) == len(corpus.ids)
    pieces = np.array(texts(corpus))
    joined = [" ".join(pieces[corpus.clusters == n]) for n in range(len(rows))]
    assert joined == [row["text"] for row in rows]


def test_a_split_column_sets_the_setting_that_it_fits(tmp_path):
    names = ("train", "Dev", "test", "")
    rows = [row | {"part": names[n % 4]} for n, row in enumerate(records())]
    data = load_rows(tmp_path, rows, split_column="part").dataset("modeling")
    assert [p.ids.tolist() for p in parts(data)] == [list(range(k, 160, 4)) for k in range(3)]

    rows = [row | {"part": names[(n >= 40) + (n >= 60)]} for n, row in enumerate(rows)]
    assert load_rows(tmp_path, rows, split_column="part").dataset("prediction").train_timesteps == 2
    rows[5]["part"] = "holdout"
    with pytest.raises(InputError, match="row 6: the split 'holdout'"):
        load_rows(tmp_path, rows, split_column="part")


def test_subsampling_spares_thin_timesteps_and_keeps_every_cluster(tmp_path):
    rows = clustered(records([10, 400, 0, 800, 600, 400]), 10)
    corpus = load_rows(tmp_path, rows, max_tokens=3_000, cluster_column="speech")
    found = corpus.describe()
    assert sum(found["settings"]["modeling"]["tokens"].values()) == pytest.approx(3_000, rel=0.1)
    assert found["timesteps"][:3:2] == [10, 0]
    assert len(set(found["timesteps"][3:])) == 1
    assert len(set(corpus.clusters)) == 221
    assert found["documents_read"] == 2_210
    assert found["fingerprint"] == load_rows(tmp_path, rows).describe([])["fingerprint"]


def test_subsampling_long_documents_takes_pieces_of_many(tmp_path):
    rows = [
        row | {"text": text}
        for row, text in zip(records([10] * 4), prose(40, (2_000, 2_001)), strict=True)
    ]
    corpus = load_rows(tmp_path, rows, max_tokens=8_000, max_length=20)
    assert len(corpus.words.rows.values) + len(corpus.ids) == pytest.approx(8_000, rel=0.1)
    assert len(set(corpus.clusters)) == 40


def test_shuffled_dates_keep_the_sizes_and_break_the_link(tmp_path):
    counts = [50, 100, 0, 150, 200]
    corpus = load_rows(tmp_path, records(counts), shuffle_dates=True)
    assert corpus.describe()["timesteps"] == counts
    original_order = [int(words[0][1:]) for words in strings(corpus.words)]
    assert sorted(original_order) == list(range(500))
    assert abs(np.corrcoef(original_order, corpus.timesteps)[0, 1]) < 3 / math.sqrt(500)


def test_equal_timesteps_leave_out_the_very_thin(tmp_path):
    found = load_rows(tmp_path, records([2, 30, 80, 1, 50, 90]), equal_timesteps=True).describe()
    assert found["timesteps"] == [30, 30, 0, 30, 30]
    assert found["timeline"][0]["label"] == "2001"
    assert found["dropped"] == {"to make timesteps equal": 133}


def test_the_description_against_a_count_by_hand(tmp_path):
    pairs = [(0, "a b b"), (0, "a b"), (1, "B  a"), (1, "a b"), (3, "a x b"), (3, "b b b")]
    corpus = load_rows(tmp_path, [{"text": x, "step": t} for t, x in pairs], min_count=1)
    assert corpus.dataset("prediction").test.tokens.tolist() == [3, 0, 2, END, 2, 2, 2, END]
    found = json.loads(json.dumps(corpus.describe(["prediction"]), allow_nan=False))
    facts = found["settings"]["prediction"]
    assert facts["tokens"] == {"train": 7, "valid": 3, "test": 8}
    assert (facts["repeated"], found["dropped"]) == ({"valid": 0, "test": 0}, {COPIES: 1})
    assert facts["unknown_rate"] == [0, 0, None, pytest.approx(1 / 6)]
    # With one added, the training targets count <unk> 1, <eos> 3, b 4 and a 1.
    assert facts["unigram_perplexity"] == pytest.approx((9**6 / (1 * 4**3 * 3**2)) ** (1 / 6))


def test_only_a_settings_fingerprint_follows_the_order_of_rows(tmp_path):
    a, b = (load_rows(tmp_path, rows).describe() for rows in (records(), records()[::-1]))
    assert a["fingerprint"] == b["fingerprint"]
    assert a["settings"]["modeling"]["fingerprint"] != b["settings"]["modeling"]["fingerprint"]
