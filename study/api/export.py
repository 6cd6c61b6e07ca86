"""This module writes the folder of `driftstudy export`.

It holds a saved model, which is all that `load_model` reads, and copies for other libraries.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch

from corpora.dataset import Dataset
from corpora.errors import InputError
from corpora.text.portable import portable_tokeniser, word_splitter
from corpora.text.tokeniser import Tokeniser
from models.batching.running_text import is_running_text
from models.portable.lstm import is_plain_lstm, write_lstm
from models.portable.pretrained import is_plain_pretrained, write_pretrained
from models.pretrained.model import PretrainedModel
from study.api.model_file import VALUES, write_model_in
from study.api.model_state import ModelState
from study.api.origin import Origin, origin_of
from study.api.scoring_model import CountedModel
from study.api.trained_classifier import Content, classifier_content, permitted, saved_spec
from study.api.trained_model import TrainedModel
from study.plan.study import Study
from study.store.ids import ModelName
from study.store.runs import Run

CARD = "README.md"

# Writes the card, given whether the folder holds text and the form that other libraries load.
Card = Callable[[bool, str | None], str]


def check_free(out: Path) -> None:
    """Refuse a place that is not a new or empty folder. An earlier export may have been edited."""
    try:
        if os.path.lexists(out) and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out} exists and is not an empty folder. Choose another --out.")
        nearest = next(place for place in (out, *out.absolute().parents) if place.exists())
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {out}: {nearest} is not a folder that you can write to.")


def write_export(
    study: Study, trained: Run, name: ModelName, out: Path, card: Card, with_text: bool
) -> None:
    """Export the model that a final or an export run trained."""
    entry = study.models[name.parent]
    write_copies: Callable[[Path], str | None]
    if entry.is_classifier:
        content = permitted(classifier_content(study, trained), with_text)
        holds_text, write_copies = content["holds_text"], partial(_write_classifier, content)
    elif entry.is_network:
        state = ModelState.start(*origin_of(study, trained, name, None), torch.device("cpu"))
        content = TrainedModel(state)._content(with_text)
        holds_text, write_copies = with_text, partial(_write_network, state)
    else:
        origin, text = origin_of(study, trained, name, None)
        content = CountedModel(origin, text)._content(with_text)
        holds_text, write_copies = True, partial(_write_tokeniser, origin, text)
    with _filling(out) as folder:
        write_model_in(folder, content)
        (folder / CARD).write_text(card(holds_text, write_copies(folder)), encoding="utf-8")


@contextmanager
def _filling(out: Path) -> Iterator[Path]:
    """Yield a folder whose files move to `out` once all of them are written."""
    check_free(out)
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as scratch:
            yield (folder := Path(scratch))
            for file in folder.rglob("*.safetensors"):
                shutil.copymode(folder / VALUES, file)  # their library makes them private
            # The file that `load_model` looks for goes last: once it is there, so is the rest.
            for file in sorted(folder.iterdir(), key=lambda file: file.name == VALUES):
                file.rename(out / file.name)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None


def _write_tokeniser(origin: Origin, data: Dataset, folder: Path) -> None:
    tokeniser = Tokeniser(**origin.corpus["tokeniser"])
    portable = portable_tokeniser(tokeniser, data, is_running_text(data))
    (folder / "tokenizer.json").write_text(portable.to_str(pretty=True), encoding="utf-8")


def _write_network(state: ModelState, folder: Path) -> str | None:
    """Write the tokeniser, and the weights if another library can run them. Name their form."""
    model, origin = state.method.model, state.origin
    is_static = not ModelName(origin.name).update  # or else it learns as it scores
    if isinstance(model, PretrainedModel) and is_plain_pretrained(model) and is_static:
        write_pretrained(model, state.timestep, folder)
        splitter = word_splitter(Tokeniser(**origin.corpus["tokeniser"]))
        (folder / "words.json").write_text(splitter.to_str(), encoding="utf-8")
        return "adapter"
    _write_tokeniser(origin, state.method.data, folder)
    if is_plain_lstm(model) and is_static:
        write_lstm(model, folder)
        return "lstm"
    return None


def _write_classifier(content: Content, folder: Path) -> str | None:
    """Write a classifier for other libraries, unless it knows only one label. Name its form."""
    if not (fitted := content["fitted"])["estimator"]:
        return None
    return saved_spec(content).export(content["recipe"], fitted, folder)
