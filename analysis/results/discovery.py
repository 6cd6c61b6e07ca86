"""Finding the studies that a report is about, and a distinct name for each."""

from collections import Counter
from pathlib import Path

from study.folder import FolderError, StudyFolder

STUDIES = Path("studies")


def _is_study(path: Path) -> bool:
    return any(path.glob("study*.json"))


def open_studies(paths: list[Path]) -> tuple[list[StudyFolder], list[str]]:
    """Each path is a study or a folder of them. Also returns why some were passed over."""
    folders: dict[Path, StudyFolder] = {}
    problems = []
    for path in paths or [STUDIES]:
        if paths and not path.is_dir():
            raise FolderError(f"{path} is not a folder")
        inside = [] if _is_study(path) else sorted(filter(_is_study, path.glob("*/")))
        if not paths and not inside:
            raise FolderError(
                f"there is no study under {STUDIES}/: name a study's folder, or make one with "
                "python -m study.tune --corpus sotu"
            )
        for study in inside or [path]:
            try:
                folders.setdefault(study.resolve(), StudyFolder(study))
            except FolderError as error:
                if not inside:
                    raise
                problems.append(str(error))
    if not folders:
        raise FolderError(problems[0])
    return list(folders.values()), problems


def labels(folders: list[StudyFolder]) -> list[str]:
    """A study goes by its corpus or, beside another of that corpus, by its folder's name."""
    names = [folder.corpus["name"] for folder in folders]
    counts = Counter(names)
    names = [
        name if counts[name] == 1 else folder.path.resolve().name
        for name, folder in zip(names, folders, strict=True)
    ]
    if len(set(names)) < len(names):
        return [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return names
