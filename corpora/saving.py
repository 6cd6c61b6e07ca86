"""This module saves files in folders that belong to the user, and may hold anything."""

import os
import shutil
import uuid
from pathlib import Path


def replace_whole(path: Path, content: bytes, *, sync: bool = False) -> None:
    """Write a file, so that a full disk or a kill leaves the earlier one as it was.

    With `sync` so does a power cut, at the cost of waiting for the disk.
    """
    target = path.resolve()  # a link stays a link
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")  # a name that no other file has
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)  # first, so that private content stays private
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
