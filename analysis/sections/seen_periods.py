"""This section asks which model best predicts held-out text from the periods of training."""

from analysis.sections.common.perplexity import best_model, setting_findings
from analysis.sections.common.tables import family_tables
from analysis.sections.section import Section
from study.metrics import MICRO

SECTION = Section(
    "seen-periods",
    "Does knowing the date help within the periods of training?",
    "In this setting, called modeling, models train on documents from every period and are tested "
    "on other documents from the same periods.",
    applies=lambda study: "modeling" in study.settings,
    answer=lambda study: best_model(study, "modeling"),
    findings=lambda study: setting_findings(study, "modeling"),
    tables=lambda studies: family_tables(studies, MICRO.family, ["modeling"]),
    in_brief=True,
)
