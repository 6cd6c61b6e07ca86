"""These functions make users' text safe to show in a message or a notebook."""

import html
import sys
from collections.abc import Sequence


def printable(text: str) -> str:
    """Write control characters, and what the terminal cannot encode, as escapes."""
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def printable_lines(text: str) -> str:
    """Make each line printable, and keep the breaks between them."""
    return "\n".join(map(printable, text.split("\n")))


def listed(names: Sequence[str], most: int) -> str:
    """Join the first few names with commas, and count the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def framed(page: str) -> str:
    """Put a web page in a frame, so that it and the page around it keep their own styles."""
    # Without this base, a link to a section would load the surrounding page into the frame.
    source = html.escape(page.replace("<head>", '<head><base href="about:srcdoc">', 1))
    style = "width: 100%; height: 44rem; border: 1px solid #ddd"
    return f'<iframe title="Report" style="{style}" srcdoc="{source}"></iframe>'
