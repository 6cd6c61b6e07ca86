import gc
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

# Two processes share two cores, and threads that wait for each other would slow both.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# At their usual low priority, Ray's workers would starve beside the other tests.
os.environ.setdefault("RAY_worker_niceness", "0")
# With huge pages for its heap, a new process takes far fewer page faults to import torch.
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
# Every process that the tests start runs quick_start/sitecustomize.py, and this one does the same.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).with_name("quick_start"))])
)
gc.set_threshold(200_000)

# The folders with the longest groups of tests come first, so that all processes end together.
LONGEST_FIRST = ("engine", "tests", "analysis", "study")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs a file's tests, or all of `analysis`, so that fixtures are made once."""
    rank = {folder: place for place, folder in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: rank.get(item.path.parent.name, len(rank)))
    for item in items:
        folder = item.path.parent.name
        group = folder if folder == "analysis" else f"{folder}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Studies write thousands of small files, and `fsync` guards only against a power cut."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test touches the user's downloads or Ray token."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRIFTSTUDY_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("RAY_AUTH_TOKEN_PATH", str(tmp_path_factory.mktemp("ray") / "auth_token"))
        yield


@pytest.fixture
def no_figures(monkeypatch):
    """Figures take most of a report's time."""
    monkeypatch.setattr("analysis.sections.section.FilledSection.plots", [])


@pytest.fixture(scope="session")
def planted_file(tmp_path_factory):
    from tests.studies import write_corpus

    return write_corpus(tmp_path_factory.mktemp("corpus") / "planted.csv")


@pytest.fixture(scope="session")
def unlabelled_file(tmp_path_factory):
    """A study of this trains no classifier, so its workers need not import scikit-learn."""
    from tests.studies import write_corpus

    return write_corpus(tmp_path_factory.mktemp("corpus") / "planted.csv", columns=("text", "year"))


@pytest.fixture(scope="session")
def smoke_study(tmp_path_factory, worker_id):
    """A whole smoke study, trained once for all processes. Do not change it: use `study_copy`."""
    from tests.studies import run_here, write_corpus

    own = tmp_path_factory.getbasetemp()
    place = (own if worker_id == "master" else own.parent) / "smoke"
    place.mkdir(exist_ok=True)
    study = place / "studies" / "planted-smoke"
    with FileLock(place / "lock"):
        if not study.exists():
            run_here(write_corpus(place / "planted.csv"), study, slots=7, order=3)
    return study


@pytest.fixture
def study_copy(smoke_study, tmp_path):
    return shutil.copytree(smoke_study, tmp_path / "copy")


@pytest.fixture(scope="session")
def running_text(tmp_path_factory):
    from tests.running import write_running_text

    return write_running_text(tmp_path_factory.mktemp("corpus") / "topics")


@pytest.fixture(scope="session")
def static_study(tmp_path_factory, running_text):
    """A whole study of running text, with a named variant and a model of the user's own."""
    from tests.running import STATIC_STUDY
    from tests.studies import run_here

    return run_here(running_text, tmp_path_factory.mktemp("static") / "study", **STATIC_STUDY)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a Hugging Face model with random weights."""
    from tests.pretrained import write_tiny_model

    return write_tiny_model(tmp_path_factory.mktemp("tiny"))
