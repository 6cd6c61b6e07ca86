import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from typer.testing import CliRunner

from corpora.bench import prepare, write_titles
from corpora.inspect import app
from corpora.measures.drift import measure_drift
from tests.corpora.helpers import load_rows, records, write_csv


def inspect(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_json_from_a_real_process_without_torch(tmp_path):
    path = write_csv(tmp_path / "a.csv", records())
    command = [sys.executable, "-X", "importtime", "-m", "corpora.inspect", path, "--json"]
    command += ["--period", "2y", "--train-until", "2001"]
    done = subprocess.run(command, capture_output=True, cwd=Path(__file__).parents[2], check=True)
    found = json.loads(done.stdout)
    assert (found["documents"], found["timesteps"]) == (160, [40] * 4)
    assert found["settings"]["prediction"]["train_timesteps"] == 1
    assert b" torch\n" not in done.stderr


def test_every_flag_reaches_the_reader(tmp_path):
    rows = [{"a": "café", "b": f"0{n}/02/2013", "c": f"k{n}"} for n in (1, 3)]
    path = write_csv(tmp_path / "a.csv", rows, "cp1252")
    flags = "--text-column a --time-column b --label-column c --encoding cp1252 --date-order mdy"
    result = inspect("nyt", "--data", path, "--period", "month", "--json", *flags.split())
    found = json.loads(result.stdout)
    assert (found["timesteps"], found["labels"]) == ([1, 0, 1], ["k1", "k3"])


def test_users_text_stays_text(tmp_path):
    rows = [row | {"label": f"\x1b[2J[bold]{row['label']}"} for row in records()]
    result = inspect(write_csv(tmp_path / "a.csv", rows))
    assert r"\x1b[2J[bold]red" in result.stdout
    assert "\x1b" not in result.stdout


def test_a_corpus_too_small_to_study_is_still_shown(tmp_path):
    result = inspect(write_csv(tmp_path / "a.csv", records([1])))
    assert result.exit_code == 0
    assert result.stdout.count("Too few timesteps") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv is neither a file, a folder nor a built-in corpus (sotu,"),
        (["s2", "--data", "absent"], "no file or folder absent"),
        (["s2"], "--corpus sotu"),
        (["sotu", "--text-column", "body"], "fixed columns"),
        ([".", "--data", "."], "--data goes with a built-in"),
        (["x" * 5_000], "cannot be read"),
    ],
    ids=range(6),
)
def test_bad_input_gives_one_line_and_status_2(arguments, message):
    result = inspect(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_drift_is_found_where_it_was_planted(tmp_path):
    steady = records([200, 200, 0, 200])
    moving = [r | {"text": r["text"] + (" old" if r["date"] < "2001" else " new")} for r in steady]
    none, some = (
        measure_drift(load_rows(tmp_path, [r | {"text": r["text"].split(" ", 1)[1]} for r in rows]))
        for rows in (steady, moving)
    )
    assert (none["rising"], some["rising"], some["falling"]) == ([], ["new"], ["old"])
    assert none["divergence"][0] < 3 * none["shuffled"][0]
    assert some["divergence"][0] > 10 * some["shuffled"][0]
    assert some["divergence"][2] is None

    first, whole = (
        Counter(word for row in rows for word in row["text"].split()[1:])
        for rows in (moving[:200], moving)
    )
    distance = jensenshannon(*np.array([[first[w], whole[w]] for w in whole]).T, base=2)
    assert some["divergence"][0] == pytest.approx(distance**2, abs=1e-6)


def test_the_benchmark_prepares_every_title(tmp_path):
    write_titles(tmp_path / "titles.jsonl", 1_000)
    assert prepare(tmp_path / "titles.jsonl")["documents"] == 1_000
