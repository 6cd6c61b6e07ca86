"""A study stored by the first release, against the report which that release made of it.

Scores stay, while intervals and verdicts follow today's rules. `report-0.1.tar.xz` holds that
report's CSV files and its list of files. Never regenerate it.
"""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).with_name("report-0.1.tar.xz"), folder)
    return folder


def names(report):
    return set(json.loads((report / "files.json").read_text())["report"])


def without_macro_f1(table):
    """That release did not have this metric."""
    return table[~table.isin(["macro_f1", "macro-F1"]).any(axis=1)].reset_index(drop=True)


def test_every_file_keeps_its_name_unless_the_counts_confirm_no_word(released, stored_report):
    assert "figures/figure4-classification-through-time.pdf" in names(released)
    assert {Path(name).stem for name in names(released) - names(stored_report)} <= {"words"}


@pytest.mark.parametrize(
    ("name", "figure"), [("results.csv", "mean"), ("comparisons.csv", "difference")]
)
def test_the_long_tables_keep_their_columns_and_scores(released, stored_report, name, figure):
    then, now = (pd.read_csv(report / name) for report in (released, stored_report))
    assert list(now) == list(then)
    now = without_macro_f1(now)
    pd.testing.assert_frame_equal(now.loc[:, :figure], then.loc[:, :figure], rtol=1e-6)


def test_each_table_keeps_its_columns_and_scores(released, stored_report):
    tables = [path for path in sorted(released.glob("tables/*.csv")) if path.stem != "words"]
    assert len(tables) > 20
    for path in tables:
        then = pd.read_csv(path, dtype=str)
        now = without_macro_f1(pd.read_csv(stored_report / "tables" / path.name, dtype=str))
        scores = [name for name in then if not re.search(r"interval|^p$|^p,|Verdict|Evid", name)]
        pd.testing.assert_frame_equal(now[scores], then[scores], obj=path.name)
