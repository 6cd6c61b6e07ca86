"""This module finds a pretrained model's files, on the Hugging Face Hub or in a folder.

A *snapshot* names one exact set of them, as `NAME@COMMIT` or `/FOLDER@CHECKSUM`.
"""

import hashlib
import importlib.util
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from corpora.errors import InputError
from corpora.options import user_path

# The last day that a model's pretraining text can be from. GPT-2's paper gives its cut-off;
# for the others, the year of their release stands in.
_GPT2 = [f"gpt2{size}" for size in ("", "-medium", "-large", "-xl")]
_SENTENCE_ENCODERS = ["all-minilm-l6-v2", "all-minilm-l12-v2", "all-mpnet-base-v2"]
CUTOFFS = {
    prefix + name: f"{year}-12-31"
    for owner, names, year in (
        ("openai-community", _GPT2, 2017),
        ("google-bert", ["bert-base-cased", "bert-base-uncased"], 2018),
        ("distilbert", ["distilgpt2", "distilbert-base-uncased"], 2019),
        ("facebookai", ["roberta-base", "roberta-large", "xlm-roberta-base"], 2019),
        ("sentence-transformers", _SENTENCE_ENCODERS, 2021),
        ("intfloat", ["e5-small-v2", "e5-base-v2", "e5-large-v2"], 2023),
    )
    for name in names
    for prefix in ("", f"{owner}/")
}
# A worker is told here where its snapshots are, so that it asks neither the Hub nor a cache.
SUPPLIED: dict[str, Path] = {}

_DESCRIPTIONS = ("*.json", "*.txt", "*.model", "*.tiktoken")
_TOKENISERS = ("tokenizer*.json", "vocab*", "*.model", "*.tiktoken")
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")  # the first kind that a model has is used


def require_libraries() -> None:
    """Refuse to go on without the optional libraries."""
    if not all(map(importlib.util.find_spec, ("transformers", "peft"))):
        raise InputError(
            "Pretrained models need the libraries transformers and peft. "
            'In a clone of driftstudy, run: pip install ".[pretrained]"'
        )


def _matching(folder: Path, *patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _files(folder: Path) -> list[Path]:
    weights = next(filter(None, (_matching(folder, kind) for kind in _WEIGHTS)), [])
    return _matching(folder, *_DESCRIPTIONS) + weights


def _require_descriptions(folder: Path, name: str) -> None:
    """Refuse files without a configuration or a tokeniser. `transformers` would make one up."""
    if not (folder / "config.json").is_file():
        if (folder / "adapter_config.json").is_file():
            raise InputError(
                f"{name} holds only an adapter. Merge it into its base model with peft's "
                "merge_and_unload, and save that and its tokeniser with save_pretrained."
            )
        raise InputError(f"{name} holds no Hugging Face model: it has no config.json.")
    if not _matching(folder, *_TOKENISERS):
        raise InputError(
            f"{name} has no tokeniser. Save it into the same folder with its save_pretrained."
        )


@cache
def _checksum(folder: Path) -> str:
    _require_descriptions(folder, str(folder))
    total = hashlib.sha256()
    for path in _files(folder):
        with path.open("rb") as file:
            total.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:40]


def _download(name: str, revision: str, *patterns: str) -> Path:
    """Fetch some of a model's files, unless the user's Hugging Face cache has them."""
    from huggingface_hub import snapshot_download, utils

    try:
        with utils.disable_progress_bars() if patterns == _DESCRIPTIONS else nullcontext():
            wanted: Any = {"allow_patterns": list(patterns), "ignore_patterns": ["*/*"]}
            return Path(snapshot_download(name, revision=revision, **wanted))
    except Exception as error:  # the Hub's client and its HTTP library raise many kinds
        raise InputError(
            f"The pretrained model {name!r} is not a folder, and its revision {revision!r} is "
            f"neither in the Hugging Face cache nor to be had from the Hub "
            f"({type(error).__name__}). Check the name, the network and HF_HUB_OFFLINE. "
            "A private model needs `hf auth login`."
        ) from None


@cache
def find_snapshot(source: str, revision: str) -> str:
    """Pin a name or a folder to its present files. No weights are downloaded yet."""
    require_libraries()
    if (folder := user_path(source)).is_dir():
        return f"{folder.resolve()}@{_checksum(folder.resolve())}"
    if folder.is_absolute() or source.startswith(".") or len(folder.parts) > 2:  # no Hub name is
        raise InputError(f"There is no folder {source}, where the pretrained model should be.")
    return f"{source}@{_download(source, revision, *_DESCRIPTIONS).name}"


@cache
def locate(snapshot: str, weights: bool = False) -> Path:
    """Give the folder of a snapshot's configuration and tokeniser, and if asked of its weights."""
    require_libraries()
    if snapshot in SUPPLIED:
        return SUPPLIED[snapshot]
    place, _, version = snapshot.rpartition("@")
    if Path(place).is_absolute():
        if not (folder := Path(place)).is_dir():
            raise InputError(
                f"The pretrained model's folder {place} is gone. If you have moved it, move it "
                "back or leave a symbolic link there: only the weights that change are stored."
            )
        if _checksum(folder) != version:
            raise InputError(f"The files in {place} have changed since the study began with them.")
    else:
        folder = _download(place, version, *_DESCRIPTIONS)
        _require_descriptions(folder, place)
        for kind in _WEIGHTS if weights else ():
            if _matching(_download(place, version, kind), kind):
                break
    if weights and not _matching(folder, *_WEIGHTS):
        raise InputError(f"{place} has no weights as {' or '.join(_WEIGHTS)}.")
    return folder


def files_of(snapshot: str) -> list[Path]:
    """List all the files that a snapshot's model is loaded from."""
    return _files(locate(snapshot, weights=True))
