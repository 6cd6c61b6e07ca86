"""The built-in corpora, and the recipe for a user's own files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from corpora.builtin.authors import NYT, S2, read_nyt, read_s2
from corpora.builtin.downloads import Published, fetch
from corpora.builtin.speeches import read_speeches
from corpora.errors import InputError
from corpora.options import CorpusOptions
from corpora.readers.columns import USUAL_NAMES, plain_name
from corpora.readers.source import (
    Source,
    join_label_file,
    labels_declined,
    read_source,
    wanted_columns,
)
from corpora.readers.split_files import PTB, holds_running_text, read_split_files

_LONGEST_LINE = 1_000  # words
_SUBREDDITS = """AmericanPolitics business classicfilms Clojure coding cogsci compsci cpp crypto
Database designthought django dotnet Economics economy emacs energy entertainment environment
Equality evolution FinancialPlanning firefox food2 freeculture Freethought gadgets git government
Green hardware haskell Health howto indepthstories Intelligence kde language Learnmusic lectures
linux linux4noobs lisp lists MachineLearning math moviecritic netsec nonprofit obama offbeat
opensource osx Outdoors perl philosophy PhilosophyofScience PHP productivity programming Python
religion ReverseEngineering robotics ruby scala science2 SelfSufficiency socialmedia software
SomebodyMakeThis Survivalist tech Transhuman vim web_design WebGames wikipedia women xkcd"""
REDDIT = Published(
    "reddit",
    "https://raw.githubusercontent.com/umbrae/reddit-top-2.5-million/"
    "d0efcade504b8ed735a48ddc2b15552fa924c9d9/data",
    {f"{name}.csv": None for name in _SUBREDDITS.split()},
)


@dataclass(frozen=True)
class Recipe:
    name: str
    reader: Callable[[CorpusOptions], Source]
    period: str | None = None  # None suits the period to the dates
    min_count: int = 3
    max_length: int = 128
    most_labels: int | None = None
    running: bool = False  # one text without dates, in a file for each split

    def read(self, options: CorpusOptions) -> Source:
        source = self.reader(options)
        if options.label_file and not labels_declined(options):
            join_label_file(source, _path(options.label_file), options)
        return source

    def origin(self, source: Source) -> dict[str, Any]:
        """The start of a corpus's description."""
        return {
            "name": self.name,
            "builtin": self.name if BUILTINS.get(self.name) is self else None,
            "source": source.name,
            "original_source": source.original,
            "credit": source.credit,
            "columns": source.columns,
        }


def find_recipe(options: CorpusOptions) -> Recipe:
    if options.corpus.lower() in BUILTINS:
        return BUILTINS[options.corpus.lower()]
    path, names = _path(options.corpus), ", ".join(BUILTINS)
    if not path.exists():
        raise InputError(f"{path} is neither a file, a folder nor a built-in corpus ({names}).")
    if options.data:
        raise InputError(f"--data goes with a built-in corpus ({names}), not with {path}.")
    if holds_running_text(path):
        return Recipe(path.resolve().name, _read_running, max_length=_LONGEST_LINE, running=True)
    name = re.sub(r"(?i)(\.\w+)?(\.gz|\.bz2|\.xz)?$", "", path.name, count=1)
    return Recipe(path.resolve().name if path.is_dir() else name or "corpus", _read_own)


def is_running_text(options: CorpusOptions) -> bool:
    builtin = BUILTINS.get(options.corpus.lower())
    return builtin.running if builtin else holds_running_text(_path(options.corpus))


def _path(text: str) -> Path:
    try:
        path = Path(text).expanduser()
        path.exists()  # raises for a name that no file can have
    except (OSError, RuntimeError) as error:
        raise InputError(f"{text[:200]} cannot be read: {error}") from None
    return path


def _read_own(options: CorpusOptions) -> Source:
    columns = wanted_columns(options, USUAL_NAMES)
    return read_source(_path(options.data or options.corpus), columns, options.encoding)


def _read_running(options: CorpusOptions) -> Source:
    folder = _path(options.data or options.corpus)
    return read_split_files(folder, str(folder), options.encoding)


def _read_ptb(options: CorpusOptions) -> Source:
    source = _read_running(options) if options.data else read_split_files(*fetch(PTB), None)
    if not source.original:
        source.notes.append("These files are not Mikolov's Penn Treebank: their checksums differ.")
    return source


def _read_records(path: Path, options: CorpusOptions, years: tuple[int, int], label: str) -> Source:
    """A provider's own records, kept to the paper's years, or the plain form with all of its."""
    usual = USUAL_NAMES | {"label": f"labels {label} {USUAL_NAMES['label']}"}
    source = read_source(path, wanted_columns(options, usual), options.encoding)
    if plain_name(source.columns["text"]) != "text" and not options.text_column:
        source.years = years
    return source


def _refuse_column_options(options: CorpusOptions) -> None:
    roles = ["text", "time", "cluster", "split"]
    if not (options.label_file or labels_declined(options)):
        roles.append("label")
    for role in roles:
        if name := getattr(options, f"{role}_column"):
            raise InputError(
                f"The built-in corpus {options.corpus} has fixed columns, so the {role} column "
                f"{name!r} cannot be chosen. Column options go with your own files."
            )


def _read_sotu(options: CorpusOptions) -> Source:
    if options.data:
        return _read_own(options)
    _refuse_column_options(options)
    return read_speeches()


def _read_s2(options: CorpusOptions) -> Source:
    if not options.data:
        _refuse_column_options(options)
        return read_s2(*fetch(S2))
    path = _path(options.data)
    folder = path.parent if path.name == "corpus.json" else path
    if any((folder / name).is_file() for name in S2.blob_ids if name != "corpus.json"):
        _refuse_column_options(options)
        return read_s2(folder, str(folder))
    return _read_records(path, options, (1985, 2017), "entities")


def _read_nyt(options: CorpusOptions) -> Source:
    if not options.data:
        _refuse_column_options(options)
        folder, address = fetch(NYT)
        return read_nyt(folder / "nyt.tar.gz", f"{address}/nyt.tar.gz")
    path = _path(options.data)
    archive = path / "nyt.tar.gz" if path.is_dir() else path
    if archive.is_file() and archive.name.lower().endswith((".tar.gz", ".tgz", ".tar")):
        _refuse_column_options(options)
        return read_nyt(archive, str(archive))
    return _read_records(path, options, (1990, 2015), "section_name section")


def _read_reddit(options: CorpusOptions) -> Source:
    folder, name = (_path(options.data), None) if options.data else fetch(REDDIT)
    source = _read_records(folder, options, (2006, 2013), "subreddit permalink")
    if plain_name(source.columns.get("label", "")) == "permalink":
        found = (re.search(r"/r/([^/]+)", link) for link in source.rows["label"])
        source.rows["label"] = pd.Series([m[1] if m else "" for m in found], dtype=object)
    if name:
        source.name = name
        source.notes.append("Top posts stand in for the paper's Reddit corpus.")
        if name == REDDIT.address:
            source.credit = "Reddit's users; compiled by Chris Dary"
    return source


BUILTINS = {
    "sotu": Recipe("sotu", _read_sotu, "decade", min_count=5, max_length=64),
    "s2": Recipe("s2", _read_s2, "year", min_count=3, most_labels=400),
    "nyt": Recipe("nyt", _read_nyt, "year", min_count=5),
    "reddit": Recipe("reddit", _read_reddit, "quarter", min_count=5),
    "ptb": Recipe("ptb", _read_ptb, max_length=_LONGEST_LINE, running=True),
}
