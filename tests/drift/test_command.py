"""The command, its page, and its twin for notebooks."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from analysis.drift import drift
from analysis.drift.__main__ import app
from tests.drift.planting import plant, steady

FRAME = plant(steady(), "newcomer", 2006, 2011)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("talk.csv", index=False)


def run(*arguments):
    return CliRunner().invoke(app, arguments)


def test_a_real_process_needs_neither_torch_nor_ray():
    command = [sys.executable, "-X", "importtime", "-m", "analysis.drift", "talk.csv", "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "ray"}
    found = json.loads(result.stdout)
    assert (found["change_points"], found["rising"][0]["word"]) == (["2006"], "newcomer")
    assert "The text changed in 2006." in Path(found["page"]).read_text()
    names = {"corpus": "talk", "source": "talk.csv", "page": "talk-drift.html"}
    assert found == drift(FRAME) | names


@pytest.mark.parametrize(("out", "page"), [("a/b.html", "a/b.html"), ("a", "a/index.html")])
def test_the_terminal_gives_the_answers(out, page):
    printed = run("talk.csv", "--out", out).stdout
    assert "Rose:   newcomer (from 2006 on)" in printed
    assert printed.endswith(f"Page: {page}\n")
    assert Path(page).exists()


def test_only_an_earlier_page_is_replaced():
    Path("site").mkdir()
    for name in ("index.html", "index.html.partial"):
        Path("site", name).write_text("<title>How did I change?</title>")
    result = run("talk.csv", "--out", "site")
    assert result.exit_code == 2
    assert "site/index.html is not an earlier page" in result.stderr
    assert Path("site/index.html").read_text() == "<title>How did I change?</title>"
    Path("site/index.html").unlink()
    drift(steady(texts=5)).save("site/index.html")
    Path("site/index.html").chmod(0o600)
    assert run("talk.csv", "--out", "site").exit_code == 0
    assert "newcomer" in Path("site/index.html").read_text()
    assert Path("site/index.html").stat().st_mode & 0o777 == 0o600
    assert {path.name for path in Path("site").iterdir()} == {"index.html", "index.html.partial"}


def test_a_write_that_fails_leaves_the_earlier_page_whole():
    drift(steady(texts=5)).save("page.html")
    earlier = Path("page.html").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) // 2, limits[1]))
    try:
        result = run("talk.csv", "--out", "page.html")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.exit_code, result.stderr[:32]) == (2, "Error: Could not write page.html")
    assert Path("page.html").read_bytes() == earlier
    assert {path.name for path in Path().iterdir()} == {"page.html", "talk.csv"}


def test_a_configurations_budget_samples_nothing():
    Path("a.toml").write_text('budget = "smoke"\n[corpus]\ncorpus = "talk.csv"\nperiod = "3y"')
    found = json.loads(run("--config", "a.toml", "--json").stdout)
    assert (found["texts"], found["period"]) == (len(FRAME), "3 years")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name a corpus"),
        ("absent.csv", "neither a file"),
        ("ptb", "drift needs dates"),
        ("talk.csv --period 100y", "all of it is in 2000"),
        ("talk.csv --text-column year --time-column year", "hold no words"),
        ("talk.csv --cluster-column thread", "no column 'thread'"),
        ("talk.csv --ignore absent.txt", "Could not read the --ignore file"),
        ("talk.csv --group-column party", "no column 'party'"),
        ("talk.csv --group-column file:1", "no two groups"),
        ("talk.csv --group-column file:2", "has no part 2"),
        ("talk.csv --out talk.csv", "Could not write"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    result = run(*arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("texts", "years"),
    [
        (["one", "two"], [2000, 2001]),
        ([f"same {n}" for n in range(40)], [2000, 2001] * 20),
        (["some words here"] * 60 + ["42"], [2000, 2001] * 30 + [2002]),
        ([*steady(years=1).text, "alone"], [2000] * 100 + [2001]),
    ],
    ids=["two words", "one word", "a period without words", "a thin period"],
)
def test_a_tiny_corpus_shows_nothing(texts, years):
    pd.DataFrame({"text": texts, "year": years}).to_csv("tiny.csv")
    printed = run("tiny.csv", "--json").stdout
    found = json.loads(printed, parse_constant=pytest.fail)
    assert found["change_points"] == found["rising"] == found["falling"] == []


def test_a_notebook_shows_the_page_or_the_answers():
    found = drift(FRAME.set_index("year"))
    assert found._repr_html_().startswith("<iframe")
    assert "The text changed in 2006." in found._repr_html_()
    assert "newcomer (from 2006 on)" in repr(found)


def test_any_word_is_counted_and_quoted_as_it_was_written():
    written = "The  U.N.’s Co-Operation—“Ever Closer Union”,\nthey said."
    pd.concat([FRAME, pd.DataFrame({"text": [written], "year": 2003})]).to_csv("talk.csv")
    arguments = "talk.csv", "--word", "Newcomer, bab", "--word", "ever closer union,absent"
    found = json.loads(run(*arguments, "--json").stdout)
    rose, common, rare, absent = found["lookups"]
    assert rose["change"] == {"kind": "rising", "from": "2006", "until": "2011"}
    assert (common["change"], common["verdict"]) == (None, "Its rate did not clearly change.")
    assert common["counts"] == FRAME.text.str.count("bab").groupby(FRAME.year).sum().tolist()
    assert rare["examples"] == [{"period": "2003", "text": written}]
    assert (absent["count"], absent["verdict"]) == (0, "It does not occur.")
    assert "bab: Its rate did not clearly change." in run(*arguments).stdout


@pytest.mark.parametrize("listed", ["newcomer\nold hat", "\ufeffOld Hat\r\n\r\nNEWCOMER, \r\n"])
def test_ignored_words_are_left_out(listed):
    plant(FRAME, "old hat", 2000, 2003).to_csv("talk.csv")
    Path("ignore.txt").write_bytes(listed.encode())
    found = json.loads(run("talk.csv", "--ignore", "ignore.txt", "--json").stdout)
    assert found["change_points"] == found["rising"] == found["falling"] == []


def test_notes_say_how_the_list_of_ignored_words_was_read():
    assert drift(FRAME[::10], ignore="Word\nBab\nbad bab newcomer bak")["notes"][-2:] == [
        'Left out, as --ignore asks: "Bab".',
        'Listed by --ignore, but never used: "Word", "bad bab newcomer bak".',
    ]
