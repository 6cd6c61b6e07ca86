"""The n-gram model against the formulas written out plainly, and against a published figure."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from corpora.dataset import END, Documents
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from models.estimators.ngram import Ngram
from models.scoring import mean_loss, score
from tests.planted import planted_dataset
from tests.studies import ROOT

PTB = ROOT.parent / "shared" / "data" / "ptb"
START = "<s>"


def lines(documents):
    return [[START, *row.tolist()] for row in np.split(documents.tokens, documents.offsets[1:-1])]


def plain_kneser_ney(documents, order, size):
    """Chen and Goodman's equations, in dictionaries."""
    raw = Counter(
        tuple(line[end - n : end])
        for line in lines(documents)
        for end in range(2, len(line) + 1)
        for n in range(1, min(order, end) + 1)
    )
    before = Counter(gram[1:] for gram in raw)
    counts = {g: c if len(g) == order or g[0] == START else before[g] for g, c in raw.items()}
    after, discounts = defaultdict(dict), {}
    for gram, count in counts.items():
        after[gram[:-1]][gram[-1]] = count
    for n in range(1, order + 1):
        times = Counter(count for gram, count in counts.items() if len(gram) == n)
        discounts[n] = [0, 0.5, 1, 1.5]
        if all(times[k] for k in (1, 2, 3, 4)):
            y = times[1] / (times[1] + 2 * times[2])
            found = [k - (k + 1) * y * times[k + 1] / times[k] for k in (1, 2, 3)]
            discounts[n] = [0, *found] if min(found) > 0 else discounts[n]

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / size
        if not (seen := after.get(history)):
            return lower
        taken = {w: discounts[len(history) + 1][min(c, 3)] for w, c in seen.items()}
        own = seen[word] - taken[word] if word in seen else 0
        return (own + sum(taken.values()) * lower) / sum(seen.values())

    return probability


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_the_losses_are_those_of_the_equations(order):
    data = planted_dataset((40,) * 8)
    probability = plain_kneser_ney(data.train, order, len(data.vocabulary))
    expected = [
        -math.log(probability(tuple(line[max(0, place - order + 1) : place]), line[place]))
        for line in lines(data.test)
        for place in range(2, len(line))
    ]
    assert Ngram.count(data, order).losses(data.test) == pytest.approx(expected)


@pytest.mark.parametrize("scores_ends", [True, False])
@pytest.mark.parametrize("history", [[2], [2, 7, 3, 12], [0, 0], [9, 9, 9, 9, 9, 9]])
def test_the_next_words_probabilities_add_up_to_one(history, scores_ends):
    data = replace(planted_dataset(), scores_ends=scores_ends)
    model = Ngram.count(data, 4)
    words = [word for word in range(len(data.vocabulary)) if scores_ends or word != END]
    texts = Documents.from_lists([[*history, word] for word in words], [0] * len(words))
    losses = model.losses(texts).reshape(len(words), -1)[:, -2]
    assert np.exp(-losses).sum() == pytest.approx(1)


def test_texts_shorter_than_the_order_and_long_runs_of_texts_are_scored(monkeypatch):
    data = planted_dataset()
    short = replace(data, train=Documents.from_lists([[2], [3]], [0, 0]))
    assert np.isfinite(mean_loss(Ngram.count(short, 8), data.test))
    model = Ngram.count(data, 5)
    whole = score(model, data.test)["loss"]
    monkeypatch.setattr("corpora.dataset.BLOCK", 50)
    assert score(model, data.test)["loss"] == pytest.approx(whole)
    assert not len(score(model, data.test.take([]))["loss"])


@pytest.mark.skipif(not PTB.exists(), reason="needs the Penn Treebank")
def test_the_published_perplexity_on_the_penn_treebank():
    data = load_corpus(CorpusOptions("ptb", data=str(PTB))).dataset("static")
    assert math.exp(mean_loss(Ngram.count(data, 5), data.test)) == pytest.approx(141.2, abs=0.1)
