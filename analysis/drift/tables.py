"""This module lays the findings out as tables, which the page shows and offers to download."""

from analysis.drift import wording
from analysis.drift.wording import Found
from analysis.rendering.table import Column, Table, text_columns


def changes(found: Found) -> Table:
    columns = [*text_columns("From"), Column("Strength"), *text_columns("Used more", "Used less")]
    rows = [
        [change["period"], f"{change['score']:.0f}", *_more_and_less(change)]
        for change in found["changes"]
    ]
    return Table("change-points", "Change points", columns, rows)


def words(found: Found) -> Table:
    """List the records under each kind of change."""
    numbers = ("Uses", "Per million inside", "Per million outside", "q")
    columns = [*text_columns("Word", "Change", "High from", "High until"), *map(Column, numbers)]
    rows = [
        [
            *(record["word"], verb.lower(), record["from"], record["until"], str(record["count"])),
            *(f"{record[f'per_million_{side}']:.1f}" for side in ("inside", "outside")),
            f"{record['q']:.4f}",
        ]
        for kind, verb in (wording.VERBS | {"seasonal": "Seasonal"}).items()
        for record in found.get(kind, ())
    ]
    return Table("words", "Words that changed", columns, rows)


def distances(found: Found) -> Table:
    periods, excess = found["distances"]["periods"], found["distances"]["excess"]
    rows = [[name, *(f"{v:.5f}" for v in row)] for name, row in zip(periods, excess, strict=True)]
    columns = [*text_columns("Period"), *map(Column, periods)]
    return Table("distances", "Excess divergence, in bits", columns, rows)


def meanings(found: Found) -> Table:
    columns = [*text_columns("Word", "Changed"), *map(Column, ("Score", "Low", "High"))]
    columns += text_columns("Parted in", "95% interval", "Companions before", "Companions after")
    rows = [
        [
            *(record["word"], "yes" if record["changed"] else "not shown"),
            *(f"{record[key]:.3f}" for key in ("score", "ci_low", "ci_high")),
            *(record["period"], wording.interval(record)),
            *(", ".join(record[side]["companions"]) for side in ("before", "after")),
        ]
        for record in found["meaning"]
    ]
    return Table("meaning", "How far each word's uses moved", columns, rows)


def groups(found: Found) -> Table:
    rows = []
    for name, group in found["groups"].items():
        cells = [[c["period"], wording.interval(c), *_more_and_less(c)] for c in group["changes"]]
        rows += [[name, *row] for row in cells or [["none found", "", "", ""]]]
    columns = text_columns("Group", "Changed in", "95% interval", "Used more", "Used less")
    return Table("groups", "Each group's change points", columns, rows)


def spelling(found: Found) -> Table:
    rows = [[record["earlier"], record["later"], record["period"]] for record in found["spelling"]]
    return Table("spelling", "Changes of spelling", text_columns("Earlier", "Later", "From"), rows)


def boilerplate(found: Found) -> Table:
    columns = [*text_columns("Boilerplate", "Place"), Column("Uses"), *text_columns("Common")]
    rows = [
        [record["text"], record["place"], str(record["count"]), wording.stock_line(record)]
        for record in found["boilerplate"]
    ]
    return Table("boilerplate", "Boilerplate, left out of the counts of words", columns, rows)


def _more_and_less(change: Found) -> list[str]:
    return [", ".join(change["more"]), ", ".join(change["less"])]
