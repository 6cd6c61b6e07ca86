import csv
import json

import numpy as np

from corpora.loading import load_corpus
from corpora.options import CorpusOptions

WORDS = ["alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa"]


def records(counts=(20,) * 8, longest=8, seed=0):
    """`counts[t]` rows dated 2000 + t. Each text starts with a word of its own, such as r17."""
    random = np.random.default_rng(seed)
    years = np.repeat(np.arange(len(counts)) + 2000, counts)
    return [
        {
            "id": f"r{number}",
            "text": " ".join([f"r{number}", *random.choice(WORDS, random.integers(2, longest))]),
            "date": str(year),
            "label": ("red", "green", "blue")[number % 3],
        }
        for number, year in enumerate(years)
    ]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def load(corpus, **options):
    return load_corpus(CorpusOptions(str(corpus), **options))


def load_rows(folder, rows, **options):
    return load(write_jsonl(folder / "rows.jsonl", rows), **options)


def strings(coded):
    """Each row's words or labels."""
    rows = np.split(coded.rows.values, coded.rows.offsets[1:-1])
    return [[coded.names[index] for index in row] for row in rows]


def texts(corpus):
    return [" ".join(words) for words in strings(corpus.words)]


def prose(count, words=(6, 14), seed=0):
    """Unrelated texts of made-up words, whose frequencies follow Zipf's law as real ones do."""
    random, weights = np.random.default_rng(seed), 1 / np.arange(1, 20_001)
    lengths = random.integers(*words, size=count)
    drawn = random.choice(len(weights), lengths.sum(), p=weights / weights.sum())
    return [" ".join(f"w{n}" for n in row) for row in np.split(drawn, np.cumsum(lengths)[:-1])]
