import gzip
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from typer.testing import CliRunner

from corpora.config import read_config, resolve_options
from corpora.inspect import app
from corpora.measures.overview import measure_drift
from study.define.budgets import BUDGETS
from study.define.config_file import read_config_file
from study.define.configuration import resolve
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
    rows = [{"a": f"café {n}", "b": f"0{n}/02/2013", "c": f"k{n}"} for n in (1, 3)]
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
    steady = records([200, 200, 0, 200], longest=60)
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


def test_the_shuffled_baseline_has_as_many_words_as_the_timestep(tmp_path):
    random = np.random.default_rng(0)
    words = [f"w{n}" for n in range(300)]
    rows = [
        {"text": " ".join(random.choice(words, length)), "date": year}
        for year, length in enumerate([5, 5, 60, 5, 5, 5], 2000)
        for _ in range(200)
    ]
    drift = measure_drift(load_rows(tmp_path, rows))
    assert drift["divergence"] == pytest.approx(drift["shuffled"], rel=0.3)


@pytest.mark.parametrize("budget", BUDGETS)
def test_a_budget_and_a_configuration_give_the_studys_options(tmp_path, budget):
    write_csv(tmp_path / "a.csv", records())
    path = tmp_path / "a.toml"
    path.write_text('Seed = 3\n[Corpus]\ncorpus = "a.csv"\nMin-Count = "2"\ntrain_until = 2003\n')
    study = resolve(read_config_file(path), budget)
    assert resolve_options({"period": None}, budget, read_config(path)) == study.corpus


def test_the_unknown_words_are_those_of_the_budget(tmp_path):
    random = np.random.default_rng(0)
    rows = [
        {"text": " ".join(f"w{start + n}" for n in (0, *random.permutation(99) + 1)), "date": year}
        for year in range(2000, 2008)
        for start in range(0, 400, 100)
    ]
    path, config = write_csv(tmp_path / "a.csv", rows), tmp_path / "a.toml"
    config.write_text('corpus = "a.csv"\nbudget = "smoke"\n')
    whole, limited, configured = (
        json.loads(inspect(*arguments, "--json").stdout)["settings"]["prediction"]
        for arguments in ([path], [path, "--budget", "Smoke"], ["--config", config])
    )
    assert (whole["unknown_share"]["test"], limited) == (0, configured)
    # Of 400 equally common words, the first 298 in spelling are known. First words are not scored.
    unknown = sorted(f"w{n}" for n in range(400))[298:]
    scored = [word for word in unknown if int(word[1:]) % 100]
    assert limited["unknown_share"]["test"] == len(scored) / 400
    assert "--budget quick" in inspect(path).stdout
    assert f"{len(scored) / 400:.1%}" in inspect("--config", config).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1", "name a corpus"),
        ("corpus = 3", "corpus is 3"),
        ('corpus = "sotu"\nbudget = "vast"', "unknown budget 'vast'"),
        ('[corpus]\ncorpus = "sotu"\nmin_cont = 2', "did you mean 'min_count'"),
        ('[corpus]\ncorpus = "sotu"\nmin_count = "few"', "corpus.min_count is 'few'"),
        ('[corpus]\ncorpus = "sotu"\nmin_count = 0', "at least 1"),
        ("corpus = sotu", "quotes"),
    ],
)
def test_a_bad_configuration_names_its_cause(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    result = inspect("--config", tmp_path / "a.toml")
    assert result.exit_code == 2
    assert message in result.stderr


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "corpora.inspect", "--help"]
    done = subprocess.run(command, capture_output=True, cwd=Path(__file__).parents[2], check=True)
    assert b"smoke" in done.stdout
    assert b" numpy\n" not in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 5_000 + "]" * 5_000,
        "a = " + "[" * 30 + "]" * 30,
        "a = " + "{b = " * 5_000 + "1" + "}" * 5_000,
        "a." * 5_000 + "b = 1",
        "[" + "'a' . " * 5_000 + "b]",
    ],
    ids=range(5),
)
def test_a_deeply_nested_configuration_is_refused(tmp_path, text):
    (tmp_path / "a.toml").write_text(text)
    result = inspect("sotu", "--config", tmp_path / "a.toml")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "limit of 20" in result.stderr


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("a.csv", "date,text\n2001,a\n2002,", "word "),
        ("a.csv", 'date,text\n2001,a\n2002,"', "word " * 40 + "\r"),
        ("a.jsonl", '{"date": 2001, "text": "a"}\n{"date": 2002, "text": "', 'a \\"b\\" '),
        ("a.json", '[{"date": 2002,\n"text": "', "word " * 40 + "\n"),
    ],
    ids=range(4),
)
def test_an_endless_value_is_refused_before_its_end(tmp_path, monkeypatch, name, start, filler):
    for module in ("files", "json_files"):
        monkeypatch.setattr(f"corpora.readers.{module}.LONGEST_STRETCH", 100_000)
    endless = gzip.compress((start + filler * (8_000_000 // len(filler))).encode(), 1)
    # Whatever reads to the end of this file finds it damaged, and says so instead.
    (tmp_path / f"{name}.gz").write_bytes(endless[:-20])
    result = inspect(tmp_path / f"{name}.gz")
    assert result.exit_code == 2
    assert "limit of 5,000,000 characters" in result.stderr


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("UN debates/TXT", "UN debates"),
        ("minutes/data/raw", "minutes"),
        ("archive/letters", "letters"),
        ("Downloads/TXT", "TXT"),
        ("ann/texts", "texts"),  # her home
    ],
)
def test_a_folder_that_names_a_kind_of_file_does_not_name_the_corpus(
    folder, name, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path / "ann"))
    (tmp_path / folder).mkdir(parents=True)
    write_csv(tmp_path / folder / "part.csv", records())
    assert json.loads(inspect(tmp_path / folder, "--json").stdout)["name"] == name


def test_a_corpus_can_be_named(tmp_path):
    path = write_csv(tmp_path / "a.csv", records())
    assert (
        json.loads(inspect(path, "--name", "Club notes", "--json").stdout)["name"] == "Club notes"
    )
    assert "--name '../up' must suit a folder" in inspect(path, "--name", "../up").stderr


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("corpora.options", {"numpy", "pandas", "pydantic"}),
        ("corpora.splits.staleness", {"backports.zstd", "pandas", "pyarrow", "pydantic"}),
    ],
)
def test_what_models_and_commands_import_needs_no_reader(module, unwanted):
    command = [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"]
    loaded = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert not unwanted.intersection(loaded.split())
