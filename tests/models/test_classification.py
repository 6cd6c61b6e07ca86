from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression as Reference
from sklearn.metrics import f1_score, log_loss
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler

from corpora.dataset import SPECIAL_WORDS, Dataset, Documents
from corpora.errors import InputError
from models.tasks.classification import classify
from models.tasks.floors import floor_predictions
from models.tasks.logistic import LogisticRegression

LABELS = 7


def documents(labels, timesteps=None):
    timesteps = [0] * len(labels) if timesteps is None else timesteps
    return Documents.from_lists([[2]] * len(labels), timesteps, labels)


def dataset(train, valid, test, multi_label=False, timesteps=1):
    names = tuple(f"label{n}" for n in range(LABELS + 1))
    vocabulary = (*SPECIAL_WORDS, "word")
    return Dataset(
        "modeling", vocabulary, timesteps, timesteps, names, multi_label, train, valid, test
    )


def planted(multi_label, size=900):
    """Correlated features in very different units, and labels drawn from a known linear model."""
    random = np.random.default_rng(0)
    causes = random.normal(size=(size, 6))
    logits = 2 * causes @ random.normal(size=(6, LABELS)) - np.arange(LABELS) / 2
    if multi_label:
        targets = logits + random.logistic(size=logits.shape) > 0
    else:
        targets = np.eye(LABELS, dtype=bool)[(logits + random.gumbel(size=logits.shape)).argmax(1)]
    mixed = causes @ random.normal(size=(6, 10)) + 0.1 * random.normal(size=(size, 10))
    features = ((mixed + 3) * np.logspace(-4, 3, 10)).astype(np.float32)
    return features, targets, logits


def task(multi_label):
    features, targets, logits = planted(multi_label)
    labels = [np.flatnonzero(row).tolist() for row in targets]
    parts = (documents(labels[part]) for part in (slice(500), slice(500, 650), slice(650, None)))
    return features[:500], features[500:], dataset(*parts, multi_label), targets[500:], logits[500:]


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("l2", [0.3, 1e-4])
def test_reaches_the_minimum_that_scikit_learn_finds(multi_label, l2, monkeypatch):
    monkeypatch.setattr("models.tasks.logistic.ROWS", 400)
    features, targets, _ = planted(multi_label)
    tensors = torch.tensor(features), csr_array(targets)
    ours = LogisticRegression(*tensors, multi_label).fit(l2)
    logits = torch.cat(list(ours.logits(tensors[0]))).double().numpy()

    standard = StandardScaler().fit_transform(features.astype(float))
    minimum = 0
    for truth in targets.T if multi_label else [targets.argmax(1)]:
        fit = Reference(C=1 / (l2 * len(features)), solver="newton-cg", tol=1e-9)
        fit.fit(standard, truth)
        minimum += log_loss(truth, fit.predict_proba(standard)) + l2 / 2 * (fit.coef_**2).sum()
    weights = np.linalg.lstsq(standard, logits - logits.mean(0))[0]
    assert ours.converged
    assert ours.loss(*tensors) + l2 / 2 * (weights**2).sum() == pytest.approx(minimum, abs=1e-3)


def test_a_fit_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr("models.tasks.logistic.ROUNDS", 1)
    monkeypatch.setattr("models.tasks.logistic.ITERATIONS", 1)
    assert not classify(*task(False)[:3], seed=0).details["converged"]


def test_ranks_five_labels_nearly_as_well_as_the_true_model():
    train, held_out, data, targets, logits = task(False)
    predicted = np.array(classify(train, held_out, data, 0).predicted)
    truth = targets.argmax(1)
    assert predicted.shape == (400, 5)
    assert (predicted[:, 0] == truth).mean() > (logits.argmax(1) == truth).mean() - 0.04
    assert (predicted[:, :3] == truth[:, None]).any(1).mean() > 0.9


def test_label_sets_are_nearly_as_good_as_the_true_model_and_never_empty():
    train, held_out, data, targets, logits = task(True)
    predicted = classify(train, held_out, data, 0).predicted
    chosen = MultiLabelBinarizer(classes=range(LABELS)).fit_transform(predicted)
    rows = targets.any(1)
    ours, best = (
        f1_score(targets[rows], guess[rows], average="samples") for guess in (chosen, logits > 0)
    )
    assert ours > best - 0.03
    assert not (logits > 0).any(1).all()
    assert all(predicted)


def test_validation_rows_choose_l2():
    train, held_out, data, *_ = task(False)
    details = classify(train, held_out, data, 0).details
    assert details["l2"] == min(details["tried"], key=lambda row: row["valid_loss"])["l2"] < 0.05
    misleading = replace(data, valid=replace(data.valid, labels=data.valid.labels[::-1]))
    assert classify(train, held_out, misleading, 0).details["l2"] == 1


@pytest.mark.parametrize("multi_label", [False, True])
def test_test_rows_change_nothing_that_is_fitted(multi_label):
    train, held_out, data, *_ = task(multi_label)
    before = classify(train, held_out, data, 0)
    rewritten = np.concatenate([held_out[:150], -100 * held_out[150:]])
    after = classify(train, rewritten, replace(data, test=documents([[LABELS]] * 250)), 0)
    assert after.details == before.details
    assert after.predicted[:150] == before.predicted[:150]
    assert after.predicted[150:] != before.predicted[150:]


