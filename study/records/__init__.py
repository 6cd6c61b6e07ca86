"""These types name the runs of a study and describe what is stored about them."""

from study.records.ids import CORPUS, FLOORS, RECURSIVE, SETTINGS, UNDECIDED, ModelName, RunId
from study.records.stored import Check, ModelEntry, Record, SearchEntry, StudyEntry

__all__ = [
    "CORPUS",
    "FLOORS",
    "RECURSIVE",
    "SETTINGS",
    "UNDECIDED",
    "Check",
    "ModelEntry",
    "ModelName",
    "Record",
    "RunId",
    "SearchEntry",
    "StudyEntry",
]
