"""Files that appear whole or not at all, and that show when they were damaged later."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

PARTIAL = ".partial"


class FolderError(ValueError):
    """A study folder that cannot be used as asked. The message is for the user."""


class DamagedFile(FolderError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged or missing")
        self.path = path


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_checked(path: Path, checksum: str) -> bytes:
    if not path.is_file() or digest(content := path.read_bytes()) != checksum:
        raise DamagedFile(path)
    return content


def to_json(value: Any) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n"


def _seal_of(record: dict[str, Any]) -> str:
    return digest(json.dumps(record, sort_keys=True).encode())


def sealed(record: dict[str, Any]) -> bytes:
    """JSON that carries its own checksum."""
    plain = json.loads(json.dumps(record))
    return to_json({**plain, "checksum": _seal_of(plain)})


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        raise DamagedFile(path) from None


def read_sealed(path: Path) -> dict[str, Any]:
    record = read_json(path)
    if not isinstance(record, dict) or record.pop("checksum", None) != _seal_of(record):
        raise DamagedFile(path)
    return record
