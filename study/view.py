"""This is all that `analysis` sees of a study. Nothing here writes, or needs torch or Ray."""

from study.plan.courses import TOLERANCE, Course, advised_course, best_course, courses_of
from study.plan.study import Study
from study.search.importance import importances
from study.search.space import Cube
from study.search.trials import final_losses, leader, objective_loss
from study.store.definition import Choices, Config, Network, Pretraining, Range, Space
from study.store.files import FolderError
from study.store.ids import (
    CORPUS,
    EVERY_MODEL,
    EXPORT,
    FLOORS,
    NEVER,
    NGRAM,
    RECURSIVE,
    REFIT,
    RETRAIN,
    SETTINGS,
    STALENESS,
    TFIDF,
    TUNED_POLICIES,
    LabellingPart,
    ModelName,
    RunId,
    interval_table,
    part_timestep,
    tested_part,
)
from study.store.runs import Record, Run

__all__ = [
    "CORPUS",
    "EVERY_MODEL",
    "EXPORT",
    "FLOORS",
    "NEVER",
    "NGRAM",
    "RECURSIVE",
    "REFIT",
    "RETRAIN",
    "SETTINGS",
    "STALENESS",
    "TFIDF",
    "TOLERANCE",
    "TUNED_POLICIES",
    "Choices",
    "Config",
    "Course",
    "Cube",
    "FolderError",
    "LabellingPart",
    "ModelName",
    "Network",
    "Pretraining",
    "Range",
    "Record",
    "Run",
    "RunId",
    "Space",
    "Study",
    "advised_course",
    "best_course",
    "courses_of",
    "final_losses",
    "importances",
    "interval_table",
    "leader",
    "objective_loss",
    "part_timestep",
    "tested_part",
]
