import shutil
from pathlib import Path

import pytest

from analysis.results import Results
from study.plan.study import Study
from tests.analysis.folders import PlantedStudy
from tests.analysis.reading import report

_SLOW_FIXTURES = {"made", "stored_report", "static_study"}  # they draw every figure, or train


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "analysis" and _SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Gives fresh results of a planted study. Equal studies share a folder: do not change it."""
    paths = {}

    def results(**changes):
        if (key := repr(sorted(changes.items()))) not in paths:
            path = tmp_path_factory.mktemp("planted")
            paths[key] = PlantedStudy(**changes).write(path), changes  # keeps functions' ids apart
        return Results(Study(paths[key][0]), "lstm")

    return results


@pytest.fixture(scope="session")
def stored_report(tmp_path_factory):
    """Today's report of a real study that the first release stored."""
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).parents[1] / "study/stored/format-1.tar.xz", folder)
    return report(folder / "study", folder / "report")
