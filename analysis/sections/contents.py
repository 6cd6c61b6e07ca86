"""The report's sections, and which tables and figures go into each."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from analysis.rendering.drawing import Looks, Picture, styled
from analysis.rendering.table import Table
from analysis.results import Results
from analysis.results.searches import search_warnings
from analysis.sections import (
    claims,
    probe_figures,
    probes,
    result_tables,
    study_figures,
    study_tables,
    time_figures,
)
from analysis.sections.gains_figure import gains_figure
from analysis.sections.search_figure import search_figure
from analysis.sections.static_table import static_table

_DATED = ("modeling", "prediction")


@dataclass
class Section:
    name: str
    title: str
    introduction: str
    tables: list[Table]
    drawings: Sequence[Callable[[], Picture | None]] = ()
    details: list[Table] = field(default_factory=list)  # folded on the page
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def pictures(self) -> list[Picture]:
        """Drawn when first needed, as they take most of a report's time."""
        with styled():
            return [picture for draw in self.drawings if (picture := draw())]


def _filled(tables: Iterable[Table | None]) -> list[Table]:
    return [table for table in tables if table and table.rows]


def _suffixes(studies: list[Results]) -> dict[Results, str]:
    """What tells the studies' own files apart, safe in a file name and in a LaTeX label."""
    if len(studies) == 1:
        return {studies[0]: ""}
    slugs = [re.sub(r"[^a-z0-9]+", "-", s.label.lower())[:40].strip("-") for s in studies]
    if "" in slugs or len(set(slugs)) < len(slugs):
        slugs = [f"{number}-{slug}".strip("-") for number, slug in enumerate(slugs, 1)]
    return {study: f"-{slug}" for study, slug in zip(studies, slugs, strict=True)}


def sections(studies: list[Results]) -> list[Section]:
    own, looks = _suffixes(studies), Looks(studies)

    dated = {study: suffix for study, suffix in own.items() if not study.running}

    def levels(family: str, settings: Sequence[str] = _DATED) -> list[Table]:
        makers = [result_tables.levels_table, result_tables.published_table]
        makers = makers[:1] if family == "known" else makers
        return _filled(make(studies, s, family) for s in settings for make in makers)

    def comparisons(*families: str, settings: Sequence[str] = _DATED) -> list[Table]:
        return _filled(
            result_tables.comparisons_table(study, setting, family, suffix)
            for study, suffix in own.items()
            for family in families
            for setting in settings
        )

    each_search = [(study, setting, own[study]) for study in studies for setting in study.settings]
    generated = [study_tables.generation_tables(*entry) for entry in own.items()]
    return [
        Section(
            "claims",
            "Claims",
            "The paper's claims and our own, each beside the comparisons that test it.",
            [],
            [partial(gains_figure, list(dated), looks)],
            _filled(claims.claims_table(list(dated), claim) for claim in claims.CLAIMS),
        ),
        Section(
            "perplexity",
            "Perplexity",
            "Modeling tests on held-out text from the periods of training; prediction tests on "
            "later periods. Micro perplexity pools all tokens, and macro averages timesteps.",
            levels("perplexity"),
            [
                partial(time_figures.perplexity_figure, studies, looks),
                partial(time_figures.recursive_figure, studies, looks),
            ],
            comparisons("perplexity", "trend"),
        ),
        Section(
            "static",
            "Running text",
            "Each split is read as one stream, with the model's state carried along it. The cache "
            "and dynamic evaluation use the text that they have scored, and never what follows.",
            _filled(static_table(*entry) for entry in own.items()),
            details=levels("known", ["static"])
            + comparisons("perplexity", "known", settings=["static"]),
        ),
        Section(
            "unknown",
            "Unknown words",
            "Unknown words grow commoner in the future, and a model can lower its perplexity just "
            "by expecting more of them. A real gain also shows when only known words are scored.",
            levels("known"),
            [partial(time_figures.unknown_words_figure, list(dated))],
            comparisons("known")
            + [study_tables.timesteps_table(*entry) for entry in dated.items()],
        ),
        Section(
            "classification",
            "Classification",
            "A linear classifier reads each document's averaged embeddings. The two floors do not "
            "read the text: they guess the commonest labels, overall or at the document's date.",
            levels("classification"),
            [partial(time_figures.classification_figure, studies, looks)],
            comparisons("classification"),
        ),
        Section(
            "change",
            "What changed",
            "What the models learnt about time. These are illustrations from one seed, not tests.",
            _filled(first for first, _ in generated),
            [
                partial(draw, study, looks, suffix)
                for study, suffix in own.items()
                for draw in (study_figures.latent_figure, study_figures.words_figure)
            ],
            _filled(study_tables.words_table(*entry) for entry in own.items())
            + _filled(others for _, others in generated),
        ),
        Section(
            "probes",
            "Probes",
            "How far back each model looks, and how far the text's own structure reaches.",
            [],
            [
                draw
                for study, suffix in own.items()
                for draw in (
                    partial(probe_figures.context_figure, study, looks, suffix),
                    partial(probe_figures.information_figure, study, suffix),
                )
            ],
            _filled(
                make(*entry)
                for entry in own.items()
                for make in (probes.context_table, probes.information_table)
            ),
        ),
        Section(
            "search",
            "Search",
            "Every model gets the same number of trials, judged on validation text alone. Results "
            "come from retraining each winner on fresh seeds.",
            _filled(study_tables.configurations_table(*entry) for entry in each_search),
            [partial(search_figure, *entry, looks) for entry in each_search],
            _filled(study_tables.importance_table(*entry) for entry in each_search),
            [
                f"{study.heading}: {warning}" if suffix else warning
                for study, setting, suffix in each_search
                for warning in search_warnings(study, setting)
            ],
        ),
        Section(
            "cost",
            "Data and cost",
            "",
            _filled([study_tables.splits_table(studies)])
            + _filled(study_tables.cost_table(*entry) for entry in own.items()),
        ),
    ]
