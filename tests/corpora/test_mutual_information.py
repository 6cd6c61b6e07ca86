import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from corpora.dataset import Documents
from corpora.measures.mutual_information import entropy, information_by_distance, mutual_information


def measured(texts, running):
    documents = Documents.from_lists(texts, [0] * len(texts))
    return {k: np.array(v) for k, v in information_by_distance(documents, running, 0).items()}


def test_entropy_is_grassbergers_estimate():
    digamma_1, digamma_3 = -np.euler_gamma, 1.5 - np.euler_gamma
    assert entropy(np.array([7, 7, 2, 7])) == pytest.approx(
        np.log(4) - (digamma_1 + 3 * digamma_3) / 4
    )


def test_with_ample_counts_it_is_the_plain_mutual_information():
    random = np.random.default_rng(0)
    first = random.integers(5, size=50_000)
    second = first + random.integers(3, size=50_000)
    assert mutual_information(first, second) == pytest.approx(
        mutual_info_score(first, second), abs=1e-3
    )


def test_independent_words_have_a_large_estimate_and_no_excess():
    found = measured([np.random.default_rng(0).integers(2, 1_000, 20_000).tolist()], True)
    assert found["distance"][[0, -1]].tolist() == [1, 1_000]
    assert found["information"].min() > 1
    assert np.abs(found["information"] - found["shuffled"]).max() < 0.01


def test_a_markov_chain_decays_as_its_closed_form():
    flips = np.random.default_rng(0).random(100_000) < 0.1
    found = measured([(2 + np.cumsum(flips) % 2).tolist()], True)
    same = (1 + 0.8 ** found["distance"]) / 2
    expected = np.log(2) + same * np.log(same) + (1 - same) * np.log(1 - same)
    np.testing.assert_allclose(found["information"] - found["shuffled"], expected, atol=0.005)


def test_pairs_of_dated_text_stay_within_a_document():
    found = measured([[2 + number % 2] * 5 for number in range(1_000)], False)
    assert found["pairs"].tolist() == [4_000, 3_000, 2_000, 1_000]
    np.testing.assert_allclose(found["information"], np.log(2), atol=2e-3)
