import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from corpora.dataset import SPLITS, UNKNOWN
from corpora.errors import InputError
from corpora.inspect import app
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from tests.corpora.mirror import mirror_environment, serve
from tests.running import LINES, running_lines, write_running_text

PTB = Path(__file__).parents[3] / "shared" / "data" / "ptb"
needs_ptb = pytest.mark.skipif(not PTB.exists(), reason="needs the Penn Treebank")


def load(path, **options):
    return load_corpus(CorpusOptions(str(path), **options))


def facts(path, **options):
    return load(path, **options).describe()["settings"]["static"]


def use_mirror(monkeypatch, address, cache, **changes):
    for key, value in (mirror_environment(address, cache) | changes).items():
        monkeypatch.setenv(key, value)


def test_each_split_is_its_file_in_order_with_an_end_after_each_line(running_text):
    data = load(running_text, min_count=1).dataset("static")
    seen = {"<eos>", *(running_text / "train.txt").read_text().split()}
    for split in SPLITS:
        written = (running_text / f"{split}.txt").read_text().replace("\n", " <eos> ").split()
        assert [data.vocabulary[token] for token in getattr(data, split).tokens] == [
            word if word in seen else "<unk>" for word in written
        ]


def test_clusters_are_blocks_of_consecutive_lines_within_a_split(running_text):
    data = load(running_text).dataset("static")
    clusters = [getattr(data, split).clusters for split in SPLITS]
    assert (np.diff(np.concatenate(clusters)) >= 0).all()
    assert [len(set(part)) for part in clusters] == [30] * 3
    assert len(set(np.concatenate(clusters))) == 90


@pytest.mark.parametrize(
    ("names", "saved", "options"),
    [
        (("Train.TXT", "Dev.txt", "TEST.txt"), lambda text: text.upper().encode(), {}),
        (("wiki.train.tokens", "wiki.valid.tokens", "wiki.test.tokens"), str.encode, {}),
        (("test_1.train", "test_1.val", "test_1.test"), str.encode, {}),
        (("train.txt.gz", "validation.gz", "test.gz"), lambda t: gzip.compress(t.encode()), {}),
        (SPLITS, lambda text: text.replace("\n", " \r\n\r\n").encode("utf-8-sig"), {}),
        (SPLITS, lambda text: text.replace("\n", "\r").rstrip().encode(), {}),
        (SPLITS, lambda text: text.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_files_as_people_save_them_give_the_same_data(
    running_text, tmp_path, names, saved, options
):
    for split, name in zip(SPLITS, names, strict=True):
        (tmp_path / name).write_bytes(saved((running_text / f"{split}.txt").read_text()))
    (tmp_path / "README.txt").write_text("About these files")
    assert facts(tmp_path, **options)["fingerprint"] == facts(running_text)["fingerprint"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("valid.txt", None, "no validation text"),
        ("dev.txt", b"words", "Both dev.txt and valid.txt"),
        ("test.txt", b" \n\n", "holds no text"),
        ("test.txt", "café".encode("cp1252"), "--encoding"),
        ("test.txt", "words".encode("utf-16-le"), "--encoding"),
    ],
)
def test_a_faulty_folder_is_refused_with_its_cause(running_text, tmp_path, name, content, cause):
    file = shutil.copytree(running_text, tmp_path / "copy") / name
    file.unlink() if content is None else file.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load(file.parent)


def test_options_and_settings_of_the_other_kind_of_corpus_are_refused(running_text, planted_file):
    with pytest.raises(InputError, match="period does not apply"):
        load(running_text, period="year")
    with pytest.raises(InputError, match="needs dates"):
        load(running_text).dataset("prediction")
    with pytest.raises(InputError, match="is for running text"):
        load(planted_file).dataset("static")


def test_a_folder_with_tables_is_still_a_dated_corpus(planted_file, tmp_path):
    shutil.copy(planted_file, write_running_text(tmp_path / "both"))
    assert load(tmp_path / "both", max_dropped=50).settings == ("prediction", "modeling")


def test_text_with_unk_is_taken_as_it_is(tmp_path):
    folder = write_running_text(tmp_path / "text", train=["U.S. <unk> N"], test=["<unk> U.S."])
    data = load(folder).dataset("static")
    assert data.vocabulary == ("<unk>", "<eos>", "N", "U.S.")
    assert data.test.tokens.tolist() == [UNKNOWN, 3, 1]


def test_one_endless_line_is_cut_into_pieces(tmp_path):
    folder = write_running_text(tmp_path / "text", test=[" ".join(running_lines(600, 5))])
    assert facts(folder)["documents"]["test"] == 5


@pytest.mark.parametrize("max_tokens", [None, 2_000])
def test_test_text_changes_nothing_else_and_a_sample_is_a_prefix(
    running_text, tmp_path, max_tokens
):
    other = write_running_text(tmp_path / "other", test=["<unk> new words"] * 999)
    first, second = (
        load(p, max_tokens=max_tokens).dataset("static") for p in (running_text, other)
    )
    np.testing.assert_equal(first.without_test().to_plain(), second.without_test().to_plain())
    assert first.train.ids.tolist() == list(range(len(first.train)))
    assert len(first.train) == LINES["train"] or 1_600 <= len(first.train.tokens) < 1_612


def test_inspect_shows_running_text_without_a_timeline(running_text):
    result = CliRunner().invoke(app, [str(running_text)])
    assert result.exit_code == 0
    assert "static" in result.output
    assert "Drift" not in result.output


def test_ptb_from_a_mirror_is_checked_unless_it_is_trusted(tmp_path, monkeypatch):
    with serve(write_running_text(tmp_path / "served", "ptb.{}.txt")) as address:
        use_mirror(monkeypatch, address, tmp_path / "cache", DRIFTSTUDY_TRUST_MIRROR="0")
        with pytest.raises(InputError, match="not the published file"):
            load("ptb")
        use_mirror(monkeypatch, address, tmp_path / "cache")
        described = load("ptb").describe()
    assert described["settings"]["static"]["documents"] == LINES
    assert not described["original_source"]


@needs_ptb
def test_the_real_ptb_has_its_published_size_however_it_arrives(tmp_path, monkeypatch):
    for file in PTB.glob("*.gz"):
        (tmp_path / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    with serve(tmp_path) as address:
        use_mirror(monkeypatch, address, tmp_path / "cache", DRIFTSTUDY_TRUST_MIRROR="0")
        downloaded, local = load("ptb").describe(), load("ptb", data=str(PTB)).describe()
    assert downloaded["settings"] == local["settings"]
    assert local["original_source"]
    static = local["settings"]["static"]
    assert static["tokens"] == {"train": 929_589, "valid": 73_760, "test": 82_430}
    assert static["vocabulary"] == 10_000
