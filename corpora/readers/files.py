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
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, Self

from corpora.errors import InputError
from corpora.printing import listed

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
_DEEPEST_ARCHIVE = 2  # an archive of archives
MAX_CHARACTERS = 5_000_000  # in one value
# No value within the limit fills this much of a file: JSON takes 12 characters for an emoji.
LONGEST_STRETCH = 12 * MAX_CHARACTERS + 1
_UNDECODED = re.compile("[\udc80-\udcff]")


class NotText(InputError):
    """Some bytes do not belong to the encoding."""

    def __init__(self, where: str, encoding: str | None = None) -> None:
        advice = (
            "Correct the bytes there, or name another --encoding. latin-1 accepts any bytes."
            if encoding
            else "Name its encoding with --encoding, for example cp1252 (Windows) or utf-16."
        )
        super().__init__(f"{where} is not {encoding or 'UTF-8'} text. {advice}")
        self.where = where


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
                raise NotText(self.place + self._undecoded_row(encoding), encoding) from None

    def _undecoded_row(self, encoding: str | None) -> str:
        with suppress(UnicodeError), self.open() as stream:
            text = as_text(stream, encoding, "surrogateescape")
            lines = enumerate(iter(partial(text.readline, LONGEST_STRETCH), ""), 1)
            return next((f", row {n}" for n, line in lines if _UNDECODED.search(line)), "")
        return ""


def format_suffix(path: PurePath) -> str:
    inner = path.with_suffix("") if path.suffix.lower() in _OPENERS else path
    return inner.suffix.lower()


def listed_files(path: Path, stack: ExitStack) -> tuple[list[File], list[str]]:
    """List the files at a path, with each archive's in its place, and note any that are repeated.

    They can be read until `stack` closes.
    """
    with reading(path):
        files = folder_files(path) if path.is_dir() else [File.at(path)]
    repeats = []
    for depth in range(_DEEPEST_ARCHIVE):
        archives, files = [f for f in files if f.is_archive], [f for f in files if not f.is_archive]
        # An archive often lies beside what was unpacked from it.
        unpacked = {(file.name.name, file.size) for file in files}
        for archive in archives:
            members = archive_files(archive, stack)
            latest = {member.name: member for member in members}  # as `tar --update` appends them
            for member in members:
                if latest[member.name] is not member or (member.name.name, member.size) in unpacked:
                    repeats.append(member.place)
                elif depth or path.is_dir():
                    files.append(replace(member, name=archive.name / member.name))
                else:
                    files.append(member)
    note = f"Not read, as a later or unpacked version of each is: {listed(repeats, 3)}."
    return files, [note] if repeats else []


def folder_files(folder: Path) -> list[File]:
    """List a folder's files and those of its subfolders, in order of name. Links are followed."""
    files, seen = [], {folder.resolve()}

    def visit(parent: Path) -> None:
        for path in sorted(parent.iterdir()):
            if _is_hidden(path.name):
                continue
            if not path.exists():
                raise InputError(f"{path} is a link to {path.readlink()}, which does not exist.")
            if path.is_file():
                files.append(File.at(path, folder))
            elif path.is_dir() and path.resolve() not in seen:
                seen.add(path.resolve())
                visit(path)

    visit(folder)
    return files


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
            entries = [entry for entry in tar if entry.isfile() or entry.issym() or entry.islnk()]
            members = [(e.name, e.size, partial(_extract, tar, e)) for e in entries]
            _check_end(tar)
    # Nothing is unpacked to the disk, so a name that leads upwards is harmless.
    names = [[p for p in re.split(r"[/\\]", name) if p.strip(".")] for name, _, _ in members]
    return [
        File(PurePosixPath(*parts), "/".join([archive.place, *parts]), size, open_raw)
        for parts, (_, size, open_raw) in zip(names, members, strict=True)
        if not any(map(_is_hidden, parts))
    ]


def _check_end(tar: tarfile.TarFile) -> None:
    """Look for the zeros that close an archive, since `tarfile` takes a bad header for its end."""
    assert tar.fileobj is not None
    tar.fileobj.seek(tar.offset)
    rest = tar.fileobj.read(2**20)
    if len(rest) < tarfile.BLOCKSIZE or any(rest):
        raise tarfile.ReadError(f"it is cut short or damaged after {len(tar.getnames()):,} entries")


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    try:
        stream = tar.extractfile(member)
    except KeyError:
        raise tarfile.ReadError(f"it links to {member.linkname}, which is missing") from None
    if stream and member.size >= LONGEST_STRETCH:
        return stream
    # Readers go back to the start of a file, which would unpack the whole archive again.
    return io.BytesIO(stream.read() if stream else b"")


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX"))


def is_utf8(file: File) -> bool | None:
    """Say whether a file is UTF-8, or return None for ASCII, which suits most encodings."""
    try:
        with file.text(None) as text:
            parts = [part.isascii() for part in iter(partial(text.read, 2**20), "")]
    except NotText:
        return False
    return None if all(parts) else True


def read_bytes(path: Path) -> bytes:
    with File.at(path).open() as file:
        return file.read()


def as_text(stream: IO[bytes], encoding: str | None, errors: str = "strict") -> io.TextIOWrapper:
    is_default = encoding is None or codecs.lookup(encoding).name == "utf-8"
    return io.TextIOWrapper(stream, "utf-8-sig" if is_default else encoding, errors)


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
        raise NotText(str(place), None) from None
    except MemoryError:
        raise InputError(f"{place} does not fit into this machine's memory.") from None
    # A zip file that is encrypted, or compressed by an unknown method, raises a RuntimeError.
    except (OSError, EOFError, ValueError, RuntimeError, *_DAMAGE) as error:
        raise InputError(f"{place} cannot be read: {error}") from None
