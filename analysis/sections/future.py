"""This section asks which model best predicts text that is later than all its training text."""

from analysis.rendering.drawing import Plot, Styles
from analysis.results import Results
from analysis.sections.common.figures import time_figure
from analysis.sections.common.perplexity import best_model, setting_findings
from analysis.sections.common.tables import family_tables
from analysis.sections.section import Section
from study.metrics import MICRO


def _figures(studies: list[Results], styles: Styles) -> list[Plot | None]:
    shown = [(study, MICRO, [*study.trained, study.baseline]) for study in studies]
    caption = "Figure 2. Perplexity through time on future text; lower is better."
    return [time_figure(shown, styles, "figure2-perplexity-through-time", caption)]


SECTION = Section(
    "future",
    "Does modelling time help on future text?",
    "In this setting, called prediction, models train on the earlier periods and are tested on "
    "the later ones. Micro perplexity pools all words, and macro gives each period equal weight.",
    applies=lambda study: "prediction" in study.settings,
    answer=lambda study: best_model(study, "prediction"),
    findings=lambda study: setting_findings(study, "prediction"),
    tables=lambda studies: family_tables(studies, MICRO.family, ["prediction"]),
    figures=_figures,
)
