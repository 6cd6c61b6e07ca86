"""Fingerprints are hashes of a corpus's contents, the same on every machine."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from corpora.dataset import Dataset, Integers, value_blocks
from corpora.ragged import Strings
from corpora.readers.labels import label_key

Hashes = NDArray[np.uint64]


def row_hashes(strings: Strings) -> Hashes:
    """Hash each row's strings, in their order, to one number."""
    of_name, hashes = name_hashes(strings.names), np.empty(len(strings.rows), dtype=np.uint64)
    for place, rows in strings.rows.blocks():
        terms = scramble(of_name[rows.values] + rows.positions.astype(np.uint64))
        hashes[place] = np.diff(np.append(np.uint64(0), np.cumsum(terms))[rows.offsets])
    return hashes


def corpus_fingerprint(texts: Hashes, timesteps: Integers, labels: Strings) -> str:
    """Hash each row's text, timestep and labels, whatever order the rows are in."""
    keys = Strings(labels.rows, [label_key(name) for name in labels.names])
    rows = scramble(scramble(texts) + timesteps.astype(np.uint64)) + row_hashes(keys)
    return hashlib.sha256(np.sort(scramble(rows)).astype("<u8").tobytes()).hexdigest()


def dataset_fingerprint(dataset: Dataset) -> str:
    """Hash everything that a model is given, the splits and the documents' order included."""
    facts, arrays = replace(dataset, written=None).to_plain()
    facts["label_names"] = [label_key(name) for name in dataset.label_names]
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(f"{name}{len(arrays[name])}".encode())
        for block in value_blocks(arrays[name]):
            digest.update(block.astype("<i8").tobytes())
    return digest.hexdigest()


def name_hashes(names: Sequence[str]) -> Hashes:
    digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    return np.fromiter(digests, "S8", len(names)).view("<u8")


def scramble(values: Hashes) -> Hashes:
    """Scramble with SplitMix64's finaliser, without which sums of hashes would ignore order."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
