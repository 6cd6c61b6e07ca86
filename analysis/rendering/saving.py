"""This module saves files in folders that belong to the user, and may hold anything."""

import shutil
import uuid
from pathlib import Path


def replace_whole(path: Path, content: bytes) -> None:
    """Write a file, so that a full disk or a kill leaves the earlier one as it was."""
    target = path.resolve()  # a link stays a link
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")  # a name that no other file has
    try:
        partial.write_bytes(content)
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
