"""This package holds the report's sections. A new one is a `Section` and an entry in `SECTIONS`."""

from analysis.results import Results
from analysis.sections import (
    change,
    claims,
    classification,
    confidence,
    labelling,
    methods,
    modelling_time,
    policies,
    pretraining,
    probes,
    running_text,
    runs,
    search,
    staleness,
    summary,
    updating,
    vocabulary,
    with_time,
)
from analysis.sections.section import FilledSection

# In the order of the page
SECTIONS = [
    summary.SECTION,
    modelling_time.FUTURE,
    modelling_time.WITHIN,
    running_text.SECTION,
    confidence.SECTION,
    with_time.SECTION,
    pretraining.SECTION,
    vocabulary.UNKNOWN_WORDS,
    modelling_time.DISTANCE,
    updating.SECTION,
    staleness.SECTION,
    labelling.DECAY,
    labelling.PLAN,
    policies.SECTION,
    vocabulary.BITS,
    classification.SECTION,
    classification.RIVALS,
    change.SECTION,
    claims.SECTION,
    probes.CONTEXT,
    probes.INFORMATION,
    search.SECTION,
    runs.COST,
    methods.SECTION,
    runs.PROVENANCE,
]


def fill_sections(studies: list[Results]) -> list[FilledSection]:
    """Fill every section that applies to any of the studies."""
    return [FilledSection(s, studies) for s in SECTIONS if any(map(s.applies, studies))]
