"""These types name the runs of a study and describe what is stored about them."""

from study.records.ids import (
    CORPUS,
    FLOORS,
    NEVER,
    RECURSIVE,
    REFIT,
    RETRAIN,
    SETTINGS,
    STALENESS,
    TUNED_POLICIES,
    UNDECIDED,
    Cutoff,
    ModelName,
    RunId,
)
from study.records.stored import Check, ModelEntry, Record, SearchEntry, StudyEntry

__all__ = [
    "CORPUS",
    "FLOORS",
    "NEVER",
    "RECURSIVE",
    "REFIT",
    "RETRAIN",
    "SETTINGS",
    "STALENESS",
    "TUNED_POLICIES",
    "UNDECIDED",
    "Check",
    "Cutoff",
    "ModelEntry",
    "ModelName",
    "Record",
    "RunId",
    "SearchEntry",
    "StudyEntry",
]
