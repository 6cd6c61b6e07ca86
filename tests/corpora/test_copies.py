"""Copies count once, and texts that differ are left alone."""

import re
from itertools import combinations

import numpy as np
import pytest
from typer.testing import CliRunner

from corpora.copies import COPIES, PASSAGES, find_originals
from corpora.errors import InputError
from corpora.fingerprint import row_hashes
from corpora.inspect import app
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.text.tokeniser import Tokeniser
from tests.corpora import mirror
from tests.corpora.helpers import load, load_rows, prose, records, strings, texts, write_csv

STORY = "Harbour council approves longer ferry timetable after winter storms"
REPOSTS = [
    "{upper}",
    "“{text}!”",
    "{text} https://t.co/a{n}",
    "RT @user_{n}: {text}",
    "{text} via @u{n}",
    "BREAKING: {text}",
    "{text} - The Daily Paper",
    "{text} ({n})",
    "UPDATE {n}-{text} | Wire",
    "look at this {text}",
    "{text} #tag{n} #news",
]


def originals(texts, untested=None, **tokeniser):
    words = Tokeniser(links=True, **tokeniser)(texts)
    return find_originals(words, row_hashes(words), len(texts) if untested is None else untested)


def reposts(form, text, count):
    return [form.format(text=text, upper=text.upper(), n=n) for n in range(count)]


@pytest.mark.parametrize("form", REPOSTS)
@pytest.mark.parametrize(("count", "with_original"), [(1, True), (30, True), (30, False)])
def test_reposts_are_one_family(form, count, with_original):
    family = reposts(form, STORY, count) + [STORY] * with_original
    found = originals(prose(1_000) + family)
    assert found.tolist() == [*range(1_000), *[1_000] * len(family)]


@pytest.mark.parametrize(
    ("first", "second", "are_copies"),
    [
        ("Ferry timetable", "Ferry timetable - Wire", True),
        (STORY, STORY.replace("longer", "shorter"), True),
        (STORY, STORY.replace("longer ", ""), True),
        ("Ferry timetable", "Ferry timetable angers island farmers", False),
        ("Harbour briefing: ferry timetable changes", "Harbour briefing: storms close pier", False),
        ("What islanders need to know about ferries", "What islanders need from storms", False),
        (STORY, " ".join(reversed(STORY.split())), False),
        ("@ada", "@bo", False),
    ],
)
def test_pairs(first, second, are_copies):
    assert (originals([*prose(1_000), first, second])[-1] == 1_000) == are_copies


def test_pretokenised_text_has_its_case_links_and_handles_too():
    found = originals(["Fine day", "@ada fine day, http://a.b/c", "fine days"], pretokenised=True)
    assert found.tolist() == [0, 0, 2]


def test_a_long_text_is_known_under_edits_and_a_new_opening():
    *others, text, opening = prose(42, words=(600, 601))
    edited = ["changed" if n % 40 == 0 else word for n, word in enumerate(text.split())]
    found = originals([text, *others, " ".join(opening.split()[:60] + edited[:-50])])
    assert found.tolist() == [*range(41), 0]


def test_a_stock_footer_makes_no_copies():
    footer = " ".join(prose(3, seed=1))
    assert len(set(originals([f"{text} {footer}" for text in prose(500)]))) == 500


@pytest.mark.parametrize("vocabulary", [4, 12, 60])
def test_stretches_that_a_small_vocabulary_shares_by_chance_make_no_copies(vocabulary):
    random = np.random.default_rng(0)
    rows = [random.integers(vocabulary, size=random.integers(3, 60)) for _ in range(2_000)]
    texts = [" ".join(f"w{n}" for n in row) for row in rows]
    assert len(set(originals(texts))) == len(set(texts))


def test_pairing_finds_what_comparing_all_pairs_does():
    random, texts = np.random.default_rng(0), prose(300, words=(8, 30))
    texts += [f"{texts[n]} extra{random.integers(99)}" for n in random.integers(300, size=100)]
    texts = random.permutation(texts).tolist()
    found, cores = originals(texts), [text.split(" extra")[0] for text in texts]
    assert all(
        (found[a] == found[b]) == (cores[a] == cores[b]) for a, b in combinations(range(400), 2)
    )


def test_later_text_links_no_two_earlier_texts():
    first, second, *others = prose(500, words=(12, 13))
    texts = [first, second, *others, f"{first} {second}"]
    assert originals(texts)[[1, 500]].tolist() == [0, 0]
    assert originals(texts, untested=500)[[1, 500]].tolist() == [1, 0]


def test_the_size_of_blocks_changes_nothing(monkeypatch):
    texts = prose(100) + [text for form in REPOSTS for text in reposts(form, STORY, 2)] + ["!"]
    whole = originals(texts).tolist()
    for module in ("dataset", "text.stretches"):
        monkeypatch.setattr(f"corpora.{module}.BLOCK", 11)
    assert originals(texts).tolist() == whole


