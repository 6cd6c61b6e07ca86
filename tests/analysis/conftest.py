import pytest

from analysis.sections.section import FilledSection


@pytest.fixture
def no_figures(monkeypatch):
    """Figures take most of a report's time."""
    monkeypatch.setattr(FilledSection, "plots", [])
