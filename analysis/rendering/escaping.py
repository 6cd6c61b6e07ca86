"""This module escapes users' text, so that it stays text in each output format."""

import re
import unicodedata

# Control characters, line separators, direction overrides, surrogates and non-characters
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?(e[+-]?\d+)?(%| points)?")
_LATEX = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # not options of a row's \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "-": "-{}",
    **{"–": "--{}", "—": "---{}", "‘": "`{}", "’": "'{}", "“": "``", "”": "''", "\xa0": "~"},
    **{"×": r"$\times$", "†": r"\dag{}", "…": r"\dots{}", "ß": r"\ss{}", "æ": r"\ae{}"},
    **{"Æ": r"\AE{}", "œ": r"\oe{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}"},
}
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_LATEX_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvc", strict=True))


def printable(text: str) -> str:
    """Write unprintable characters out as escapes, such as \\x1b."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def for_csv(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = printable(text)
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNED_NUMBER.fullmatch(text)
    return "'" + text if formula else text


def for_markdown(text: str) -> str:
    """Escape text, so that Markdown finds no markup, link or HTML in it."""
    escaped = re.sub(r"[\\`*_|$~#]|\](?=[(\[:])", r"\\\g<0>", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def for_latex(text: str) -> str:
    """Escape text for LaTeX without packages. Under pdfLaTeX other scripts become code points."""
    plain = unicodedata.normalize("NFC", printable(text))
    escaped = "".join(_latex_character(character) for character in plain)
    escaped = re.sub(r"(^|[ (]|\{\[\})-\{\}(?=\d)", r"\1$-$", escaped)
    return re.sub(r"[^\x00-\x7f]+", _latex_other_script, escaped)


def as_pdflatex_prints(text: str) -> str:
    """Spell out the characters that pdfLaTeX prints as code points, to estimate a text's width."""
    plain = unicodedata.normalize("NFC", printable(text))
    return "".join(c if _latex_character(c).isascii() else f"[U+{ord(c):04X}] " for c in plain)


def _latex_character(character: str) -> str:
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(marks) == 1 and marks[0] in _LATEX_ACCENTS:
        return f"\\{_LATEX_ACCENTS[marks[0]]}{{{letter}}}"
    return _LATEX.get(character, character)


def _latex_other_script(match: re.Match[str]) -> str:
    points = " ".join(f"U+{ord(character):04X}" for character in match[0])
    return rf"\ifdefined\Umathchar {match[0]}\else{{[{points}]}}\fi{{}}"
