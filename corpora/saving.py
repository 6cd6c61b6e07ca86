"""These functions write files that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def whole_file(path: Path, partial: Path, *, sync: bool = False) -> Iterator[BinaryIO]:
    """Open `partial` for writing, and rename it to `path` once it is whole.

    A full disk or a kill leaves the earlier file as it was. With `sync` so does a power cut, at
    the cost of waiting for the disk.
    """
    try:
        with partial.open("wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # `write` names no file
    finally:
        with suppress(OSError):  # it has been renamed, or the disk no longer allows anything
            partial.unlink()


def replace_whole(path: Path, content: bytes, *, sync: bool = False) -> None:
    """Write a whole file in a folder that belongs to the user, and so may hold anything."""
    target = path.resolve() if path.is_symlink() else path  # a link stays a link
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")  # a name that no other file has
    with whole_file(target, partial, sync=sync) as file:
        if target.exists():
            shutil.copymode(target, partial)  # first, so that private content stays private
        file.write(content)
