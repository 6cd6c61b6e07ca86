"""Runs that fail, through the real command and real Ray."""

from study.folder import StudyFolder
from tests.studies import run

RAISING = """
from models.conditioning import Conditioning
from models.lstm import LSTM

class Broken(Conditioning):
    def forward(self, batch, embedding):
        raise KeyError("planted")

class Raises(LSTM):
    def conditioning(self, recipe, data):
        return Broken()
"""


def test_a_model_that_raises_shows_its_traceback_and_the_others_finish(planted_file, tmp_path):
    (tmp_path / "mine.py").write_text(RAISING)
    flags = ["--budget", "smoke", "--models", "lstm,mine:Raises", "--settings", "modeling"]
    printed = run("study.tune", "--corpus", planted_file, *flags, cwd=tmp_path, status=1)
    assert 'raise KeyError("planted")' in printed
    assert StudyFolder(tmp_path / "studies/planted-smoke").results("finals", "modeling", "lstm")
