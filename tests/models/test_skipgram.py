from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.distributions import Bernoulli, Normal, kl_divergence

from corpora.dataset import Documents
from corpora.errors import InputError
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from models.recipe import Scale
from models.registry import MODELS
from models.tasks.classification import classify
from models.tasks.floors import FLOORS, floor_predictions
from models.tasks.skipgram import skip_gram_features
from models.tasks.skipgram_dt import SkipGramDiffTime
from models.tasks.skipgram_dwe import WINDOW, SkipGramFilter
from models.tasks.skipgram_pairs import Pairs, step_count
from tests.planted import planted_dataset

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"
CPU = torch.device("cpu")
TINY = Scale(units=8, layers=1, tokens_per_step=128, epochs=2)
TEXTS = [[2, 3, 2, 5, 0, 7, 3], [9], [5, 5, 3], [7, 2]]
WORDS = [0, 2, 3, 5, 7]
DOCUMENTS = Documents.from_lists(TEXTS, [0] * 4)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def _many_samples(monkeypatch):
    monkeypatch.setattr("models.tasks.skipgram_pairs.NOISE_SAMPLES", 20_000)


def dense_counts(window):
    counts = torch.zeros(len(WORDS), len(WORDS))
    for text in TEXTS:
        for i, word in enumerate(text):
            for j, other in enumerate(text):
                if 0 < abs(i - j) <= len(window):
                    counts[WORDS.index(word), WORDS.index(other)] += window[abs(i - j) - 1]
    return counts


def dense_log_likelihood(targets, contexts, window, negatives):
    positive = dense_counts(window)
    frequency = positive.sum(1) / positive.sum()
    noise = frequency**0.75 / (frequency**0.75).sum()
    negative = negatives * positive.sum() * torch.outer(frequency, noise)
    seen = Bernoulli(logits=targets @ contexts.T)
    one, zero = torch.tensor(1.0), torch.tensor(0.0)
    return (positive * seen.log_prob(one) + negative * seen.log_prob(zero)).sum()


def assert_same_value_and_gradients(ours, expected, inputs, tolerance):
    assert ours.item() == pytest.approx(expected.item(), rel=tolerance)
    gradients = (torch.autograd.grad(value, inputs) for value in (ours, expected))
    for found, wanted in zip(*gradients, strict=True):
        assert (found - wanted).norm() < tolerance * wanted.norm()


def test_pairs_are_counted_within_documents_by_distance():
    pairs = Pairs(DOCUMENTS, WINDOW, CPU)
    assert pairs.words.tolist() == WORDS
    assert torch.equal(pairs.counts.to_dense(), dense_counts((1, 3 / 4, 1 / 2, 1 / 4)))


def test_the_sampled_likelihood_is_unbiased(monkeypatch):
    monkeypatch.setattr("models.tasks.skipgram_pairs.NOISE_SAMPLES", 2)
    pairs, vectors = Pairs(DOCUMENTS, WINDOW, CPU), torch.randn(2, 5, 3, requires_grad=True)
    mean = sum(pairs.log_likelihood(*vectors, 2.0) for _ in range(1000)) / 1000
    assert_same_value_and_gradients(
        mean, dense_log_likelihood(*vectors, WINDOW, 2), [vectors], 0.04
    )


@pytest.mark.usefixtures("_many_samples")
def test_dwe_objective_equals_the_dense_elbo():
    mean, log_variance = (torch.randn(2, 5, 3, requires_grad=True) for _ in range(2))
    prior, pairs = (torch.randn(2, 5, 3), torch.randn(2, 5, 3)), Pairs(DOCUMENTS, WINDOW, CPU)
    torch.manual_seed(1)
    ours = SkipGramFilter(10, 3, 1, 2.5, CPU).elbo(pairs, mean, log_variance, prior=prior)
    torch.manual_seed(1)
    posterior = Normal(mean, log_variance.exp().sqrt())
    expected = 2.5 * dense_log_likelihood(*posterior.rsample(), WINDOW, 1)
    expected = expected - kl_divergence(posterior, Normal(prior[0], prior[1].exp().sqrt())).sum()
    assert_same_value_and_gradients(ours, expected, [mean, log_variance], 1e-3)


