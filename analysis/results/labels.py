"""This module finds the labels on which a stale classifier loses, and those that are new."""

from dataclasses import dataclass

import numpy as np

from analysis.results.staleness import Matrix
from analysis.statistics.comparisons import WORSE, Comparison, corrected
from corpora.splits.staleness import all_text
from study.metrics import METRICS
from study.view import STALENESS, Study

FEWEST_TEXTS = 20  # of a label, among the held-out texts on which ages are compared
FEWEST_NEW = 5  # texts, for a label to be called new


@dataclass(frozen=True)
class LabelDecay:
    label: str
    texts: int
    change: Comparison  # in recall, of the older cut-offs against the fresh ones

    @property
    def decays(self) -> bool:
        return self.change.outcome == WORSE


def label_decays(folder: Study, matrix: Matrix) -> list[LabelDecay]:
    """Test the recall of each label that has enough texts, the largest loss first."""
    names = folder.corpus["settings"][STALENESS]["labels"]
    found = {label: one for label, one in matrix.recall_gaps().items() if one.texts >= FEWEST_TEXTS}
    changes = corrected(
        [Comparison(METRICS["recall"], "", "", one.gap, one.fresh) for one in found.values()]
    )
    decays = [
        LabelDecay(names[label], one.texts, change)
        for (label, one), change in zip(found.items(), changes, strict=True)
    ]
    return sorted(decays, key=lambda decay: decay.change.gain)


def new_labels(folder: Study, after: int) -> dict[str, tuple[int, int]]:
    """Give the first period and the documents of each label that no text up to `after` has."""
    data = folder.dataset(STALENESS)
    text = all_text(data)
    firsts = np.full(len(data.label_names), data.timesteps)
    np.minimum.at(firsts, text.labels, np.repeat(text.timesteps, np.diff(text.label_offsets)))
    counts = np.bincount(text.labels, minlength=len(firsts))
    new = np.flatnonzero((firsts > after) & (counts >= FEWEST_NEW))
    ordered = new[np.argsort(-counts[new], kind="stable")].tolist()
    return {data.label_names[label]: (int(firsts[label]), int(counts[label])) for label in ordered}
