"""Classifiers as users write them, sound and faulty."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

SEEN = []


def bayes(alpha=1.0, binary=False):
    return make_pipeline(CountVectorizer(binary=binary), MultinomialNB(alpha=alpha))


bayes.space = {"alpha": {"low": 0.01, "high": 10, "log": True}, "binary": [False, True]}


def plain():
    return make_pipeline(CountVectorizer(), LogisticRegression())


def stochastic():
    return make_pipeline(CountVectorizer(), SGDClassifier(max_iter=1, tol=None))


class Recording:
    """This has nothing of scikit-learn but its two methods."""

    def fit(self, texts, labels):
        SEEN.append((list(texts), list(labels)))
        self.label = labels[0]

    def predict(self, texts):
        return [self.label] * len(texts)


class Raises(Recording):
    def fit(self, texts, labels):
        raise RuntimeError("no licence\nfor this")


class Exits(Recording):
    def predict(self, texts):
        raise SystemExit(1)


class Short(Recording):
    def predict(self, texts):
        return [self.label]


class Silent(Recording):
    def predict(self, texts):
        pass


class Numbers(Recording):
    def predict(self, texts):
        return np.full(len(texts), np.nan)


class Probabilities(Recording):
    def predict(self, texts):
        return np.full((len(texts), 6), 0.5)


class NeedsMuch(Recording):
    def fit(self, texts, labels):
        if len(texts) < 150:
            raise ValueError("too few texts")
        self.label = labels[0]


def nothing():
    pass


def needs_argument(size):
    return plain()


def wrong_key(alpha=1.0):
    return plain()


def wrong_range(alpha=1.0):
    return plain()


wrong_key.space, wrong_range.space = {"beta": [1, 2]}, {"alpha": (0.1, 1.0)}
instance = plain()