@pytest.mark.usefixtures("_many_samples")
def test_dt_objective_equals_the_one_with_a_matrix_for_each_word():
    model = SkipGramDiffTime(10, 4, timesteps=5)
    code = model.clock(torch.tensor([3 / 4]))
    vectors = [
        side.to_vector(side.to_matrix(side.table[WORDS]).view(5, 4, 4).mT @ code)
        for side in (model.targets, model.contexts)
    ]
    expected = -dense_log_likelihood(*vectors, [1] * 4, 5) / dense_counts([1] * 4).sum()
    ours = model.loss(Pairs(DOCUMENTS, [1] * 4, CPU), 3)
    assert_same_value_and_gradients(ours, expected, list(model.parameters()), 2e-3)


@pytest.mark.parametrize("texts", [[], [[4]], [[2, 3, 2]]])
def test_absent_words_keep_the_diffused_prior(texts):
    model = SkipGramFilter(10, 3, 5, 1, CPU)
    model.observe(DOCUMENTS)
    mean, spread = model.mean[:, 4:].clone(), model.log_variance[:, 4:].exp() + 0.001
    model.observe(Documents.from_lists(texts, [1] * len(texts)))
    variance = 1 / (1 / spread + 1)
    assert torch.allclose(model.log_variance[:, 4:].exp(), variance, atol=1e-6)
    assert torch.allclose(model.mean[:, 4:], variance * mean / spread, atol=1e-6)


def test_a_short_fit_moves_a_well_known_word_little():
    model = SkipGramFilter(10, 3, 4, 1, CPU)
    model.mean.normal_(std=0.1)
    model.log_variance.fill_(-20)
    before = model.mean.clone()
    model.observe(DOCUMENTS)
    assert 0 < (model.mean - before).abs().max() < 0.001**0.5


