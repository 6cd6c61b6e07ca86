"""This package holds the report's sections. A new one is a module and an entry in `SECTIONS`."""

from importlib import import_module

from analysis.results import Results
from analysis.sections.section import FilledSection

# Modules that each define a `SECTION`, in the order of the page
SECTIONS = [
    ".summary",
    ".future",
    ".seen_periods",
    ".running_text",
    ".confidence",
    ".with_time",
    ".pretraining",
    ".unknown_words",
    ".bits_per_byte",
    ".distance",
    ".updating",
    ".staleness",
    ".policies",
    ".classification",
    ".change",
    ".claims",
    ".context",
    ".information",
    ".search",
    ".cost",
    ".methods",
    ".provenance",
]


def fill_sections(studies: list[Results]) -> list[FilledSection]:
    """Fill every section that applies to any of the studies."""
    sections = (import_module(name, __name__).SECTION for name in SECTIONS)
    return [FilledSection(s, studies) for s in sections if any(map(s.applies, studies))]
