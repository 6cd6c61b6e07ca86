"""A row is one line of a benchmark that holds a measured figure against its target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    check: str
    measured: str
    target: str
    met: bool


def share_row(check: str, hits: int, draws: int, least: float = 0, most: float = 1) -> Row:
    """Make the row of a share of draws that has a lower limit or an upper one."""
    target = f"at least {100 * least:g}%" if least else f"at most {100 * most:g}%"
    return Row(check, f"{hits} of {draws}", target, least <= hits / draws <= most)
