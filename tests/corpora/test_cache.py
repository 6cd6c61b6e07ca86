"""The cache gives exactly what reading would, or nothing."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

from corpora import cache, rows
from corpora.cache import Entry
from corpora.errors import InputError
from corpora.inspect import app
from corpora.loading import load_corpus
from corpora.measures.overview import examine
from corpora.options import CorpusOptions
from tests.corpora.helpers import load, records, texts, write_csv


@pytest.fixture(autouse=True)
def small_files_count(monkeypatch):
    monkeypatch.setattr(cache, "FEWEST_BYTES", 1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "texts").mkdir()
    write_csv(tmp_path / "texts" / "a.csv", records())
    return tmp_path / "texts"


@pytest.fixture
def readings(monkeypatch):
    """This lists each time that files are really read."""
    calls, read = [], rows.read_rows
    monkeypatch.setattr(rows, "read_rows", lambda *given: calls.append(given) or read(*given))
    return calls


def entries(tmp_path):
    return sorted((tmp_path / "cache" / "prepared").glob("*"))


def everything(corpus):
    arrays = [corpus.dataset(setting).to_plain() for setting in corpus.settings]
    plain = [(facts, [(a.dtype, a.tobytes()) for a in named.values()]) for facts, named in arrays]
    return json.dumps(examine(corpus)), plain


def uncached(path, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(cache.LIMIT, "0")
        return everything(load(path, **options))


@pytest.mark.parametrize(
    ("options", "read_again"),
    [
        ({}, False),
        ({"max_tokens": 300}, False),
        ({"max_vocabulary": 6}, False),
        ({"min_count": 1}, False),
        ({"max_length": 3}, False),
        ({"subwords": 300}, False),
        ({"seed": 1}, True),
        ({"period": "2y"}, True),
        ({"label_column": "none"}, True),
        ({"rewind": 1}, True),
    ],
)
def test_other_options_get_their_own_result(folder, readings, options, read_again):
    expected = uncached(folder, **options)
    readings.clear()
    everything(load(folder))
    assert everything(load(folder, **options)) == everything(load(folder, **options)) == expected
    assert len(readings) == 1 + read_again


def test_a_second_look_builds_no_dataset_and_whole_texts_stay_whole(folder, monkeypatch):
    first = examine(load(folder, max_length=3))
    whole = load_corpus(CorpusOptions(str(folder), max_length=3), whole_texts=True)
    assert sum(whole.describe()["settings"]["modeling"]["documents"].values()) == 160
    monkeypatch.delattr("corpora.corpus.Corpus._build")
    assert examine(load(folder, max_length=3)) == first


def edit_in_place(path, old=b"alpha", new=b"omega"):
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: edit_in_place(folder / "a.csv"),
        lambda folder: write_csv(folder / "b.csv", records(seed=1)),
        lambda folder: (folder / "notes.pdf").write_text("unread, but named"),
        lambda folder: edit_in_place(folder.parent / "labels.csv", b"red", b"tan"),
    ],
)
def test_a_changed_file_is_read_again(folder, change):
    labels = {"label_file": str(write_csv(folder.parent / "labels.csv", records()))}
    before = everything(load(folder, **labels))
    change(folder)
    assert everything(load(folder, **labels)) == uncached(folder, **labels) != before


def test_a_file_that_changes_while_it_is_read_is_not_kept(folder, monkeypatch):
    read = rows.read_rows
    with monkeypatch.context() as patch:
        patch.setattr(rows, "read_rows", lambda *a: edit_in_place(folder / "a.csv") or read(*a))
        load(folder)
    edit_in_place(folder / "a.csv", b"omega", b"alpha")
    assert "omega" not in " ".join(texts(load(folder)))


@pytest.mark.parametrize(
    ("name", "other"),
    [("_CODE", [("rows.py", "0")]), ("version", lambda _: "0"), ("this_year", lambda: 2100)],
)
def test_other_code_or_another_year_reads_again(folder, readings, monkeypatch, name, other):
    load(folder)
    monkeypatch.setattr(cache, name, other)
    load(folder)
    assert len(readings) == 2


def test_no_damage_gives_another_value(tmp_path):
    entry = Entry("a")
    entry.write({"words": ["x"]}, {"values": np.arange(20)})
    [path] = entries(tmp_path)
    whole, missed = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 3]) + whole[place + 1 :])
        missed += (found := entry.read()) is None
        assert not found or (found[0], list(found[1]["values"])) == ({"words": ["x"]}, [*range(20)])
    assert 0.5 < missed / len(whole) < 1  # a zip file has bytes that nothing reads
    path.write_bytes(whole)
    path.rename(path.with_name("b.driftstudy.npz"))
    assert Entry("b").read() is None


def test_damaged_entries_are_made_again(folder, tmp_path, readings):
    expected = everything(load(folder))
    for path in entries(tmp_path):
        path.write_bytes(path.read_bytes()[:-30])
    assert everything(load(folder)) == everything(load(folder)) == expected
    assert len(readings) == 2


def test_a_cache_that_cannot_be_written_is_skipped(folder, tmp_path, monkeypatch):
    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    expected = uncached(folder)
    assert not entries(tmp_path)
    (tmp_path / "cache").write_text("a file is in the way")
    assert everything(load(folder)) == expected
    (tmp_path / "cache").unlink()
    monkeypatch.setattr(np, "savez", disk_full)
    assert everything(load(folder)) == expected
    assert not entries(tmp_path)


def test_commands_at_once_agree_and_leave_private_entries(folder, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: everything(load(folder)), range(6)))
    assert found == [uncached(folder)] * 6
    assert {(p.suffix, p.stat().st_mode & 0o777) for p in entries(tmp_path)} == {(".npz", 0o600)}


def test_the_least_recently_used_entries_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.LIMIT, "3.5e-4")
    arrays = {"values": np.zeros(100_000, np.int8)}
    for key in "abc":
        Entry(key).write(None, arrays)
    entries(tmp_path)[0].with_name("killed.driftstudy.partial").write_bytes(b"x")
    for age, path in enumerate(entries(tmp_path)):
        os.utime(path, (0, 0 if path.suffix == ".partial" else 1 + age))
    assert Entry("a").read()
    Entry("d").write(None, arrays)
    Entry("e").write(None, {"values": np.zeros(400_000, np.int8)})
    assert [path.name[0] for path in entries(tmp_path)] == ["a", "c", "d"]


def test_the_users_own_files_are_never_evicted(folder, tmp_path, monkeypatch):
    monkeypatch.setenv(cache.LIMIT, "1e-4")
    prepared = tmp_path / "cache" / "prepared"
    prepared.mkdir(parents=True)
    own = {prepared / name for name in ("vectors.npz", f"{'0' * 64}.npz", "notes.partial")}
    for path in own:
        path.write_bytes(bytes(200_000))
    assert CliRunner().invoke(app, [str(folder)]).exit_code == 0
    assert own < set(entries(tmp_path))


@pytest.mark.parametrize("typed", ["lots", "-1", "nan"])
def test_a_bad_limit_is_named(folder, monkeypatch, typed):
    monkeypatch.setenv(cache.LIMIT, typed)
    with pytest.raises(InputError, match=f"DRIFTSTUDY_CACHE_GB is '{typed}'"):
        load(folder)
