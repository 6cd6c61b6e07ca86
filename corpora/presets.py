"""A preset says how a corpus is read and gives its defaults. Each built-in corpus has one."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from corpora.builtin import authors, ptb, reddit, sotu
from corpora.errors import InputError
from corpora.options import CorpusOptions, user_path
from corpora.readers.running_text import holds_running_text
from corpora.readers.source import Source, read_files
from corpora.text.tokeniser import Tokeniser

# A folder with one of the first names says what kind of files it has, and not which corpus they
# are. One with the others holds all sorts of things.
_KINDS = re.compile(r"(?i)txts?|texts?|csvs?|tsv|jsonl?|parquet|raw|data|dataset|corpus|files|docs")
_PLACES = re.compile(r"(?i)downloads|desktop|documents|te?mp|mnt|srv|var|opt|content|")


@dataclass(frozen=True)
class Preset:
    name: str
    read: Callable[[CorpusOptions], Source]
    period: str | None = None  # None suits the period to the dates
    min_count: int = 3
    max_length: int = 128
    max_labels: int | None = None
    running_text: bool = False  # one text without dates, in a file for each split
    title: str | None = None  # for tables, where it says more than the name

    @property
    def is_builtin(self) -> bool:
        return BUILTINS.get(self.name) is self

    def inputs(self, options: CorpusOptions) -> list[Path]:
        """List the user's files and folders that hold all that is read, or none if others count."""
        # The authors' corpus.json is read with the lists beside it.
        if self.is_builtin and (not options.data or options.path.name == "corpus.json"):
            return []
        joined = options.label_file and not options.declines_labels
        return [options.path, *([user_path(str(options.label_file))] if joined else [])]

    def facts(self, source: Source, tokeniser: Tokeniser, options: CorpusOptions) -> dict[str, Any]:
        """Return the part of a corpus's description that says where its text came from."""
        return {
            "name": options.name or self.title or self.name,
            "builtin": self.name if self.is_builtin else None,
            "source": source.name,
            "original_source": source.original,
            "credit": source.credit,
            "scores_ends": source.scores_ends,
            "columns": source.columns,
            "dropped": dict(source.dropped),
            "notes": source.notes,
            "tokeniser": asdict(tokeniser),
            "shuffle_dates": options.shuffle_dates,
            "equal_timesteps": options.equal_timesteps,
        }


BUILTINS = {
    "sotu": Preset("sotu", sotu.read, "decade", min_count=5, max_length=64),
    "s2": Preset("s2", authors.read_s2, "year", max_labels=400),
    "nyt": Preset("nyt", authors.read_nyt, "year", min_count=5),
    "reddit": Preset("reddit", reddit.read, "quarter", min_count=5),
    "ptb": Preset("ptb", ptb.read, max_length=1_000, running_text=True),
}


def find_preset(options: CorpusOptions) -> Preset:
    """Return a built-in corpus's preset, or make one for the user's file or folder."""
    if options.corpus.lower() in BUILTINS:
        return BUILTINS[options.corpus.lower()]
    path, names = user_path(options.corpus), ", ".join(BUILTINS)
    if not path.exists():
        raise InputError(f"{path} is neither a file, a folder nor a built-in corpus ({names}).")
    if options.data:
        raise InputError(f"--data goes with a built-in corpus ({names}), not with {path}.")
    title = _telling_name(path.resolve()) if path.is_dir() else None
    if holds_running_text(path):
        return replace(BUILTINS["ptb"], name=path.resolve().name, read=ptb.read_own, title=title)
    name = re.sub(r"(?i)(\.\w+)?(\.gz|\.bz2|\.xz|\.zstd?|\.zip)?$", "", path.name, count=1)
    return Preset(
        path.resolve().name if path.is_dir() else name or "corpus", read_files, title=title
    )


def _telling_name(folder: Path) -> str | None:
    """Find the name that says which corpus a folder holds: that of `debates/TXT` is `debates`."""
    named = next(place for place in (folder, *folder.parents) if not _KINDS.fullmatch(place.name))
    return None if named == Path.home() or _PLACES.fullmatch(named.name) else named.name


def is_running_text(options: CorpusOptions) -> bool:
    builtin = BUILTINS.get(options.corpus.lower())
    return builtin.running_text if builtin else holds_running_text(user_path(options.corpus))
