import gc
import os
import shutil

import pytest
from filelock import FileLock

# Two processes share two cores, and threads that wait for each other would slow both.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# At their usual low priority, Ray's workers would starve beside the other tests.
os.environ.setdefault("RAY_worker_niceness", "0")
gc.set_threshold(200_000)  # as in quick_start/sitecustomize.py


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs a file's tests, so that its fixtures are made once."""
    # The longest come first, so that all processes end together.
    items.sort(key=lambda item: item.path.parent.name not in ("engine", "tests", "study"))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))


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
