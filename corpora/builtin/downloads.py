"""This module fetches a built-in corpus's files once, and checks that they are the right ones."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from corpora.errors import InputError
from corpora.printing import listed

CACHE, MIRROR, TRUST_MIRROR = "DRIFTSTUDY_CACHE", "DRIFTSTUDY_MIRROR", "DRIFTSTUDY_TRUST_MIRROR"
_TIMEOUT = (3, 10)  # seconds to connect, and of silence afterwards


@dataclass(frozen=True)
class Published:
    """A built-in corpus is published as some files at one address."""

    corpus: str
    address: str  # of the folder, at a fixed commit
    blob_ids: Mapping[str, str]  # by file name

    def matches(self, contents: Iterable[bytes]) -> bool:
        """Say whether the files' contents, in the order of `blob_ids`, are the published ones."""
        return list(map(blob_id, contents)) == list(self.blob_ids.values())


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get(CACHE) or pooch.os_cache("driftstudy")).expanduser()


def blob_id(content: bytes) -> str:
    """Return the checksum that git gives a file."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def fetch(published: Published) -> tuple[Path, str]:
    """Download what the cache lacks, and return the files' folder and their address."""
    mirror = os.environ.get(MIRROR, "").strip().rstrip("/")
    trusted = bool(mirror) and os.environ.get(TRUST_MIRROR, "").lower() in ("1", "true", "yes")
    folder = cache_folder()
    if trusted:
        # Unchecked files are kept apart, so they can never pass for the published ones.
        folder /= f"mirror-{hashlib.sha256(mirror.encode()).hexdigest()[:12]}"
    folder /= published.corpus
    is_whole = all(os.path.isfile(folder / name) for name in published.blob_ids)
    if not is_whole and not _is_writable(folder):
        folder = _scratch_folder() / folder.relative_to(cache_folder())
    address = mirror or published.address
    for name, published_id in published.blob_ids.items():
        expected = None if trusted else published_id
        if not (folder / name).exists():
            _download(f"{address}/{name}", folder / name, expected, published)
        elif expected and blob_id((folder / name).read_bytes()) != expected:
            raise InputError(
                f"{folder / name} is not the published file (git blob id {expected}). Delete it "
                "to download it again, or read other contents with --data."
            )
    return folder, address


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@cache
def _scratch_folder() -> Path:
    """Make a folder that stands in for a read-only cache until this process ends."""
    folder = tempfile.mkdtemp(prefix="driftstudy-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _download(url: str, target: Path, expected: str | None, published: Published) -> None:
    import pooch
    import requests

    # Pooch knows no git blob ids, so the check runs before it moves the file into the cache.
    def download_and_check(url: str, partial: str, caller: Any) -> None:
        pooch.HTTPDownloader(timeout=_TIMEOUT)(url, partial, caller)
        if expected and (found := blob_id(Path(partial).read_bytes())) != expected:
            raise InputError(
                f"{url} is not the published file: its git blob id is {found}, not {expected}. "
                f"To use a mirror ({MIRROR}) with other contents, set {TRUST_MIRROR}=1."
            )

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, None, target.name, target.parent, downloader=download_and_check)
    except requests.RequestException as error:
        answer = error.response
        cause = "no connection" if answer is None else f"HTTP status {answer.status_code}"
        if isinstance(error, ValueError):
            cause = f"{MIRROR} must be an http or https address"
        missing = [name for name in published.blob_ids if not (target.parent / name).exists()]
        remedy = f"put {'them' if missing[1:] else 'it'} in {target.parent}"
        if not target.is_relative_to(cache_folder()):
            remedy = "name the folder with --data"
        raise InputError(
            f"Could not download {url} ({cause}). Fetch {listed(missing, 7)} elsewhere and "
            f"{remedy}, set {MIRROR}, or use "
            "--corpus sotu, which needs no network."
        ) from None
    except OSError as error:
        raise InputError(f"Could not save {target}: {error}. {CACHE} chooses the folder.") from None