def test_a_recursive_variant_gets_its_parents_classifier():
    train, held_out, data, *_ = task(False)
    parent = classify(train, held_out, data, 0)
    variant = classify(train, held_out[::-1].copy(), data, 0, valid_features=held_out[:150])
    assert variant.details == parent.details
    assert variant.predicted == parent.predicted[::-1]


@pytest.mark.parametrize("multi_label", [False, True])
def test_documents_without_labels_are_ignored(multi_label):
    train, held_out, data, *_ = task(multi_label)
    blank, junk = documents([[]] * 40), np.full((40, 10), 1e6, dtype=np.float32)
    padded = replace(data, train=blank.followed_by(data.train), valid=blank.followed_by(data.valid))
    after = classify(np.concatenate([junk, train]), np.concatenate([junk, held_out]), padded, 0)
    before = classify(train, held_out, data, 0)
    assert (after.details, after.predicted[40:]) == (before.details, before.predicted)


def test_a_feature_that_was_constant_in_training_is_ignored():
    train, held_out, data, *_ = task(False)
    wobble = 0.3 + 1e-7 * (data.train.labels[:, None] % 2)
    predictions = [
        classify(np.hstack([train, wobble]), np.hstack([held_out, np.full((400, 1), x)]), data, 0)
        for x in (-50, 50)
    ]
    assert predictions[0] == predictions[1]


def test_features_count_only_up_to_their_training_range():
    train, held_out, data, *_ = task(False)
    edge, beyond = held_out.copy(), held_out.copy()
    edge[:, 0], beyond[:, 0] = train[:, 0].max(), 1000 * train[:, 0].max()
    assert classify(train, beyond, data, 0) == classify(train, edge, data, 0)


def test_without_validation_labels_some_training_documents_stand_in():
    train, held_out, data, targets, _ = task(False)
    found = classify(train, held_out, replace(data, valid=documents([[LABELS], []] * 75)), 0)
    assert found.details["l2_chosen_on"] == "training"
    assert (np.array(found.predicted)[:, 0] == targets.argmax(1)).mean() > 0.65


@pytest.mark.parametrize("multi_label", [False, True])
def test_one_labelled_document_is_enough(multi_label):
    data = dataset(documents([[4], []]), documents([[]]), documents([[2]]), multi_label)
    assert classify(torch.eye(2), torch.eye(2), data, 0).predicted == [[4], [4]]
    assert floor_predictions("timestep", data).predicted == [[4], [4]]


def test_no_training_labels_is_refused():
    data = dataset(documents([[]]), documents([[1]]), documents([[2]]))
    with pytest.raises(InputError, match="No training document has a label"):
        classify(torch.ones(1, 2), torch.eye(2), data, 0)


def test_floors_use_the_latest_timestep_with_training_labels():
    train = documents([[3], [3], [3], [1], [2], [2], [1], []], [1, 1, 1, 1, 3, 3, 3, 4])
    data = dataset(
        train, documents([[5]] * 3, [0, 1, 2]), documents([[5]] * 3, [3, 4, 5]), False, 6
    )
    assert floor_predictions("majority", data).predicted == [[3, 1, 2]] * 6
    assert floor_predictions("timestep", data).predicted == [[3, 1, 2]] * 3 + [[2, 1, 3]] * 3
    with pytest.raises(InputError, match="majority, timestep"):
        floor_predictions("chance", data)


def test_the_multi_label_floor_is_the_best_set_of_commonest_labels():
    targets = np.random.default_rng(1).random((300, LABELS)) < [
        0.05,
        0.4,
        0.3,
        0.1,
        0.35,
        0.02,
        0.2,
    ]
    train = documents([np.flatnonzero(row).tolist() for row in targets])
    found = floor_predictions("majority", dataset(train, documents([[0]]), documents([[0]]), True))
    targets, ranking = targets[targets.any(1)], np.argsort(-targets.sum(0))

    def f1(size):
        guess = np.isin(range(LABELS), ranking[:size])
        return f1_score(targets, np.tile(guess, (len(targets), 1)), average="samples")

    size = max(range(1, LABELS + 1), key=f1)
    assert 1 < size < LABELS
    assert found.predicted == [sorted(ranking[:size])] * 2


def test_a_feature_that_only_knows_the_date_gains_nothing():
    random = np.random.default_rng(0)
    timesteps = random.integers(10, size=1500)
    fashions = random.integers(LABELS, size=10)[timesteps]
    labels = np.where(random.random(1500) < 0.7, fashions, random.integers(LABELS, size=1500))
    parts = (slice(900), slice(900, 1100), slice(1100, None))
    splits = (documents(labels[part, None].tolist(), timesteps[part]) for part in parts)
    data, words = dataset(*splits, timesteps=10), random.normal(size=(1500, 4))

    def accuracy(features):
        predicted = classify(features[:900], features[900:], data, 0).predicted
        return (np.array(predicted)[:, 0] == labels[900:]).mean()

    dated = np.hstack([words, random.normal(size=(10, 10))[timesteps]])
    assert accuracy(words) == pytest.approx(accuracy(dated), abs=0.01)
    assert accuracy(words) > 0.65
