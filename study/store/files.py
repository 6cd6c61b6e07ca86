"""These functions write files that appear whole or not at all, and notice later damage."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from corpora.errors import InputError
from corpora.saving import whole_file

PARTIAL = ".partial"


class FolderError(InputError):
    """A study folder cannot be used as asked. The message is for the user."""


class DamagedFile(FolderError):
    """A file is missing, or is not as it was written."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged or missing")
        self.path = path


def digest(content: bytes) -> str:
    """Give the checksum of some bytes."""
    return hashlib.sha256(content).hexdigest()


def write_whole(path: Path, content: bytes) -> None:
    """Write a file whole or not at all. What a kill leaves of it is known by its ending."""
    with whole_file(path, path.with_name(path.name + PARTIAL), sync=True) as file:
        file.write(content)


def read_checked(path: Path, checksum: str) -> bytes:
    """Read a file that must have this checksum."""
    if not path.is_file() or digest(content := path.read_bytes()) != checksum:
        raise DamagedFile(path)
    return content


def to_json(value: Any) -> bytes:
    """Write a value as readable JSON."""
    return json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n"


def _seal_of(record: dict[str, Any]) -> str:
    return digest(json.dumps(record, sort_keys=True).encode())


def sealed(record: Mapping[str, Any]) -> bytes:
    """Write JSON that carries its own checksum."""
    plain = json.loads(json.dumps(record))
    return to_json({**plain, "checksum": _seal_of(plain)})


def read_json(path: Path) -> Any:
    """Read a JSON file."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, IsADirectoryError, ValueError):
        raise DamagedFile(path) from None


def read_sealed(path: Path) -> Any:
    """Read what `sealed` wrote, and verify its checksum."""
    return unsealed(read_json(path), path)


def unsealed(record: Any, path: Path) -> Any:
    """Verify and remove the checksum of what was read from a sealed file."""
    if not isinstance(record, dict) or record.pop("checksum", None) != _seal_of(record):
        raise DamagedFile(path)
    return record
