"""This module decides which column of a file plays which role, such as text or time."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from corpora.errors import InputError
from corpora.printing import listed

# Best first. A cluster or split column changes the study, so it is read only when named.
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
_FLAGS = {"text": "--text-column", "time": "--time-column", "label": "--label-column"}


def plain_name(name: str) -> str:
    """Strip a column's name of its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


@dataclass(frozen=True)
class Columns:
    """A reader looks for these roles, by the names that the user gave or by default ones."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    named: Mapping[str, str] = field(default_factory=dict)
    usual: Mapping[str, str] = field(default_factory=lambda: DEFAULT_NAMES)

    def candidates(self, role: str, header: Sequence[str]) -> list[int]:
        """Return the columns that could play a role, best first."""
        if role in self.named and header.count(self.named[role]) == 1:
            return [header.index(self.named[role])]
        names = [self.named[role]] if role in self.named else self.usual[role].split()
        plain = [plain_name(name) for name in header]
        taken = {plain_name(name) for other, name in self.named.items() if other != role}
        wanted = dict.fromkeys(
            name for name in map(plain_name, names) if role in self.named or name not in taken
        )
        return [index for name in wanted for index, found in enumerate(plain) if found == name]

    def matches(self, header: Sequence[str]) -> int:
        """Count the required roles that a row names."""
        return sum(bool(self.candidates(role, header)) for role in self.required)

    def choose(self, header: Sequence[str], filled: Sequence[bool], place: str) -> dict[str, int]:
        """Choose each role's best candidate, passing over those that hold no values."""
        chosen = {}
        for role in (*self.required, *self.optional):
            found = self.candidates(role, header)
            if found:
                chosen[role] = best = next((index for index in found if filled[index]), found[0])
                if sum(header[index] == header[best] for index in found if filled[index]) > 1:
                    raise InputError(f"{place} has two columns named {header[best]!r}. Rename one.")
            elif role in self.required or role in self.named:
                raise InputError(self._missing(role, header, place))
        return chosen

    def _missing(self, role: str, header: Sequence[str], place: str) -> str:
        option = _FLAGS.get(role, f"{role}_column")
        names = [repr(name[:40]) for name in header if name] or ["no columns"]
        shown = listed(names, 30)
        if role in self.named:
            return f"{place} has no column {self.named[role]!r} ({option}). It has {shown}."
        return (
            f"{place} has no obvious {role} column among {shown}. Name it with {option}, "
            "or add a row of column names if there is none."
        )
