"""A large corpus is worked through in blocks, whose size changes nothing."""

import math
from collections import Counter

import pandas as pd
import pytest

from corpora.dataset import SPLITS, UNKNOWN
from corpora.measures.overview import examine
from corpora.packed import factorised, pack
from tests.corpora.helpers import load, records, strings, write_csv


def use_tiny_blocks(patch):
    patch.setattr("corpora.dataset.BLOCK", 11)
    patch.setattr("corpora.text.tokeniser.BLOCK_BYTES", 300)
    for module in ("packed", "readers.tables"):
        patch.setattr(f"corpora.{module}.BLOCK_ROWS", 7)
    for module in ("dates", "spelled"):
        patch.setattr(f"corpora.time.{module}.PARSED_ROWS", 13)


@pytest.fixture
def path(tmp_path):
    rows = records(longest=20)
    for number, row in enumerate(rows):
        row["text"] = " " * (number % 2) + row["text"] + ["!", " <eos> Naïve,x", ""][number % 3]
        day = f"{row['date']}-03-{1 + number % 28:02}"
        row["date"] = day if number % 5 else day.replace("-", "")
    rows[5]["text"], rows[40]["text"], rows[77]["date"] = "", "\u200b", "n/a"
    return write_csv(tmp_path / "a.csv", rows[::-1])


@pytest.mark.parametrize("options", [{}, {"pretokenised": True}, {"subwords": 300}])
def test_the_size_of_blocks_changes_nothing(path, monkeypatch, options):
    def prepared():
        corpus = load(path, **options)
        return examine(corpus), strings(corpus.words), corpus.words.names

    whole = prepared()
    use_tiny_blocks(monkeypatch)
    assert prepared() == whole


@pytest.mark.parametrize("cells", [[], ["é"], list("cab"), list("bbacab"), ["b", "", "a", ""] * 5])
def test_factorising_by_sorting_equals_that_of_pandas(cells, monkeypatch):
    use_tiny_blocks(monkeypatch)
    codes, distinct = factorised(pack(cells))
    expected = pd.factorize(pd.Series(cells, dtype=object))
    assert (codes.tolist(), distinct.tolist()) == tuple(part.tolist() for part in expected)


def test_the_summary_is_what_counting_word_by_word_gives(path, monkeypatch):
    use_tiny_blocks(monkeypatch)
    corpus = load(path, max_vocabulary=9)
    data, found = corpus.dataset("prediction"), corpus.describe()["settings"]["prediction"]
    targets, by_step = {name: [] for name in SPLITS}, [[] for _ in range(data.timesteps)]
    for name in SPLITS:
        part = getattr(data, name)
        for step, start, end in zip(part.timesteps, part.offsets, part.offsets[1:], strict=False):
            targets[name] += part.tokens[start + 1 : end].tolist()
            by_step[step] += part.tokens[start + 1 : end].tolist()
    assert found["unknown_share"] == {k: v.count(UNKNOWN) / len(v) for k, v in targets.items()}
    assert found["unknown_rate"] == [step.count(UNKNOWN) / len(step) for step in by_step]
    counts, total = Counter(targets["train"]), len(targets["train"]) + 9
    loss = -sum(math.log((counts[word] + 1) / total) for word in targets["test"])
    assert found["unigram_perplexity"] == pytest.approx(math.exp(loss / len(targets["test"])))
