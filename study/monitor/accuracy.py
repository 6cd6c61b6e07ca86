"""This module scores a study's main classifier on new labelled texts, and on its latest ones.

The classifier is fitted on neither. One that had seen some of the latest period would know that
period's threads, and so would seem to fall behind on any text from other threads.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from corpora.dataset import Dataset, Documents, Integers
from corpora.errors import InputError
from corpora.new_text import NewText
from corpora.readers.labels import label_key
from corpora.splits.staleness import all_text
from study.metrics import Floats, document_scores
from study.monitor import Verdict
from study.plan.study import Study
from study.store.definition import Recipe
from study.store.ids import TFIDF, SearchId, derive_seed

FEWEST_COMPARED = 500  # labels; if the latest period has fewer, the periods before it are added
MOST_COMPARED = 0.25  # of all labels, which stops that
MOST_FITTED, MOST_SCORED = 20_000, 5_000  # of the study's texts, so that a check stays quick
LONGEST_THREAD = 25  # texts; unnamed threads are taken to be no longer
_Z = float(special.ndtri(0.975))


@dataclass(frozen=True)
class MainClassifier:
    """This is the user's own classifier, or else `tfidf`."""

    name: str
    title: str
    setting: str
    recipe: Recipe
    metric: str  # "accuracy", or "F1" if a text may have several labels
    validation_score: float | None

    @classmethod
    def find(cls, study: Study, settings: Sequence[str]) -> Self | None:
        definition = study.definition
        own = [
            name for name in definition.of_kind("classifier") if ":" in definition.base_model(name)
        ]
        searches = (SearchId(setting, name) for name in (*own, TFIDF) for setting in settings)
        if (search := next((s for s in searches if s in study.searches), None)) is None:
            return None
        runs = study.results("finals", *search) or filter(None, [study.winner(*search)])
        record = next((run.record for run in runs), None)
        return cls(
            search.model,
            study.models[search.model].title,
            search.setting,
            record["recipe"] if record else study.searches[search].recipe,
            "F1" if study.corpus["multi_label"] else "accuracy",
            record.get("valid_scores", {}).get("f1") if record else None,
        )

    def labels_for(self, points: float) -> int:
        """Count the labels of unrelated texts that give the score within so many points."""
        score = np.clip(0.5 if self.validation_score is None else self.validation_score, 0.1, 0.9)
        return 10 * math.ceil(score * (1 - score) * (100 * _Z / points) ** 2 / 10)


@dataclass(frozen=True)
class Score:
    """A score and its 95% interval are in percent, and a difference of two is in points."""

    estimate: float
    ci_low: float
    ci_high: float

    def __sub__(self, other: "Score") -> "Score":
        """Combine two independent intervals, as Newcombe (1998) does."""
        gap = self.estimate - other.estimate
        below = math.hypot(self.estimate - self.ci_low, other.ci_high - other.estimate)
        above = math.hypot(self.ci_high - self.estimate, other.estimate - other.ci_low)
        return Score(gap, gap - below, gap + above)


@dataclass(frozen=True)
class Accuracy:
    verdict: Verdict
    new: Score
    latest: Score
    change: Score
    tolerance: float
    labelled: int  # of the new texts
    fitted: int  # earlier texts, on which the classifier was fitted
    latest_periods: list[str]  # the first and the last of those that are compared, or the only one
    new_labels: dict[str, int]  # that the study never saw, each with its number of texts


def check_accuracy(study: Study, main: MainClassifier, new: NewText, tolerance: float) -> Accuracy:
    """Refit the classifier, and score the labelled ones of the new texts."""
    # These import torch, which a check without labels should not wait for.
    from models.estimators.classifier import TextClassifier
    from models.estimators.registry import find_classifier

    data = study.dataset(main.setting)
    written = data.written
    assert written is not None
    new = new.without(new.labels.rows.lengths == 0, "no label")
    truth, new_labels = _numbered_labels(new, data)
    earlier, latest = _earlier_and_latest(written.one_each(all_text(data)))
    spec = find_classifier(study.definition.base_model(main.name), main.recipe)
    inputs = written.texts_of(earlier)
    seed = derive_seed(study.config.seed, "finals", None)
    classifier = TextClassifier(spec, main.recipe, data, inputs, earlier, seed)

    def scores(texts: list[str], labels: list[Integers]) -> Floats:
        guesses = classifier.predict(texts)
        return document_scores(labels, guesses, data.multi_label)["f1"]  # with one label, a hit

    latest_truth = np.split(latest.labels, latest.label_offsets[1:-1])
    on_latest = scores(written.texts_of(latest), latest_truth)
    on_new = scores(new.texts.tolist(), truth)
    groups = [np.array([labels[0] for labels in part]) for part in (truth, latest_truth)]
    bunching, least = _bunching(*groups), _spread(on_latest)
    now = _score(on_new, new.clusters, groups[0], bunching, least)
    before = _score(on_latest, latest.clusters, groups[1], bunching, least)
    change, verdict = now - before, Verdict.UNKNOWN
    if change.estimate < -tolerance and change.ci_high < 0:
        verdict = Verdict.BEHIND
    elif change.ci_low >= -tolerance:
        verdict = Verdict.CURRENT
    periods = [data.periods[t] for t in sorted({latest.timesteps.min(), latest.timesteps.max()})]
    return Accuracy(
        verdict, now, before, change, tolerance, len(new), len(earlier), periods, new_labels
    )


