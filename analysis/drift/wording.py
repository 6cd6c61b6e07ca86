"""This module words the findings, for both the page and the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from analysis.drift.change_points import MAX_CHANGE_POINTS
from corpora.printing import listed

Found = Mapping[str, Any]

VERBS = {"rising": "Rose", "falling": "Fell", "peaking": "Peaked"}
NO_WORD = "no word, beyond chance"
NO_CHANGE = "Its rate did not clearly change."
NOT_TESTED = "It was not tested: it is rare, left out, or longer than two words."
NO_USE = "It does not occur."
_MEASURES = {  # each one's title, and the format of its values
    "volume": ("Texts per period", ",.0f"),
    "length": ("Words per text", ",.1f"),
    "punctuation": ("Tokens that are punctuation", ".1%"),
    "boilerplate": ("Texts with boilerplate", ".1%"),
    "duplicates": ("Texts dropped as copies", ".1%"),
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
    if found["cannot_tell"]:
        return (
            "Cannot tell: there are too few separate stretches of time to tell a change from "
            "threads or bursts of related texts. More periods or finer dates would help, or a "
            "--cluster-column that names the related texts."
        )
    if not (changes := found["changes"]):
        return "No change point was found: the periods differ no more in this order than in others."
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
    if kind == "seasonal":
        return f"each {first}" if first == last else f"from each {first} to {last}"
    if kind == "peaking":
        return f"in {first}" if first == last else f"from {first} to {last}"
    return f"from {first} on" if kind == "rising" else f"until {last}"


def changed(kind: str, record: Found) -> str:
    """Say how a term changed."""
    if kind == "seasonal":
        return f"It is seasonal: high {window(kind, record)}."
    return f"It {VERBS[kind].lower()}: it was high {window(kind, record)}."


def bursts(found: Found) -> str:
    named = ", ".join(f"{record['word'][:40]} ({record['period']})" for record in found["bursts"])
    return f"Common in one period alone, as a single thread or event would make it: {named}."


def respelt(earlier: str, later: str, period: str) -> str:
    return f'The spelling "{earlier}" gave way to "{later}" in {_named(period)}.'


def looked_up(record: Found) -> str:
    """Give the verdict on a word that was asked for, with its count."""
    besides = f", and {record['left_out']:,} that were left out" if record["left_out"] else ""
    counted = f" {record['count']:,} uses{besides}." if record["examples"] else ""
    return record["verdict"] + counted


def stock_line(record: Found) -> str:
    """Say when some boilerplate was in use."""
    change = record["change"]
    return window(change["kind"], change) if change else "no clear change"


def interval(record: Found) -> str:
    """Give the periods between which a change lies."""
    earliest, latest = record["earliest"], record["latest"]
    return earliest if earliest == latest else f"{earliest} to {latest}"


def meanings(found: Found) -> str:
    """Say which words changed their meaning."""
    search = found["meaning_search"]
    changed = [f"{r['word'][:40]} ({r['period']})" for r in found["meaning"] if r["changed"]]
    if changed:
        answer = f"Changed in use: {listed(changed, _SHOWN)}."
    elif search["can_tell"]:
        answer = "No word's use clearly moved further than that of words of like frequency."
    else:
        answer = "Cannot tell whether any word's use changed: that takes more text or more periods."
    if search["unscored"]:
        answer += f" Not used in two periods: {listed(search['unscored'], _SHOWN)}."
    return answer


def movement(record: Found) -> str:
    """Give a word's score and date, with their intervals, and the verdict."""
    verdict = "Changed" if record["changed"] else "Not shown to change"
    return (
        f"{verdict}. Score {record['score']:.3f} [{record['ci_low']:.3f}, {record['ci_high']:.3f}]"
        f", parted in {record['period']} [{interval(record)}]."
    )


def group_order(found: Found) -> Iterator[str]:
    """Say which groups moved before which."""
    shown = [pair for pair in found["group_order"] if pair["shown"]]
    for pair in shown:
        words = f"in {', '.join(pair['words'])}" if pair["words"] else "in different words"
        early, late = map(_named, pair["periods"])
        yield f"{pair['first']} moved before {pair['second']} ({early} against {late}), {words}."
    if not shown:
        yield "No group was shown to move before another."


def course(kind: str, record: Found) -> str:
    """Give a term's count and its rates."""
    return (
        f"{record['count']:,} uses, densest in {_named(record['peak'])}. "
        f"{record['per_million_inside']:,.0f} per million words {window(kind, record)}, "
        f"and {record['per_million_outside']:,.0f} otherwise."
    )


def archive_measures(found: Found) -> Iterator[tuple[str, Found, str, str]]:
    """Yield each measure of the archive: its title, itself, its change and its values' format."""
    measures = [(*_MEASURES[name], measure) for name, measure in found["archive"].items()]
    measures += [
        (f'Tokens that are "{mark}"', ".2%", measure) for mark, measure in found["marks"].items()
    ]
    for title, form, measure in measures:
        if (change := measure["change"]) is None:
            low, high = (format(pick(measure["values"]), form) for pick in (min, max))
            span = f"always {low}" if low == high else f"between {low} and {high}"
            yield title, measure, f"No clear change: {span}", form
        else:
            inside, outside = (format(change[key], form) for key in ("inside", "outside"))
            dates = window(change["kind"], change)
            yield title, measure, f"{inside} {dates}, and {outside} otherwise", form


def terminal_lines(found: Found) -> Iterator[str]:
    """Yield the answers as lines of text."""
    yield f"{found['corpus']}: {scope(found)}"
    yield from (f"Note: {note}" for note in found["notes"])
    yield from ("", when(found), "")
    for kind, verb in VERBS.items():
        named = [f"{record['word'][:40]} ({window(kind, record)})" for record in found[kind]]
        yield f"{verb + ':':<8}{', '.join(named[:_SHOWN]) or NO_WORD}"
    if named := [f"{r['word'][:40]} ({window('seasonal', r)})" for r in found["seasonal"]]:
        yield f"Seasonal, which is no drift: {', '.join(named[:_SHOWN])}"
    if found["bursts"]:
        yield bursts(found)
    for record in found["lookups"]:
        counts = zip(found["periods"], record["counts"], strict=True)
        yield from ("", f"{record['word']}: {looked_up(record)}")
        if record["count"]:
            yield "  " + ", ".join(f"{period}: {count:,}" for period, count in counts if count)
        yield from (
            f"  {quote['period']}: {' '.join(quote['text'].split())}"
            for quote in record["examples"]
        )
    if "meaning" in found:
        yield from ("", meanings(found))
        for record in found["meaning"][:_SHOWN]:
            yield f"  {record['word'][:40]}: {movement(record)}"
            for side in ("before", "after"):
                yield f"    {side}, with: {', '.join(record[side]['companions']) or 'no word'}"
    if "groups" in found:
        yield from ("", "Each group's changes, with 95% intervals:")
        for name, group in found["groups"].items():
            dates = [f"{change['period']} ({interval(change)})" for change in group["changes"]]
            yield f"  {name}: {', '.join(dates) or 'none was found'}"
        yield from group_order(found)
    if lines := list(_archive_lines(found)):
        yield from ("", "The archive changed too, which can pass for a change of language:")
        yield from (f"  {line}" for line in lines)


def _archive_lines(found: Found) -> Iterator[str]:
    yield from (f"{title}: {text}." for title, m, text, _ in archive_measures(found) if m["change"])
    for record in [record for record in found["boilerplate"] if record["change"]][:3]:
        yield f'Boilerplate: "{record["text"]}" {stock_line(record)}.'
    yield from (respelt(**record) for record in found["spelling"][:3])
