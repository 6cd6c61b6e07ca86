"""Running text is read from a folder with a file each for training, validation and test."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from corpora.dataset import SPLITS
from corpora.errors import InputError
from corpora.readers.files import File, bounded_lines, format_suffix, reading
from corpora.readers.formats import TABLES
from corpora.splits.assignment import SPLIT_CODES, SPLIT_NAMES
from corpora.time.paths import path_dates

_TEXT_SUFFIXES = ("", ".txt", ".text", ".tokens", ".raw")


def _split_of(file: Path) -> int | None:
    """Tell a file's split by the last word that names one, as in wiki.valid.tokens or ptb.test."""
    suffix = format_suffix(file)
    is_text = suffix in _TEXT_SUFFIXES or suffix[1:] in SPLIT_CODES
    if not (is_text and file.is_file()) or file.name.startswith((".", "~$")):
        return None
    words = reversed(re.findall(r"[a-z]+", file.name.lower()))
    return next((SPLIT_CODES[word] for word in words if word in SPLIT_CODES), None)


def holds_running_text(path: Path) -> bool:
    """Say whether a folder's files are named for splits, and are not tables or dated texts."""
    with reading(path):
        files = list(path.glob("[!.]*")) if path.is_dir() else []
        splits = {_split_of(file) for file in files} - {None}
    if not splits or any(format_suffix(file) in TABLES for file in files):
        return False
    # A dated text may have such a word in its name, as 1963-test-ban.txt has.
    dates = set(path_dates([file.name for file in files])) - {""}
    return len(dates) < 2 or len(dates) <= len(splits) == len(SPLITS)


def find_split_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder with train.txt, valid.txt and test.txt.")
    with reading(folder):
        splits = {file: _split_of(file) for file in sorted(folder.iterdir())}
    files = []
    for code, (name, stem) in enumerate(zip(SPLIT_NAMES, SPLITS, strict=True)):
        found = [file for file, split in splits.items() if split == code]
        if not found:
            raise InputError(f"The folder {folder} has no {name} text, such as {stem}.txt.")
        if found[1:]:
            raise InputError(
                f"Both {found[0].name} and {found[1].name} in {folder} could be the {name} text. "
                "Keep one."
            )
        files += found
    return files


def read_lines(files: Sequence[Path], encoding: str | None) -> pd.DataFrame:
    """Return a row for each line of the three files, with the code of its split."""
    tables = []
    for code, file in enumerate(files):
        with File.at(file).text(encoding) as text:
            lines = list(bounded_lines(text, str(file)))
        if not any(map(str.strip, lines)):
            raise InputError(f"{file} holds no text.")
        if any("\0" in line for line in lines[:100]):
            raise InputError(f"{file} holds NUL bytes. If it is UTF-16, pass --encoding utf-16.")
        tables.append(pd.DataFrame({"text": pd.Series(lines, dtype=object), "split": code}))
    return pd.concat(tables, ignore_index=True)
