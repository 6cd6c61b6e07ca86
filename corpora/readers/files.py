"""This module lists the files in a folder or an archive, and opens them."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, Self

from corpora.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Pushshift's dumps need a window of 2 GB, which is more than zstd allows unasked.
_open_zstd = partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31})
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPENERS |= {".zst": _open_zstd, ".zstd": _open_zstd}
_DAMAGE = (zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)
_ARCHIVES = (".zip", ".tar", ".tgz")
MAX_CHARACTERS = 5_000_000  # in one value
# No value within the limit fills this much of a file: JSON takes 12 characters for an emoji.
LONGEST_STRETCH = 12 * MAX_CHARACTERS + 1
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class File:
    """A file lies on the disk or inside an archive, and may be compressed."""

    name: PurePath  # within the folder or archive
    place: str  # as messages name it
    size: int
    open_raw: Callable[[], IO[bytes]]

    @classmethod
    def at(cls, path: Path, folder: Path | None = None) -> Self:
        name = path.relative_to(folder or path.parent)
        return cls(name, str(path), path.stat().st_size, lambda: path.open("rb"))

    @property
    def suffix(self) -> str:
        return format_suffix(self.name)

    @property
    def is_archive(self) -> bool:
        return self.suffix in _ARCHIVES

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        opener = _OPENERS.get(self.name.suffix.lower())
        with self.open_raw() as raw, opener(raw, "rb") if opener else raw as stream:
            yield stream

    @contextmanager
    def text(self, encoding: str | None) -> Iterator[io.TextIOWrapper]:
        """Open the file as text, and turn every failure to read it into a message."""
        with reading(self.place):
            try:
                with self.open() as stream:
                    yield as_text(stream, encoding)
            except UnicodeError:
                raise _not_text(self.place + self._undecoded_row(encoding), encoding) from None

    def _undecoded_row(self, encoding: str | None) -> str:
        with suppress(UnicodeError), self.open() as stream:
            text = as_text(stream, encoding, "surrogateescape")
            lines = enumerate(iter(partial(text.readline, LONGEST_STRETCH), ""), 1)
            return next((f", row {n}" for n, line in lines if _UNDECODED.search(line)), "")
        return ""


def format_suffix(path: PurePath) -> str:
    inner = path.with_suffix("") if path.suffix.lower() in _OPENERS else path
    return inner.suffix.lower()


def folder_files(folder: Path) -> list[File]:
    """List a folder's files and those of its subfolders, in order of name."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [File.at(path, folder) for path in paths if not _is_hidden(path.relative_to(folder))]


def archive_files(archive: File, stack: ExitStack) -> list[File]:
    """List an archive's files in their stored order. They can be read until `stack` closes."""
    members: list[tuple[str, int, Callable[[], IO[bytes]]]]
    with reading(archive.place):
        stream = stack.enter_context(archive.open())
        if archive.suffix == ".zip":
            zipped = stack.enter_context(zipfile.ZipFile(stream))
            infos = [info for info in zipped.infolist() if not info.is_dir()]
            members = [(i.filename, i.file_size, partial(zipped.open, i)) for i in infos]
        else:
            tar = stack.enter_context(tarfile.open(fileobj=stream))  # noqa: SIM115
            members = [(m.name, m.size, partial(_extract, tar, m)) for m in tar if m.isfile()]
    return [
        File(PurePosixPath(name), f"{archive.place}/{PurePosixPath(name)}", size, open_raw)
        for name, size, open_raw in members
        if not _is_hidden(PurePosixPath(name))
    ]


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    # Readers go back to the start of a file, which would unpack the whole archive again.
    stream = tar.extractfile(member)
    return io.BytesIO(stream.read() if stream else b"")


def _is_hidden(name: PurePath) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) for part in name.parts)


def read_bytes(path: Path) -> bytes:
    with File.at(path).open() as file:
        return file.read()


def as_text(stream: IO[bytes], encoding: str | None, errors: str = "strict") -> io.TextIOWrapper:
    is_utf8 = encoding is None or codecs.lookup(encoding).name == "utf-8"
    return io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding, errors)


def bounded_lines(file: IO[str], place: str) -> Iterator[str]:
    """Yield a file's lines, and refuse an endless one before it fills the memory."""
    for number, line in enumerate(iter(partial(file.readline, LONGEST_STRETCH), ""), 1):
        if len(line) == LONGEST_STRETCH:
            raise too_long(place, number)
        yield line


def too_long(place: str, row: int) -> InputError:
    return InputError(
        f"{place}, row {row}: a value is longer than the limit of {MAX_CHARACTERS:,} characters."
    )


@contextmanager
def reading(place: Path | str) -> Iterator[None]:
    """Turn the ways in which reading a file fails into messages."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        raise _not_text(str(place), None) from None
    except MemoryError:
        raise InputError(f"{place} does not fit into this machine's memory.") from None
    # A zip file that is encrypted, or compressed by an unknown method, raises a RuntimeError.
    except (OSError, EOFError, ValueError, RuntimeError, *_DAMAGE) as error:
        raise InputError(f"{place} cannot be read: {error}") from None


def _not_text(where: str, encoding: str | None) -> InputError:
    advice = (
        "Correct the bytes there, or name another --encoding. latin-1 accepts any bytes."
        if encoding
        else "Name its encoding with --encoding, for example cp1252 (Windows) or utf-16."
    )
    return InputError(f"{where} is not {encoding or 'UTF-8'} text. {advice}")
