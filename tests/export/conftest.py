import pytest
import torch

from study.execution.driver import Driver
from study.execution.stopping import Stopper
from study.runs.stages import finish
from study.runs.work import Work


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    """The real command, whose driver does its runs in this process."""

    def work(driver, dispatcher, _):
        while job := dispatcher.claim():
            data = driver._draft.datasets[job.id.setting]
            done = finish(Work(dispatcher.load(job), data, torch.device("cpu")))
            dispatcher.finish(job.id, done.record, done.files)

    monkeypatch.setattr(Driver, "_work", work)
    monkeypatch.setattr(Stopper, "listen", lambda _: None)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "my-model"
