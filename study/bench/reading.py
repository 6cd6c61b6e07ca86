"""This benchmark measures the time and memory that preparing many titles takes."""

import json
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from corpora.builtin.downloads import CACHE
from corpora.loading import load_corpus
from corpora.options import CorpusOptions

_LEXICON, _CHUNK = 300_000, 10_000


def write_titles(path: Path, count: int) -> None:
    """Write titles of 4 to 16 made-up words in Zipf's proportions, each with a time and a label."""
    random = np.random.default_rng(0)
    letters = random.integers(ord("a"), ord("z") + 1, (_LEXICON, 9), dtype=np.uint8)
    words = [row.tobytes().decode()[: 3 + index % 7] for index, row in enumerate(letters)]
    forms = np.array([(w, w.title(), f"{w},", f"“{w}é”") for w in words], dtype=object)
    weights = 1 / np.arange(1, _LEXICON + 1)
    with path.open("w", encoding="utf-8") as file:
        for start in range(0, count, _CHUNK):
            shape = (min(_CHUNK, count - start), 16)
            chosen = random.choice(_LEXICON, shape, p=weights / weights.sum())
            rows = forms[chosen, random.choice(4, shape, p=[0.6, 0.3, 0.08, 0.02])]
            moments = random.integers(6 * 10**8, 16 * 10**8, len(rows)).astype("datetime64[s]")
            for number, (row, moment) in enumerate(zip(rows, moments, strict=True), start):
                text, label = " ".join(row[: 4 + number % 13]), words[number % 100]
                record = {"id": number, "text": text, "date": f"{moment}Z", "labels": [label]}
                file.write(json.dumps(record, ensure_ascii=False) + "\n")


def prepare(path: Path) -> dict[str, float]:
    """Prepare a corpus in both settings, and return its size and what that cost."""
    wall, cpu = time.perf_counter(), time.process_time()
    corpus = load_corpus(CorpusOptions(str(path)))
    description = corpus.describe()
    unit = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss, in bytes
    return {
        "documents": description["documents"],
        "words": len(corpus.words.rows.values),
        "seconds": round(time.perf_counter() - wall, 1),
        "cpu_seconds": round(time.process_time() - cpu, 1),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, 2),
    }


def _cache_in(folder: str) -> None:
    """Keep a file that is about to be deleted from taking the room of the user's corpora."""
    os.environ[CACHE] = folder


def _in_fresh_process(path: Path) -> dict[str, float]:
    with ProcessPoolExecutor(1, get_context("spawn"), _cache_in, (str(path.parent),)) as pool:
        return pool.submit(prepare, path).result()


def prepare_twice(titles: int) -> dict[str, Any]:
    """Prepare synthetic titles, and then `again` from the cache."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "titles.jsonl"
        write_titles(path, titles)
        first = _in_fresh_process(path)
        return {**first, "again": _in_fresh_process(path)}
