"""This module writes and reads a saved model, as one file or as two in an exported folder.

A saved model is only tensors and plain values, so opening it runs no stored code. The one file is
what `torch.save` writes, followed by the SHA-256 of those bytes. In a folder the tensors are
safetensors, and the rest is JSON that names them.
"""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from corpora.errors import InputError
from corpora.saving import replace_whole
from study.store import files
from study.store.migrate import MODEL, MODEL_FORMAT, migrate

VALUES, TENSORS = "driftstudy.json", "driftstudy.safetensors"  # of a folder
_FORMAT_KEY = "driftstudy_model"
_TENSOR_KEY = "$tensor"  # in the JSON, a table with this key stands for the tensor that it names
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_HEAD_BYTES = 512  # the format's key is the first thing that torch writes after a short header


def as_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
    """Turn arrays into what a saved model can hold."""
    return {name: torch.tensor(array) for name, array in arrays.items()}


def as_arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def refusal_of_text(reason: str) -> InputError:
    """Make the error for a model that can be saved only with text, which was not asked for."""
    return InputError(
        f"{reason}. To save it all the same, text included, pass with_text=True, "
        "or give an export --with-text."
    )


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


def write_model_in(folder: Path, content: Mapping[str, Any]) -> None:
    """Save a model as the two files of a folder."""
    tensors: dict[str, torch.Tensor] = {}

    def without_tensors(value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor):
            # safetensors refuses views, and tensors that share memory.
            tensors[name] = value.detach().clone(memory_format=torch.contiguous_format)
            return {_TENSOR_KEY: name}
        if isinstance(value, Mapping):
            return {key: without_tensors(item, f"{name}/{key}") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [without_tensors(item, f"{name}/{n}") for n, item in enumerate(value)]
        return value

    values = {key: without_tensors(value, key) for key, value in content.items()}
    files.write_whole(folder / TENSORS, stored := safetensors.torch.save(tensors))
    heading = {_FORMAT_KEY: MODEL_FORMAT, "tensors_checksum": files.digest(stored)}
    files.write_whole(folder / VALUES, files.sealed(heading | values))


def read_model(path: Path) -> dict[str, Any]:
    """Read a saved model of any format, file or folder, as it would be written today."""
    try:
        content, version = _read_folder(path) if path.is_dir() else _read_file(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return migrate(MODEL, content, version)


def _refuse_later_format(path: Path, version: int) -> None:
    if version > MODEL_FORMAT:
        raise InputError(f"{path} was saved by a later release: upgrade driftstudy.")


def _read_folder(folder: Path) -> tuple[dict[str, Any], int]:
    if not (folder / VALUES).exists():
        raise InputError(f"{folder} is not an exported model: it has no {VALUES}.")
    values = files.read_sealed(folder / VALUES)
    _refuse_later_format(folder, version := values.pop(_FORMAT_KEY))
    stored = files.read_checked(folder / TENSORS, values.pop("tensors_checksum"))
    tensors = safetensors.torch.load(stored)

    def with_tensors(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(with_tensors, value))
        if not isinstance(value, dict):
            return value
        if _TENSOR_KEY in value:
            return tensors[value[_TENSOR_KEY]]
        return {key: with_tensors(item) for key, item in value.items()}

    return with_tensors(values), version


def _read_file(path: Path) -> tuple[dict[str, Any], int]:
    stored = path.read_bytes()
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
    _refuse_later_format(path, version)
    if version > 1 and not has_checksum:  # only format 1 had none
        raise damaged
    return content, version


def _verified_copy(stored: bytes) -> io.BytesIO:
    """Copy a ZIP archive. Reading each member checks its CRC, which torch does not do."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(stored)) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    copy.seek(0)
    return copy
