"""The study folder: its layout, what belongs in it, and how it is read and written."""

from study.folder.files import FolderError
from study.folder.ids import FLOORS, STAGES, RunId, parent_model
from study.folder.reader import FORMAT, StudyFolder
from study.folder.runs import Run
from study.folder.writer import FolderWriter

__all__ = [
    "FLOORS",
    "FORMAT",
    "STAGES",
    "FolderError",
    "FolderWriter",
    "Run",
    "RunId",
    "StudyFolder",
    "parent_model",
]
