"""This module words the findings, for both the page and the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from analysis.drift.change_points import MAX_CHANGE_POINTS

Found = Mapping[str, Any]

VERBS = {"rising": "Rose", "falling": "Fell", "peaking": "Peaked"}
NO_WORD = "no word, beyond chance"
_MEASURES = {  # each one's title, and the format of its values
    "volume": ("Texts per period", ",.0f"),
    "length": ("Words per text", ",.1f"),
    "punctuation": ("Tokens that are punctuation", ".1%"),
    "boilerplate": ("Texts with boilerplate", ".1%"),
    "duplicates": ("Texts with a duplicate", ".1%"),
}
_SHOWN = 9


def _named(period: str) -> str:
    return f"the {period}" if period.endswith("0s") else period


def scope(found: Found) -> str:
    periods = found["periods"]
    return (
        f"{found['texts']:,} texts and {sum(found['words']):,} words, "
        f"from {_named(periods[0])} to {_named(periods[-1])}, by {found['period']}."
    )


def when(found: Found) -> str:
    """Say when the text changed."""
    if not (changes := found["changes"]):
        return "No change point was found: shuffled dates divide the text about as well."
    strongest = max(changes, key=lambda change: change["score"])["period"]
    others = ", ".join(period for period in found["change_points"] if period != strongest)
    at = "on" if found["period"] == "day" else "in"
    if not others:
        return f"The text changed {at} {_named(strongest)}."
    answer = (
        f"The text changed most clearly {at} {_named(strongest)}, and also {at} {_named(others)}."
    )
    if len(changes) == MAX_CHANGE_POINTS:
        answer += (
            f" Only the clearest {MAX_CHANGE_POINTS} are sought, and so many suggest steady drift."
        )
    return answer


def window(kind: str, record: Found) -> str:
    """Name the periods in which something was high."""
    first, last = _named(record["from"]), _named(record["until"])
    if kind == "peaking":
        return f"in {first}" if first == last else f"from {first} to {last}"
    return f"from {first} on" if kind == "rising" else f"until {last}"


def course(kind: str, record: Found) -> str:
    """Give a term's count and its rates."""
    return (
        f"{record['count']:,} uses, densest in {_named(record['peak'])}. "
        f"{record['per_million_inside']:,.0f} per million words {window(kind, record)}, "
        f"and {record['per_million_outside']:,.0f} otherwise."
    )


def archive_measures(found: Found) -> Iterator[tuple[str, Found, str]]:
    """Yield each measure of the archive, with its title before it and its change after it."""
    measures = [(*_MEASURES[name], measure) for name, measure in found["archive"].items()]
    measures += [
        (f'Tokens that are "{mark}"', ".2%", measure) for mark, measure in found["marks"].items()
    ]
    for title, form, measure in measures:
        if (change := measure["change"]) is None:
            low, high = (format(pick(measure["values"]), form) for pick in (min, max))
            span = f"always {low}" if low == high else f"between {low} and {high}"
            yield title, measure, f"No clear change: {span}"
        else:
            inside, outside = (format(change[key], form) for key in ("inside", "outside"))
            dates = window(change["kind"], change)
            yield title, measure, f"{inside} {dates}, and {outside} otherwise"


def terminal_lines(found: Found) -> Iterator[str]:
    """Yield the answers as lines of text."""
    yield f"{found['corpus']}: {scope(found)}"
    yield from (f"Note: {note}" for note in found["notes"])
    yield from ("", when(found), "")
    for kind, verb in VERBS.items():
        named = [f"{record['word'][:40]} ({window(kind, record)})" for record in found[kind]]
        yield f"{verb + ':':<8}{', '.join(named[:_SHOWN]) or NO_WORD}"
    if lines := [
        f"  {title}: {text}." for title, m, text in archive_measures(found) if m["change"]
    ]:
        yield from ("", "The archive changed too, which can pass for a change of language:", *lines)
