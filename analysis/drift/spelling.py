"""A respelling is one written form of a term giving way to another, as co-operation did."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

from analysis.drift.sample import Sample
from analysis.drift.scan import Window

# What the spellings of one word commonly differ in, and what stands for all of them
_ALIKE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\u0300-\u036f -]", ""),  # café, to-day, per cent
        (r"(?<=\w{3})our", "or"),  # colour
        (r"(?<=\w{3}[iy])z(?=[aei])", "s"),  # organize
        (r"(?<=\w{3}en)c(?=es?$)", "s"),  # defence
        (r"(?<=\w{2}[bt])re(?=s?$)", "er"),  # centre
        (r"(?<=\w{4})(mm|gu)e(?=s?$)", lambda match: match[0][0]),  # programme, catalogue
        (r"(?<=\w{4})ll(?=ed|ing|er|ment|s?$)", "l"),  # travelled, fulfill
        (r"(?<=\w)[ao]e(?=\w{3})", "e"),  # anaemia
        (r"ph", "f"),  # sulphur
        (r"(?<=[ae])y(?=\w)", "i"),  # the German seyn
        (r"th(?=ei|ie|u|at)", "t"),  # the German Theil
    )
]
_MAJORITY = 2 / 3  # of the two forms' uses, which each must have in its own time


@dataclass(frozen=True)
class Respelling:
    earlier: str
    later: str
    period: int  # the first in which the later form leads
    is_all: bool  # taken together, the two forms did not change


def outline(term: str) -> str:
    """Return what a term's spellings share: "colour" and "color" have the same outline."""
    text = unicodedata.normalize("NFKD", term.casefold())
    for pattern, replacement in _ALIKE:
        text = pattern.sub(replacement, text)
    return text


def find_respellings(sample: Sample, windows: dict[str, Window], ratio: float) -> list[Respelling]:
    """Pair the terms that changed with forms of the same outline that took or lost their place."""
    if not windows:
        return []
    alike = defaultdict(list)
    for column, name in enumerate(sample.names):
        alike[outline(name)].append(column)
    counts, found = sample.by_period, []
    for first, second in (columns[:2] for columns in alike.values() if len(columns) > 1):
        for high, low in ((first, second), (second, first)):
            if not (window := windows.get(sample.names[high])):
                continue
            series, both = counts.matrix[:, high], counts.matrix[:, [high, low]].sum(axis=1)
            inside, outside = window.rates(series, both)
            if inside >= _MAJORITY and outside <= 1 - _MAJORITY and both.sum() > series.sum():
                rates = window.rates(both, counts.sizes)
                earlier, later = (high, low) if window.start == 0 else (low, high)
                names = sample.names[earlier], sample.names[later]
                is_all = max(rates) < ratio * min(rates)
                # If their sum changed as well, the two may be different words, unless a hyphen is
                # all that parts them.
                if is_all or names[0].replace("-", "") == names[1].replace("-", ""):
                    found.append(Respelling(*names, window.start or window.end, is_all))
                break
    forms = {name for respelling in found for name in (respelling.earlier, respelling.later)}
    return [r for r in found if " " not in r.later or not forms.intersection(r.later.split(" "))]
