"""The cache keeps what was slow to work out from a large corpus, for the next command.

An entry's name is a hash of everything that decides its contents, so none can be out of date.
The cache is only ever a short cut: whatever goes wrong with it, the work is done again.
"""

import hashlib
import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from io import BufferedReader
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numpy as np

from corpora.builtin.downloads import cache_folder
from corpora.dataset import Integers
from corpora.errors import InputError
from corpora.readers.files import File, folder_files
from corpora.time.periods import this_year

LIMIT = "DRIFTSTUDY_CACHE_GB"
USUAL_LIMIT_GB = 4
FEWEST_BYTES = 5_000_000  # of files; less is read in a few seconds
_LIBRARIES = (
    "numpy",
    "openpyxl",
    "pandas",
    "pyarrow",
    "python-dateutil",
    "pyyaml",
    "scipy",
    "tokenizers",
)
# The user may keep other files in the folder. Only those with these endings are ever deleted.
_ENTRY, _PARTIAL = ".driftstudy.npz", ".driftstudy.partial"

Arrays = Mapping[str, Integers]
Value = TypeVar("Value")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _contents(files: Iterable[File]) -> list[tuple[str, str]]:
    def checksum(file: File) -> str:
        with file.open_raw() as stream:
            return hashlib.file_digest(cast(BufferedReader, stream), "sha256").hexdigest()

    return [(str(file.name), checksum(file)) for file in files]


def _files(path: Path) -> list[File]:
    if not path.is_dir() and not path.is_file():
        raise OSError(f"{path} is missing, or can be read only once")
    return folder_files(path) if path.is_dir() else [File.at(path)]


# It is taken on import, since a later edit does not change the code that is running.
_CODE = _contents(map(File.at, sorted(Path(__file__).parent.rglob("[!.]*.py"))))


def limit_bytes() -> float:
    """Return the room that the user allows the cache."""
    typed = os.environ.get(LIMIT, "").strip()
    with suppress(ValueError):
        if 0 <= (gigabytes := float(typed or USUAL_LIMIT_GB)) < math.inf:
            return gigabytes * 1e9
    raise InputError(f"{LIMIT} is {typed!r}. Give a number of gigabytes, or 0 for no cache.")


@dataclass(frozen=True)
class Entry:
    """An entry is a place for one result. Without a key it keeps nothing."""

    key: str | None = None

    @classmethod
    def of_files(cls, paths: Iterable[Path], settings: Any) -> Self:
        """Find the place for what this code makes of some files and folders, as they are now."""
        found = {}
        with suppress(OSError, InputError):  # for the reader to report
            found = {(str(path), str(path.resolve())): _files(path) for path in paths}
        with suppress(OSError):
            size = sum(file.size for files in found.values() for file in files)
            if size >= FEWEST_BYTES and limit_bytes() and _CODE:
                inputs = [(names, _contents(files)) for names, files in found.items()]
                code = _CODE, sys.version, list(map(version, _LIBRARIES))
                # The year decides two-digit years, and which dates are in the future.
                return cls(_digest([inputs, settings, code, this_year()]))
        return cls()

    def below(self, settings: Any) -> Self:
        """Find the place for something that this entry's result and some settings decide."""
        return type(self)(self.key and _digest([self.key, settings]))

    def remember(self, work_out: Callable[[], Value]) -> Value:
        """Return the stored value, or work it out and store it. JSON must be able to hold it."""
        stored = self.read()
        value: Value = stored[0] if stored else work_out()
        if not stored:
            self.write(value, {})
        return value

    def read(self) -> tuple[Any, Arrays] | None:
        """Return the value and the arrays that were written, if they are there and whole."""
        if not self.key:
            return None
        # Damage raises errors of a dozen kinds, from the zip file, NumPy and JSON.
        with suppress(Exception), self._path.open("rb") as file, np.load(file) as stored:
            if stored.zip.testzip() is None:
                key, names, value = json.loads(stored["json"].tobytes())
                if key == self.key:
                    with suppress(OSError):
                        os.utime(self._path)  # marks it as recently used
                    return value, {name: stored[name] for name in names}
        return None

    def write(self, value: Any, arrays: Arrays) -> None:
        """Store a result if there is room. Other processes see all of it or nothing."""
        if not self.key:
            return
        text = np.frombuffer(json.dumps([self.key, list(arrays), value]).encode(), np.uint8)
        contents = {"json": text, **arrays}
        size, folder = sum(array.nbytes for array in contents.values()), self._path.parent
        if size > limit_bytes():
            return
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)  # it holds the user's text
            _make_room(folder, limit_bytes() - size)
            if 2 * size < shutil.disk_usage(folder).free:
                _write_whole(self._path, contents)

    @property
    def _path(self) -> Path:
        return cache_folder() / "prepared" / f"{self.key}{_ENTRY}"


def _write_whole(path: Path, arrays: Mapping[str, Any]) -> None:
    handle, partial = tempfile.mkstemp(_PARTIAL, dir=path.parent)
    try:
        with open(handle, "wb") as file:
            np.savez(file, **arrays)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _make_room(folder: Path, most: float) -> None:
    """Delete the entries that were used longest ago, and what killed commands left behind."""
    found = []
    for path in folder.iterdir():
        if path.name.endswith((_ENTRY, _PARTIAL)):
            with suppress(FileNotFoundError):  # another command has just deleted it
                found.append((path.stat(), path))
    for status, path in sorted(found, key=lambda pair: -pair[0].st_mtime_ns):
        if (most := most - status.st_size) < 0:
            path.unlink(missing_ok=True)
