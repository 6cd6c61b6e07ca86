import gc
import os
import shutil

import pytest

# Two processes share two cores, and threads that wait for each other would slow both.
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(200_000)  # as in quick_start/sitecustomize.py


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs a file's tests, or all that need the smoke study, so fixtures run once."""
    # The longest come first, so that both processes end together.
    items.sort(key=lambda item: item.path.parent.name not in ("engine", "tests", "study"))
    for item in items:
        group = "smoke_study" if "smoke_study" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test touches the user's downloads or Ray token."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRIFTSTUDY_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def planted_file(tmp_path_factory):
    from tests.studies import write_corpus

    return write_corpus(tmp_path_factory.mktemp("corpus") / "planted.csv")


@pytest.fixture(scope="session")
def smoke_study(tmp_path_factory, planted_file):
    """A whole smoke study, run by the command on Ray. Do not change it: use `study_copy`."""
    from tests.studies import run

    place = tmp_path_factory.mktemp("smoke")
    (place / "quiet.toml").write_text("[resources]\ndashboard = false")
    flags = ["--corpus", planted_file, "--budget", "smoke", "--config", "quiet.toml"]
    run("study.tune", *flags, cwd=place)
    return place / "studies" / "planted-smoke"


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
