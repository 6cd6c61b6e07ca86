"""This module writes and reads the file of a saved model.

The file is what `torch.save` writes, followed by the SHA-256 of those bytes. It holds only tensors
and plain values, so opening it runs no stored code.
"""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from corpora.errors import InputError
from corpora.saving import replace_whole
from study.store.migrate import MODEL, MODEL_FORMAT, migrate

_FORMAT_KEY = "driftstudy_model"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_HEAD_BYTES = 512  # the format's key is the first thing that torch writes after a short header


def write_model(path: Path, content: Mapping[str, Any]) -> None:
    """Save a model whole or not at all. Only another saved model is ever replaced."""
    buffer = io.BytesIO()
    torch.save({_FORMAT_KEY: MODEL_FORMAT, **content}, buffer)
    buffer.write(hashlib.sha256(buffer.getvalue()).digest())
    try:
        if path.exists() and not _is_replaceable(path):
            raise InputError(f"{path} exists and is not a saved model. Choose another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_whole(path, buffer.getvalue(), sync=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("r+b") as file:  # which fails if its owner has made it read-only
        head = file.read(_HEAD_BYTES)
    return not head or (head.startswith(b"PK") and _FORMAT_KEY.encode() in head)


def read_model(path: Path) -> dict[str, Any]:
    """Read a saved model of any format, as `write_model` would have it today."""
    try:
        stored = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    damaged = InputError(f"{path} is damaged, or is not a model saved by driftstudy.")
    body, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
    has_checksum = hashlib.sha256(body).digest() == checksum
    try:
        archive = io.BytesIO(body) if has_checksum else _verified_copy(stored)
        content = torch.load(archive, map_location="cpu", weights_only=True)
        version = int(content.pop(_FORMAT_KEY))
    except MemoryError:
        raise
    except Exception:  # torch and zipfile raise many kinds for a file that they cannot read
        raise damaged from None
    if version > MODEL_FORMAT:
        raise InputError(f"{path} was saved by a later release: upgrade driftstudy.")
    if version > 1 and not has_checksum:  # only format 1 had none
        raise damaged
    return migrate(MODEL, content, version)


def _verified_copy(stored: bytes) -> io.BytesIO:
    """Copy a ZIP archive. Reading each member checks its CRC, which torch does not do."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(stored)) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    copy.seek(0)
    return copy
