import shutil
from pathlib import Path

import pytest

from analysis.sections.section import FilledSection
from tests.analysis.reading import report


@pytest.fixture
def no_figures(monkeypatch):
    """Figures take most of a report's time."""
    monkeypatch.setattr(FilledSection, "plots", [])


@pytest.fixture(scope="session")
def stored_report(tmp_path_factory):
    """Today's report of the real study that release 0.1 stored."""
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).parents[1] / "study/stored/format-1.tar.xz", folder)
    return report(folder / "study", folder / "report")
