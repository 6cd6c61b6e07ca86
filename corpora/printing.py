"""These functions make users' text safe to print in a message."""

import sys
from collections.abc import Sequence


def printable(text: str) -> str:
    """Write control characters, and what the terminal cannot encode, as escapes."""
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def listed(names: Sequence[str], most: int) -> str:
    """Join the first few names with commas, and count the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
