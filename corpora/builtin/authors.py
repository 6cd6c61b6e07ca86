"""The `s2` and `nyt` corpora are read in the form in which the paper's authors published them."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from corpora.builtin.downloads import Published, fetch
from corpora.dataset import END, SPECIAL_WORDS, TEST, TRAIN, UNUSED, VALID
from corpora.errors import InputError
from corpora.options import CorpusOptions
from corpora.readers.columns import Columns
from corpora.readers.files import File, archive_files, as_text, reading
from corpora.readers.json_files import read_json
from corpora.readers.source import (
    Source,
    from_tables,
    read_files,
    read_source,
    refuse_column_options,
)

_GITHUB = "https://raw.githubusercontent.com/edouardelasalles"
S2 = Published(
    "s2",
    f"{_GITHUB}/drlm/74bb4856d85a83a6fae1a6ff6e4990fb31c91ae8/data/S2",
    {
        "corpus.json": "d90e83a3cb6ea2b0fe676d4bb637fe9facef811f",
        "pred_train.txt": "4fe66823c74a935e0e9c3ec3ee457c08c5c21f66",
        "pred_val.txt": "311eaf7dbb1215a5a9e4a6611bb87ef8cfa51b63",
        "pred_test.txt": "283915f6181fb05cf12a55bb5f34fd271d84b057",
        "model_train.txt": "05ebc3ae56079e6b358df7e31c5c28694e174271",
        "model_val.txt": "ac9d6eb3e306798792e41aa3baec1ad9e0b9d582",
        "model_test.txt": "debb25738fd23df652fffd23de09d57eeb8d81db",
    },
)
NYT = Published(
    "nyt",
    f"{_GITHUB}/dar/6c0c7e936379eecafc539a719aab7061f722ae36/data",
    {"nyt.tar.gz": "e916a9819fa6329c9f63873d20c53acd498dcee0"},
)
_NAMES = {"id": "id", "text": "text texts", "time": "timestep"}


def read_s2(options: CorpusOptions) -> Source:
    """Read the authors' titles and split lists, or Semantic Scholar's records."""
    folder = options.path.parent if options.path.name == "corpus.json" else options.path
    lists = [folder / name for name in S2.blob_ids if name != "corpus.json"]
    if options.data and not any(path.is_file() for path in lists):
        return read_files(options, "entities", (1985, 2017))
    refuse_column_options(options)
    folder, name = (folder, str(folder)) if options.data else fetch(S2)
    columns = Columns(("id", "text", "time"), usual=_NAMES)
    source = replace(
        read_source(folder / "corpus.json", columns, None), name=name, pretokenised=True
    )
    for setting, prefix in (("prediction", "pred"), ("modeling", "model")):
        source.rows[setting] = _listed_splits(source, folder, prefix, setting)
    source.notes.append("The splits follow the lists that came with corpus.json.")
    # The authors' loader appends no end token, so their figures count one only if the file has it.
    source.scores_ends = bool(
        source.rows["text"].str.strip().str.endswith(SPECIAL_WORDS[END]).any()
    )
    if not source.scores_ends:
        source.notes.append(
            "The titles hold no end token, so none is scored, as in the authors' own evaluation."
        )
    original = S2.matches((folder / name).read_bytes() for name in S2.blob_ids)
    return _finish(source, original, 1985, "Semantic Scholar")


def read_nyt(options: CorpusOptions) -> Source:
    """Read the authors' archive of headlines, or files of the NYT Archive API."""
    archive = options.path / "nyt.tar.gz" if options.path.is_dir() else options.path
    is_archive = archive.is_file() and archive.name.lower().endswith((".tar.gz", ".tgz", ".tar"))
    if options.data and not is_archive:
        return read_files(options, "section_name section", (1990, 2015))
    refuse_column_options(options)
    name = str(archive)
    if not options.data:
        folder, address = fetch(NYT)
        archive, name = folder / "nyt.tar.gz", f"{address}/nyt.tar.gz"
    return _read_archive(archive, name)


def _read_archive(archive: Path, name: str) -> Source:
    columns, tables = Columns(("text", "time"), ("id",), usual=_NAMES), []
    with ExitStack() as stack:
        for file in sorted(archive_files(File.at(archive), stack), key=lambda file: file.place):
            with reading(file.place), file.open_raw() as stream:
                # The archive's other files, such as lists of ids, hold no such records.
                if b'"timestep"' in stream.readline(1_000_000):
                    stream.seek(0)
                    tables.append(read_json(as_text(stream, None), columns, file.place))
    if not tables:
        raise InputError(f"{archive} holds no JSON Lines of id, texts, authors and timestep.")
    source = from_tables(name, tables)
    if "id" in source.rows:
        # The archive holds the corpus once for each of the authors' tasks.
        ids = source.rows["id"]
        source.drop((ids.duplicated() & (ids != "")).to_numpy(), "repeated id")
    if original := NYT.matches([archive.read_bytes()]):
        source.notes.append(
            "This is the authors' NYT corpus from a later paper: close to the one in the "
            "published tables, but not the same."
        )
    return _finish(source, original, 1990, "The New York Times")


def _listed_splits(source: Source, folder: Path, prefix: str, setting: str) -> np.ndarray:
    ids = pd.Index([key.strip() for key in source.rows["id"]], dtype=object)
    codes = np.full(len(ids), UNUSED)
    for code, part in ((TRAIN, "train"), (VALID, "val"), (TEST, "test")):
        path = folder / f"{prefix}_{part}.txt"
        with reading(path):
            listed = set(filter(None, map(str.strip, path.read_text("utf-8-sig").splitlines())))
        if unknown := listed.difference(ids):
            source.notes.append(f"{path.name} lists {len(unknown):,} ids that corpus.json lacks.")
        members = ids.isin(listed)
        if repeated := int((members & (codes != UNUSED)).sum()):
            source.notes.append(
                f"{path.name} repeats {repeated:,} ids of an earlier split, where they stay."
            )
        codes[members & (codes == UNUSED)] = code
    if unused := int((codes == UNUSED).sum()):
        source.notes.append(f"The {setting} lists leave out {unused:,} documents.")
    return codes


def _finish(source: Source, original: bool, first_year: int, owner: str) -> Source:
    steps = pd.to_numeric(source.rows["time"], errors="coerce")
    if steps.max() < 1000:  # counted from the corpus's first year
        years = (steps - steps.min() + first_year).map("{:.0f}".format)
        source.rows["time"] = years.astype(object)
    source.authors_format, source.original = True, original
    if original:
        source.credit = f"{owner}, as prepared by Delasalles, Lamprier and Denoyer"
    else:
        source.name += " (in the authors' format, but not their original data)"
        source.notes.append("These files are not the authors' original: their checksums differ.")
    return source
