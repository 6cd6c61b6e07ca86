"""Users' text, made to stay text in a terminal."""

import sys


def printable(text: str) -> str:
    """Control characters, and what the terminal cannot encode, are shown as escapes."""
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
