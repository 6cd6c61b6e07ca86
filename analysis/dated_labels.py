"""Labels that the date gives away, so that a model of time can score without reading."""

import pandas as pd

from analysis.results import Results

GIVEN_AWAY = 0.25  # of a label's variance
FEWEST_SOURCES = 5


def explained_by_date(documents: pd.DataFrame) -> dict[int, float]:
    """For each label that is not rare, the adjusted R² of its presence on the timestep.

    The unit is a cluster within a timestep, or one speech's sentences would each count its label.
    """
    keys = ["timestep", "cluster"]
    sizes = documents.groupby(keys).size().rename("documents")
    cells = sizes.groupby("timestep").size()
    if len(cells) < 2 or len(sizes) < 2 * len(cells):
        return {}
    labelled = documents[[*keys, "labels"]].explode("labels").groupby([*keys, "labels"]).size()
    shares = labelled / sizes.reindex(labelled.index.droplevel("labels")).to_numpy()
    by_label = shares.groupby("labels")
    squares = (shares**2).groupby("labels").sum()
    by_step = shares.groupby(["labels", "timestep"]).sum()
    total = squares - by_label.sum() ** 2 / len(sizes)
    within = squares - (by_step**2).div(cells, level="timestep").groupby("labels").sum()
    explained = 1 - (within / (len(sizes) - len(cells))) / (total / (len(sizes) - 1))
    return explained[(by_label.size() >= FEWEST_SOURCES) & (total > 1e-9)].to_dict()


def dated_labels(study: Results) -> dict[str, float]:
    """The flagged labels, worst first, in the setting whose held-out text spans most time."""
    for setting in reversed(study.settings):
        if len(documents := study.scores(setting, study.main_score).documents):
            ranked = sorted(explained_by_date(documents).items(), key=lambda item: -item[1])
            return {study.corpus["labels"][i]: share for i, share in ranked if share >= GIVEN_AWAY}
    return {}
