"""Models of a user's own that go wrong on purpose. `write_models` puts them in `mine.py`."""

from pathlib import Path

# As `sitecustomize.py`, this makes a process that Ray has given a GPU believe that it can use it.
PRETEND_CARD = """
import os, sys

if any("default_worker.py" in argument for argument in sys.orig_argv):
    import torch

    torch.cuda.is_available = lambda: bool(os.environ.get("CUDA_VISIBLE_DEVICES"))
    torch.cuda.get_device_capability = lambda: (9, 0)
"""

MODELS = '''
import os, signal, time
from pathlib import Path

import torch

from models.conditioning import Conditioning
from models.lstm import LSTM

NOTE = Path({note!r})


def model(fault):
    """Make an LSTM that calls `fault` in every forward pass."""

    class Faulty(Conditioning):
        def forward(self, batch, embedding):
            fault()
            return super().forward(batch, embedding)

    class Model(LSTM):
        title = fault.__name__

        def conditioning(self, recipe, data):
            return Faulty()

    return Model


def in_a_run():
    return "TUNE_ORIG_WORKING_DIR" in os.environ


@model
def Raises():
    raise KeyError("planted")


@model
def Perishes():
    """By turns its process is killed, and it is refused memory. It dies in the quick checks."""
    turn = NOTE.with_name("lacks-memory-next")
    if in_a_run() and turn.exists():
        turn.unlink()
        torch.empty(2**55)
    if in_a_run():
        turn.touch()
    os.kill(os.getpid(), signal.SIGKILL)


@model
def Hangs():
    time.sleep(10**6)


@model
def Dawdles():
    if in_a_run() and NOTE.exists():
        time.sleep(0.3)


@model
def NotesItsCard():
    if in_a_run():
        with NOTE.open("a") as note:
            print(os.environ.get("CUDA_VISIBLE_DEVICES"), file=note, flush=True)
        time.sleep(10**6)


@model
def BreaksItsCard():
    """As on a real card, the error lasts for the life of the first process that meets it."""
    if in_a_run() and not NOTE.exists():
        NOTE.write_text(str(os.getpid()))
    if in_a_run() and NOTE.read_text() == str(os.getpid()):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")


class Picky:
    """This classifier passes the trial on a sample, and fails on the study's own texts."""

    def fit(self, texts, labels):
        self.label = labels[0]

    def predict(self, texts):
        if in_a_run():
            raise ValueError("too many texts")
        return [self.label] * len(texts)
'''


def write_models(folder, note=None):
    Path(folder, "mine.py").write_text(MODELS.format(note=str(note)))
