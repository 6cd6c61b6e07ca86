"""The column of threads or sources is found by its name, or by its contents."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from corpora.inspect import app
from tests.corpora.helpers import load, load_rows, records, write_csv

ROWS = records([100] * 8)
NUMBERS = np.arange(len(ROWS))
THREADS = [f"t{n // 10}" for n in NUMBERS]
AT_RANDOM = np.random.default_rng(0).integers(60, size=len(ROWS)).tolist()


def with_columns(**columns):
    rows = [row | {name: cells[n] for name, cells in columns.items()} for n, row in enumerate(ROWS)]
    return np.random.default_rng(0).permutation(rows).tolist()


@pytest.mark.parametrize(
    ("columns", "chosen", "count"),
    [
        ({"thread_id": THREADS}, "thread_id", 80),
        ({"Conversation ID": (NUMBERS // 50).tolist()}, "Conversation ID", 16),
        ({"user": [{"name": f"u{n}"} for n in AT_RANDOM]}, "user.name", 60),
        ({"Faden": THREADS, "score": AT_RANDOM}, "Faden", 80),
        ({"author": AT_RANDOM, "thread": THREADS}, "thread", 80),
        ({"author": AT_RANDOM, "thread_id": NUMBERS.tolist()}, "author", 60),
        ({"thread_id": [t if n % 2 else "0" for n, t in enumerate(THREADS)]}, "thread_id", 480),
        ({"author": [f"a{n}" if n else "[deleted]" for n in NUMBERS % 40]}, "author", 39 + 20),
        ({"source": [f"paper {n % 5}" for n in NUMBERS]}, None, 800),
        ({"town": [f"town {n}" for n in AT_RANDOM]}, None, 800),
        ({"editor": [f"editor of {row['date']}" for row in ROWS]}, None, 800),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else None,
)
def test_the_column_is_chosen(tmp_path, columns, chosen, count):
    corpus = load_rows(tmp_path, with_columns(**columns))
    assert (corpus.facts["columns"].get("cluster"), len(set(corpus.clusters))) == (chosen, count)
    assert any("--cluster-column" in note for note in corpus.facts["notes"]) == bool(chosen)


def test_a_thread_goes_on_in_the_next_file_and_one_file_has_none(tmp_path):
    rows = with_columns(thread_id=THREADS)
    write_csv(tmp_path / "a.csv", rows[:400])
    write_csv(tmp_path / "b.csv", rows[400:])
    write_csv(tmp_path / "c.csv", [{"text": "a text apart", "date": 2003}])
    assert len(set(load(tmp_path).clusters)) == 81


@pytest.mark.parametrize(("name", "chosen"), [("None", None), ("label", "label")])
def test_the_flag_overrules(tmp_path, name, chosen):
    path = write_csv(tmp_path / "a.csv", with_columns(thread_id=THREADS))
    result = CliRunner().invoke(app, [str(path), "--cluster-column", name, "--json"])
    assert json.loads(result.stdout)["columns"].get("cluster") == chosen


@pytest.mark.parametrize("control", [{}, {"shuffle_dates": True, "equal_timesteps": True}])
def test_a_found_column_keeps_threads_whole_and_leaves_the_fingerprint(tmp_path, control):
    rows = with_columns(thread_id=THREADS)
    found, alone = (load_rows(tmp_path, rows, cluster_column=c, **control) for c in (None, "none"))
    assert found.facts["fingerprint"] == alone.facts["fingerprint"]
    codes = found.splits["modeling"].codes
    assert len(set(zip(found.clusters, found.timesteps, codes, strict=True))) == 80
