"""These modules read and write the study folder, which is the only record of a study."""

from study.folder.files import FolderError
from study.folder.reader import FORMAT, StudyFolder
from study.folder.runs import Run
from study.folder.writer import FolderWriter
from study.records import CORPUS, FLOORS, RECURSIVE, SETTINGS, ModelName, RunId
from study.records.stored import base_model, followers, variants_of
from study.stages import STAGES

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
    "variants_of",
]