def _numbered_labels(new: NewText, data: Dataset) -> tuple[list[Integers], dict[str, int]]:
    """Number each text's labels as the study does, and count those that it lacks."""
    numbers = {label_key(name): number for number, name in enumerate(data.label_names)}
    table = np.array([numbers.setdefault(label_key(n), len(numbers)) for n in new.labels.names])
    counts = new.labels.counts()
    lacked = np.flatnonzero((table >= len(data.label_names)) & (counts > 0)).tolist()
    unseen = Counter({new.labels.names[label]: int(counts[label]) for label in lacked})
    if unseen.total() == len(new.labels.rows.values) and len(unseen) > 1:
        raise InputError(
            f"None of the new labels, such as {next(iter(unseen))!r:.60}, is among the study's, "
            f"such as {data.label_names[0]!r:.60}. Choose another --label-column, or none."
        )
    rows = new.labels.rows.renumbered(table)
    return np.split(rows.values, rows.offsets[1:-1]), dict(unseen.most_common())


def _earlier_and_latest(texts: Documents) -> tuple[Documents, Documents]:
    """Part the labelled texts into those that are fitted on and those that are compared with."""
    order = np.lexsort((np.random.default_rng(0).random(len(texts)), -texts.timesteps))
    wanted = int(min(FEWEST_COMPARED, MOST_COMPARED * len(texts)))
    start = max(texts.timesteps[order[wanted]], texts.timesteps.min() + 1)
    is_latest = texts.timesteps[order] >= start
    if not is_latest.any():
        raise InputError(
            "The study's labels lie in one period, so it has no earlier ones to fit its "
            "classifier on. Pass --label-column none to check the text alone."
        )
    earlier, latest = order[~is_latest][:MOST_FITTED], order[is_latest][:MOST_SCORED]
    return texts.take(np.sort(earlier)), texts.take(np.sort(latest))


def _bunching(new: Integers, latest: Integers) -> float:
    """Estimate how many times more the mix of labels varies than that of unrelated texts would.

    The texts of an unnamed thread tend to share a label, and some labels are harder than others.
    """
    size = max(new.max(), latest.max()) + 1
    ours, both = np.bincount(new, minlength=size), np.bincount(np.append(new, latest))
    share = len(new) / both.sum()
    is_common = both * min(share, 1 - share) >= 3
    if not is_common.any():
        return 1
    squares = (ours - share * both)[is_common] ** 2 / (both[is_common] * share * (1 - share))
    # The median, so that one label that comes or goes is not taken for noise
    return float(np.clip(np.median(squares) / special.chdtri(1, 0.5), 1, LONGEST_THREAD))


def _spread(scores: Floats) -> float:
    """Give the variance of scores as a share of that of hits and misses with the same mean."""
    mean = scores.mean()
    return float(scores.var() / (mean * (1 - mean))) if 0 < mean < 1 else 1


def _score(
    scores: Floats, clusters: Integers, labels: Integers, bunching: float, least_spread: float
) -> Score:
    """Give Wilson's interval, for as many unrelated texts as these are worth."""
    count, mean = len(scores), float(scores.mean())
    cluster_of, label_of = (np.unique(keys, return_inverse=True)[1] for keys in (clusters, labels))
    sums, label_sizes = np.bincount(cluster_of, scores - mean), np.bincount(label_of)
    of_clusters = np.square(sums).sum() * len(sums) / max(len(sums) - 1, 1)
    between_labels = (np.bincount(label_of, scores - mean) ** 2 / label_sizes).sum()
    of_labels = count * scores.var() + (bunching - 1) * between_labels
    worth: float = len(sums)  # if the texts cannot show their own noise
    if 0 < mean < 1 and len(sums) > 1:
        worth = count / max(max(of_clusters, of_labels) / (count * mean * (1 - mean)), least_spread)
    pull = special.stdtrit(max(len(sums) - 1, 1), 0.975) ** 2 / worth
    centre = (mean + pull / 2) / (1 + pull)
    half = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    return Score(100 * mean, 100 * float(centre - half), 100 * float(centre + half))
