"""The findings' tables say what the committed files say."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_page_holds_the_tables_that_the_files_give():
    regenerated = runpy.run_path(str(ROOT / "configs" / "findings" / "tables.py"))["regenerated"]
    page = (ROOT / "docs" / "findings.md").read_text("utf-8")
    edited = page.replace("| DWE against", "| DWA against")
    assert edited != page
    assert regenerated(edited) == page
