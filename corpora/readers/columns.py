"""This module says which names a column with a role, such as text or time, may have."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from corpora.errors import InputError
from corpora.printing import listed

# Best first. A split column changes the study, so it is read only when named.
DEFAULT_NAMES = {
    "text": "text title headline headline.main sentence content body abstract tweet full_text "
    "message document comment review description",
    "time": "date created_utc pub_date publish_date publication_date published published_at "
    "date_published created_at created datetime timestamp timestep step year_month "
    "year publication_year quarter time month period day",
    "label": "labels label category categories class subreddit section_name section topic topics "
    "tags tag entities keywords subjects subject",
    "id": "id _id doc_id document_id paper_id",
}
_FLAGS = {role: f"--{role}-column" for role in ("text", "time", "label", "cluster")}


def _with_endings(stems: str) -> list[str]:
    return [stem + ending for stem in stems.split() for ending in ("id", "", "name", "idstr")]


# The plain names of columns that give clusters, best first.
THREAD_NAMES = [
    *_with_endings("cluster thread conversation discussion dialog dialogue"),
    *("threadts", "linkid", "rootid", "storyid", "submissionid", "postid", "articleid", "speechid"),
    *("documentid", "docid", "sessionid", "meetingid", "debateid", "episodeid", "groupid"),
]
SOURCE_NAMES = _with_endings("source author user userscreen account speaker sender outlet group")
PATH_DATE = "the file's path"  # the name of the column that holds the date found there
CANDIDATE = "cluster? "  # starts the heading of a column that is read in case it gives clusters


class NoCorpus(InputError):
    """The file is sound but holds no dated texts. In a folder, it is left out."""


class NoDates(NoCorpus):
    """The table holds texts, but nothing dates them."""

    def __init__(self, message: str, text_column: str) -> None:
        super().__init__(message)
        self.text_column = text_column


@lru_cache(maxsize=10_000)
def plain_name(name: str) -> str:
    """Strip a column's name of its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


@lru_cache
def _ranks(usual: str, taken: tuple[str, ...]) -> dict[str, int]:
    """Number a role's usual names, best first, leaving out those given to other roles."""
    others = set(map(plain_name, taken))
    names = dict.fromkeys(map(plain_name, usual.split()))
    return {name: rank for rank, name in enumerate(names) if name not in others}


@dataclass(frozen=True)
class Columns:
    """A reader looks for these roles, by the names that the user gave or by default ones."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    named: Mapping[str, str] = field(default_factory=dict)
    usual: Mapping[str, str] = field(default_factory=lambda: DEFAULT_NAMES)
    by_contents: bool = False  # contents may overrule a usual name, or stand in for one
    joins_parts: bool = False  # a year is completed from columns of months and days
    seeks_clusters: bool = False
    constants: Mapping[str, str] = field(default_factory=dict)  # columns that the file's path gives

    @property
    def needs_dates(self) -> bool:
        return "time" in self.required

    def candidates(self, role: str, header: Sequence[str]) -> list[int]:
        """Return the columns that could play a role, best first."""
        if role in self.named and header.count(self.named[role]) == 1:
            return [header.index(self.named[role])]
        if role in self.named:
            ranks = {plain_name(self.named[role]): 0}
        else:
            ranks = _ranks(self.usual[role], taken=tuple(self.named.values()))
        found = {i: ranks[name] for i, name in enumerate(map(plain_name, header)) if name in ranks}
        return sorted(found, key=found.__getitem__)

    def matches(self, header: Sequence[str]) -> int:
        """Count the required roles that a row names."""
        return sum(bool(self.candidates(role, header)) for role in self.required)

    def missing(self, role: str, header: Sequence[str], place: str) -> NoCorpus:
        """Return the error for a table that has no column for a role."""
        option = _FLAGS.get(role, f"{role}_column")
        shown = listed([repr(name[:40]) for name in header if name] or ["no columns"], 30)
        if role in self.named:
            name = self.named[role]
            return NoCorpus(f"{place} has no column {name!r} ({option}). It has {shown}.")
        return NoCorpus(
            f"{place} has no obvious {role} column among {shown}. Name it with {option}, "
            "or add a row of column names if there is none."
        )
