"""This module writes the folder of `driftstudy export`.

It holds a saved model, which is all that `load_model` reads, and copies for other libraries.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from corpora.errors import InputError
from corpora.text.portable import portable_tokeniser, word_splitter
from corpora.text.tokeniser import Tokeniser
from models.portable.lstm import is_plain_lstm, write_lstm
from models.portable.pretrained import is_plain_pretrained, write_pretrained
from models.pretrained.model import PretrainedModel
from study.api.model_file import VALUES, write_model_in
from study.api.model_state import ModelState
from study.api.origin import origin_of
from study.api.trained_model import TrainedModel
from study.plan.study import Study
from study.store.ids import ModelName
from study.store.runs import Run

CARD = "README.md"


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
    study: Study,
    trained: Run,
    name: ModelName,
    out: Path,
    card: Callable[[str | None], str],
    with_text: bool,
) -> None:
    """Export the model that a run trained. `card` is told which other library loads it, if any."""
    state = ModelState.start(*origin_of(study, trained, name, None), torch.device("cpu"))
    content = TrainedModel(state)._content(with_text)
    check_free(out)
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as scratch:
            folder = Path(scratch)
            write_model_in(folder, content)
            library = _write_for_other_libraries(state, folder)
            (folder / CARD).write_text(card(library), encoding="utf-8")
            # The file that `load_model` looks for goes last: once it is there, so is the rest.
            for file in sorted(folder.iterdir(), key=lambda file: file.name == VALUES):
                shutil.copymode(folder / VALUES, file)  # safetensors makes its own files private
                file.rename(out / file.name)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None


def _write_for_other_libraries(state: ModelState, folder: Path) -> str | None:
    """Write the tokeniser, and the weights if another library can run them. Name that library."""
    model, tokeniser = state.method.model, Tokeniser(**state.origin.corpus["tokeniser"])
    is_static = not ModelName(state.origin.name).update  # or else it learns as it scores
    if isinstance(model, PretrainedModel) and is_plain_pretrained(model) and is_static:
        write_pretrained(model, state.timestep, folder)
        (folder / "words.json").write_text(word_splitter(tokeniser).to_str(), encoding="utf-8")
        return "transformers"
    portable = portable_tokeniser(tokeniser, state.method.data, model.reads_running_text)
    (folder / "tokenizer.json").write_text(portable.to_str(pretty=True), encoding="utf-8")
    if is_plain_lstm(model) and is_static:
        write_lstm(model, folder)
        return "torch"
    return None
