"""The study folder: its layout, what belongs in it, and how it is read and written."""

from study.folder.files import FolderError
from study.folder.ids import (
    CORPUS,
    FLOORS,
    RECURSIVE,
    SETTINGS,
    STAGES,
    ModelName,
    RunId,
    base_model,
    followers,
    parent_model,
    variant_kind,
    variants_of,
)
from study.folder.reader import FORMAT, StudyFolder
from study.folder.runs import Run
from study.folder.writer import FolderWriter

__all__ = [
    "CORPUS",
    "FLOORS",
    "FORMAT",
    "RECURSIVE",
    "SETTINGS",
    "STAGES",
    "FolderError",
    "FolderWriter",
    "ModelName",
    "Run",
    "RunId",
    "StudyFolder",
    "base_model",
    "followers",
    "parent_model",
    "variant_kind",
    "variants_of",
]
