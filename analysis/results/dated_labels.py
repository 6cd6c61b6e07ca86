"""This module finds labels that the date alone predicts, which flatter every classifier."""

import numpy as np
import pandas as pd
from scipy import special

from analysis.results.study import Results

LEAST_EXPLAINED = 0.25  # of a label's variance
SIGNIFICANCE = 0.001
FEWEST_SOURCES = 5


def explained_by_date(labelled: pd.DataFrame) -> dict[str, float]:
    """Give the adjusted R² on the timestep of each label where it is large and significant.

    A row is one label of one document. The unit of the analysis of variance is a cluster within a
    timestep, or one speech's sentences would each count its label.
    """
    keys = ["timestep", "cluster"]
    sizes = labelled.groupby(keys)["document"].nunique()  # by cell
    cells = sizes.groupby("timestep").size()
    between_degrees, within_degrees = len(cells) - 1, len(sizes) - len(cells)
    if min(between_degrees, within_degrees) < 1:
        return {}
    counts = labelled.groupby([*keys, "label"]).size()
    shares = counts / sizes.reindex(counts.index.droplevel("label")).to_numpy()
    by_label, by_step = shares.groupby("label"), shares.groupby(["label", "timestep"]).sum()
    squares = (shares**2).groupby("label").sum()
    total = squares - by_label.sum() ** 2 / len(sizes)
    within = squares - (by_step**2).div(cells, level="timestep").groupby("label").sum()
    unexplained = (within / total).clip(0, 1)
    p = special.betainc(within_degrees / 2, between_degrees / 2, unexplained)  # the F test
    explained = 1 - unexplained * (len(sizes) - 1) / within_degrees
    varies = (by_label.size() >= FEWEST_SOURCES) & (total > 1e-9)
    flagged = explained[varies & (explained >= LEAST_EXPLAINED) & (p < SIGNIFICANCE)]
    return flagged.sort_values(ascending=False, kind="stable").to_dict()


def dated_labels(study: Results) -> dict[str, float]:
    """Find such labels in the whole corpus, the most predictable first."""
    facts, arrays = study.folder.plain_dataset(study.settings[0])
    splits = []
    for split in ("train", "valid", "test"):
        counts = np.diff(arrays[f"{split}.label_offsets"])  # [documents]
        names = {"document": "ids", "timestep": "timesteps", "cluster": "clusters"}
        columns = {key: np.repeat(arrays[f"{split}.{name}"], counts) for key, name in names.items()}
        splits.append(pd.DataFrame({**columns, "label": arrays[f"{split}.labels"]}))
    labelled = pd.concat(splits, ignore_index=True)
    return explained_by_date(
        labelled.assign(label=labelled["label"].map(dict(enumerate(facts["label_names"]))))
    )
