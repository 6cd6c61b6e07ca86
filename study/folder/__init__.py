"""These modules read and write the study folder, which is the only record of a study."""

from study.folder.courses import TOLERANCE, Course, advised_course, best_course, courses_of
from study.folder.files import FolderError
from study.folder.reader import FORMAT, StudyFolder
from study.folder.runs import Run
from study.folder.writer import FolderWriter
from study.records import (
    CORPUS,
    FLOORS,
    NEVER,
    RECURSIVE,
    REFIT,
    RETRAIN,
    SETTINGS,
    STALENESS,
    TUNED_POLICIES,
    Cutoff,
    ModelName,
    RunId,
)
from study.records.ids import interval_table
from study.records.stored import base_model, followers, variants_of
from study.stages import STAGES

__all__ = [
    "CORPUS",
    "FLOORS",
    "FORMAT",
    "NEVER",
    "RECURSIVE",
    "REFIT",
    "RETRAIN",
    "SETTINGS",
    "STAGES",
    "STALENESS",
    "TOLERANCE",
    "TUNED_POLICIES",
    "Course",
    "Cutoff",
    "FolderError",
    "FolderWriter",
    "ModelName",
    "Run",
    "RunId",
    "StudyFolder",
    "advised_course",
    "base_model",
    "best_course",
    "courses_of",
    "followers",
    "interval_table",
    "variants_of",
]