def changing_meaning():
    """Words 2-6 form one topic and 7-11 another; word 12 changes sides at timestep 3 of 6."""
    random, texts = np.random.default_rng(0), []
    labels = []
    timesteps = np.repeat(np.arange(6), 200)
    for timestep in timesteps:
        topic = random.integers(2)
        words = [*range(2 + 5 * topic, 7 + 5 * topic), *[12] * int(topic == timestep // 3)]
        texts.append(random.choice(words, 6).tolist())
        labels.append([topic])
    return Documents.from_lists(texts, timesteps, labels)


@pytest.mark.parametrize("name", ["dt", "dwe"])
def test_a_word_follows_its_planted_change_of_meaning(name, monkeypatch):
    monkeypatch.setattr("models.tasks.skipgram_dt.BATCH_TOKENS", 500)
    documents, tables = changing_meaning(), []
    if name == "dt":
        model = SkipGramDiffTime(13, 16, 6)
        model.fit(documents, 400)
        tables = [model(torch.arange(13), timestep)[0] for timestep in range(6)]
    else:
        model = SkipGramFilter(13, 16, 30, 1, CPU)
        for timestep in range(6):
            model.observe(documents.take(documents.timesteps == timestep))
            tables.append(model.mean[0].clone())
    for table, near, far in ((tables[0], 2, 7), (tables[-1], 7, 2)):
        distances = (table - table[12]).norm(dim=1)
        assert distances[near : near + 5].max() < distances[far : far + 5].min()


def rewritten(documents, timestep):
    chosen = np.repeat(documents.timesteps == timestep, documents.lengths) & (documents.tokens > 1)
    return replace(documents, tokens=np.where(chosen, 2 + documents.tokens % 3, documents.tokens))


def test_filtering_describes_a_timestep_by_earlier_text_only():
    data = planted_dataset((30,) * 7, train_timesteps=3)
    # The same document at every future timestep shows the vectors that are in use there.
    probes = Documents.from_lists([[6, 12, 20]] * 3, [4, 5, 6])

    def features(test):
        probed = replace(data, test=test.followed_by(probes))
        return skip_gram_features(MODELS["dwe"], probed, TINY, 0, CPU, filtering=True)

    (train, before), (same_train, after) = features(data.test), features(rewritten(data.test, 5))
    assert torch.equal(train, same_train)
    assert torch.equal(before[:60], after[:60])
    assert torch.equal(before[-3:-1], after[-3:-1])
    assert not torch.equal(before[-1], after[-1])
    relabelled = features(replace(data.test, labels=data.test.labels[::-1]))
    assert torch.equal(relabelled[1], before)


def test_filtering_starts_where_its_parent_ends():
    data = planted_dataset((30, 0, 30, 30, 30, 0, 30), train_timesteps=3)
    parent, variant = (
        skip_gram_features(MODELS["dwe"], data, TINY, 0, CPU, on) for on in (False, True)
    )
    assert torch.equal(parent[0], variant[0])
    assert torch.equal(parent[1][:30], variant[1][:30])
    assert (parent[1][30:] != variant[1][30:]).any(1).all()


@pytest.mark.parametrize("name", ["dt", "dwe"])
@pytest.mark.parametrize("setting", ["prediction", "modeling"])
def test_vectors_depend_on_the_seed_and_not_on_held_out_text(name, setting):
    data = planted_dataset((0, 20, 20, 0, 20, 20), setting=setting)
    other = replace(data, valid=rewritten(data.valid, 4), test=rewritten(data.test, 5))
    first, again, reseeded = (
        skip_gram_features(MODELS[name], source, TINY, seed, CPU, False)[0]
        for source, seed in ((data, 0), (other, 0), (data, 1))
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, reseeded)


@pytest.mark.parametrize("name", ["dt", "dwe"])
def test_the_future_averages_the_last_training_vectors(name):
    data = planted_dataset((20,) * 4, train_timesteps=2)
    probes = Documents.from_lists([[6], [9], [6, 9, 9], [6], [6]], [1, 2, 3, 3, 0])
    found = skip_gram_features(MODELS[name], replace(data, test=probes), TINY, 0, CPU, False)[1][
        -5:
    ]
    assert torch.allclose(found[2], (found[0] + 2 * found[1]) / 3, atol=1e-6)
    assert torch.equal(found[0], found[3])
    assert not torch.equal(found[0], found[4])


@pytest.mark.parametrize("name", ["dt", "dwe"])
def test_documents_of_one_word_give_finite_features(name):
    data = planted_dataset((5,) * 4)
    data = replace(data, train=Documents.from_lists([[2], [3]], [0, 2]))
    assert torch.cat(skip_gram_features(MODELS[name], data, TINY, 0, CPU, False)).isfinite().all()


@pytest.mark.parametrize("name", ["dt", "dwe"])
def test_features_beat_the_floor_on_planted_topics(name):
    documents = changing_meaning()
    train, valid, test = (documents.take(np.arange(part, 1200, 3)) for part in range(3))
    data = replace(
        planted_dataset((1,) * 6, setting="modeling"), train=train, valid=valid, test=test
    )
    features = skip_gram_features(
        MODELS[name], data, replace(TINY, units=16, epochs=4), 0, CPU, False
    )
    truth = data.valid.followed_by(data.test).labels
    ours, floor = (
        (np.array(found.predicted)[:, 0] == truth).mean()
        for found in (classify(*features, data, 0), floor_predictions("timestep", data))
    )
    assert ours > 0.95
    assert floor < 0.6


def test_effort_grows_with_the_scale_up_to_the_published_one():
    scales = [TINY, Scale(40, 1, 512, 5), Scale(128, 2, 640, 20), Scale(400, 2, 640, steps=47_500)]
    for published in (5000, 47_500):
        steps = [step_count(scale, 3, published) for scale in scales]
        assert steps == sorted(set(steps))
        assert steps[-1] == published


def test_other_models_are_refused():
    with pytest.raises(InputError, match="no skip-gram model"):
        skip_gram_features(MODELS["lstm"], planted_dataset((5,) * 4), TINY, 0, CPU, False)


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the development corpora")
@pytest.mark.parametrize("name", ["dt", "dwe"])
@pytest.mark.slow
def test_features_beat_the_floors_on_reddit_validation_text(name):
    data = reddit()
    features = skip_gram_features(MODELS[name], data, Scale(32, 1, 512, 3), 0, CPU, False)
    ours, *floors = (
        (np.array(found.predicted)[:, 0] == data.valid.labels).mean()
        for found in (classify(*features, data, 0), *(floor_predictions(f, data) for f in FLOORS))
    )
    assert ours > 1.5 * max(floors)


@cache
def reddit():
    path = SHARED_DATA / "reddit" / "reddit.jsonl.gz"
    options = CorpusOptions("reddit", data=str(path), max_tokens=120_000, max_vocabulary=1200)
    return load_corpus(options).dataset("modeling").without_test()