def test_whole_texts_keep_a_copy_at_random_and_as_it_was_written(tmp_path, monkeypatch):
    monkeypatch.setattr("corpora.cache.FEWEST_BYTES", 1)
    rows = [
        {"text": f"RT @u{year}: {text}", "date": f"{year}-03-01"}
        for text in prose(400)
        for year in range(2001, 2005)
    ]
    options = CorpusOptions(str(write_csv(tmp_path / "a.csv", rows)), period="year")
    corpus, cached = (load_corpus(options, whole_texts=True) for _ in range(2))
    assert corpus.facts["dropped"] == {COPIES: 1_200}
    kept = np.bincount(corpus.timesteps)
    assert kept.min() > 70
    assert list(corpus.facts["copies_by_period"].values()) == list(400 - kept)
    days = corpus.written["time"].to_numpy().astype("datetime64[D]").astype(str)
    assert all(
        {"text": t, "date": d} in rows for t, d in zip(corpus.written["text"], days, strict=True)
    )
    assert set(corpus.written["copies"]) == {3}
    assert cached.written.to_dict() == corpus.written.to_dict()


@pytest.fixture(scope="module")
def reposted(tmp_path_factory):
    """Each of 60 stories starts with a word of its own, and is reposted in every form and year."""
    random, texts = np.random.default_rng(0), prose(900, words=(8, 14))
    texts += [
        form.format(text=f"story{k} {story}", upper=f"STORY{k} {story.upper()}", n=k)
        for k, story in enumerate(prose(60, words=(8, 14), seed=1))
        for form in REPOSTS
    ]
    rows = [{"text": text, "date": 2001 + random.integers(12)} for text in texts]
    return write_csv(tmp_path_factory.mktemp("reposted") / "a.csv", rows)


@pytest.mark.parametrize("options", [{}, {"shuffle_dates": True}, {"rewind": 2}], ids=str)
def test_no_story_is_left_twice_for_any_setting_to_leak(reposted, options):
    corpus = load(reposted, **options)
    stories = [word for row in strings(corpus.words) for word in row if word.startswith("story")]
    assert (len(stories), len(set(stories))) == (60, 60)
    assert corpus.facts["dropped"] == {COPIES: 600}


def test_inspect_counts_the_copies_under_dropped(reposted):
    printed = CliRunner().invoke(app, [str(reposted)]).stdout
    assert re.search(r"Dropped +copy of another text: 600\n", printed)


def test_the_earliest_copy_is_kept_and_the_fingerprint_knows_them_all(tmp_path):
    rows = [*records(), {"text": STORY, "date": 2006}, {"text": f"RT @a: {STORY}", "date": 2002}]
    corpus = load_rows(tmp_path, rows)
    assert [
        t for t, text in zip(corpus.timesteps, texts(corpus), strict=True) if "ferry" in text
    ] == [2]
    del rows[-2]
    assert load_rows(tmp_path, rows).facts["fingerprint"] != corpus.facts["fingerprint"]


def test_a_corpus_of_one_text_names_the_cause(tmp_path):
    corpus = load_rows(tmp_path, [row | {"text": "no comment"} for row in records()])
    with pytest.raises(InputError, match=r"\(159\) were dropped as copies"):
        corpus.dataset("prediction")


def test_a_passage_that_long_texts_share_is_kept_once(tmp_path):
    passage, *own = prose(9, words=(600, 601))
    quoted = [f"quoted{n}{word}" for n, word in enumerate(passage.split()[:200])]
    rows = [
        {
            "text": " ".join(text.split()[: 70 * n] + quoted + text.split()[70 * n :]),
            "date": 2000 + n,
        }
        for n, text in enumerate(own)
    ]
    corpus = load_rows(tmp_path, rows, max_length=50)
    documents = zip(strings(corpus.words), corpus.timesteps, strict=True)
    later = [np.char.startswith(words, "quoted").mean() for words, t in documents if t]
    assert max(later) < 0.7
    assert len(later) + corpus.facts["dropped"][PASSAGES] == 7 * 16
    assert len(later) >= 7 * 12
    assert corpus.facts["documents_read"] == len(corpus.timesteps)  # or it would be called a sample


def test_running_text_loses_the_held_out_lines_that_copy_others(tmp_path):
    lines = prose(300)
    parts = {
        "train": lines[:200] * 2,
        "valid": lines[195:250],
        "test": [f"{lines[0]} (1)", *lines[250:]],
    }
    for name, part in parts.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(part))
    for corpus, sizes in (
        (load(tmp_path), (400, 50, 50)),
        (load("ptb", data=str(tmp_path)), (400, 55, 51)),
    ):
        data = corpus.dataset("static")
        assert (len(data.train), len(data.valid), len(data.test)) == sizes


def test_the_published_splits_of_s2_keep_their_copies(tmp_path):
    rows = [row | {"text": f"title {n % 7}"} for n, row in enumerate(mirror.made_up_records())]
    found = load("s2", data=str(mirror.write_s2(tmp_path / "s2", rows))).describe([])
    assert (found["documents"], found["dropped"]) == (480, {})
    assert load("s2", data=str(tmp_path / "s2"), train_until="1987").facts["dropped"] == {
        COPIES: 473
    }


def test_a_dropped_copy_renumbers_no_other_text(tmp_path):
    rows = records()
    rows[5]["text"] = rows[2]["text"]
    assert load_rows(tmp_path, rows).ids.tolist() == [n for n in range(160) if n != 5]
