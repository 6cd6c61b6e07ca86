"""A cluster is a group of related texts, such as a thread, a speech or one author's posts.

Its texts stay in one split and count as one observation. The readers gather the columns that could
name clusters, and this module chooses among them once every row has its date.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from corpora.dataset import Integers
from corpora.fingerprint import Hashes
from corpora.options import CorpusOptions
from corpora.readers.cells import NO_VALUE
from corpora.readers.columns import CANDIDATE, SOURCE_NAMES, THREAD_NAMES, plain_name
from corpora.readers.source import Source

ALONE = np.uint64(0)  # the key of a text that belongs to no cluster

_NO_NAME = sorted({*NO_VALUE, "[deleted]", "[removed]", "anonymous"})
_FEWEST_THREADS, _FEWEST_OTHERS = 10, 30  # clusters; fewer cannot be split and compared
_LEAST_GROUPED = 0.05  # of the texts must share their value with another
_LARGEST = 0.25  # of the texts; a commoner value, such as 0, stands for "none"
_BRIEF, _MOSTLY = 0.1, 0.8  # of the corpus's span of time, and of the grouped texts


def cluster_keys(source: Source, options: CorpusOptions) -> tuple[Hashes, bool]:
    """Return a hash of the name of each row's cluster, and whether their column was guessed."""
    rows, keys = source.rows, np.full(len(source.rows), ALONE)
    candidates = [name.removeprefix(CANDIDATE) for name in rows if name.startswith(CANDIDATE)]
    unwanted = ["cluster", *(CANDIDATE + name for name in candidates)]
    source.rows = rows.drop(columns=unwanted, errors="ignore")
    if options.declines_clusters:
        return keys, False
    if "cluster" in rows:
        return _hashed(rows["cluster"]), False
    for name in sorted(candidates, key=_rank):
        found = _without_placeholders(_hashed(rows[CANDIDATE + name]))
        if count := _count_if_clusters(name, found, rows["moment"].to_numpy(), rows["timestep"]):
            source.columns["cluster"] = name
            source.notes.append(
                f"The column {name[:40]!r} groups related texts into {count:,} clusters; "
                "--cluster-column chooses another column, or none."
            )
            return found, True
    return keys, False


def number_clusters(keys: Hashes) -> Integers:
    """Number the clusters by first appearance. A text that is alone is a cluster of its own."""
    own = np.arange(len(keys))
    return (
        pd.factorize(np.where(keys == ALONE, own.view(np.uint64), keys))[0] if keys.any() else own
    )


def _rank(name: str) -> int:
    """Put threads first and sources last, because a thread's texts are the most alike."""
    if plain_name(name) in THREAD_NAMES:
        return THREAD_NAMES.index(plain_name(name))
    return len(THREAD_NAMES) + (plain_name(name) in SOURCE_NAMES)


def _hashed(column: pd.Series) -> Hashes:
    cells = pa.table({"name": pa.array(column, pa.large_string(), from_pandas=True)})["name"]
    coded = pc.utf8_trim_whitespace(cells.fill_null("")).combine_chunks().dictionary_encode()
    hashes = pd.util.hash_array(coded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    is_missing = pc.is_in(pc.utf8_lower(coded.dictionary), pa.array(_NO_NAME, pa.large_string()))
    hashes[is_missing.to_numpy(zero_copy_only=False)] = ALONE
    return hashes[coded.indices.to_numpy()]


def _without_placeholders(keys: Hashes) -> Hashes:
    codes = pd.factorize(keys)[0]
    return np.where(np.bincount(codes)[codes] > _LARGEST * len(keys), ALONE, keys)


def _count_if_clusters(name: str, keys: Hashes, moments: Integers, timesteps: pd.Series) -> int:
    """Count the clusters that a column gives, or return 0 if its contents object."""
    clusters = number_clusters(keys)
    sizes = np.bincount(clusters)
    is_group = sizes > 1
    if sizes[is_group].sum() < max(_LEAST_GROUPED * len(keys), 2):
        return 0
    if plain_name(name) in THREAD_NAMES:
        return len(sizes) if len(sizes) >= _FEWEST_THREADS else 0
    if is_group.sum() < _FEWEST_OTHERS:
        return 0
    if plain_name(name) in SOURCE_NAMES:
        return len(sizes)
    # Under any other name, threads show by being brief, and by there being several in a period.
    times = pd.Series(moments).groupby(clusters)
    is_brief = (times.max() - times.min()).to_numpy() <= _BRIEF * np.ptp(moments)
    are_brief = sizes[is_group & is_brief].sum() >= _MOSTLY * sizes[is_group].sum()
    return len(sizes) if are_brief and is_group.sum() >= 2 * timesteps.nunique() > 2 else 0
