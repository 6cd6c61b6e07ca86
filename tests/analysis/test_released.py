"""A study stored by release 0.1, against the report which that release made of it.

`report-0.1.tar.xz` holds that report's CSV files and its list of files. Never regenerate it.
"""

import json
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


def test_every_file_keeps_its_name(released, stored_report):
    assert "figures/figure4-classification-through-time.pdf" in names(released)
    assert names(released) <= names(stored_report)


@pytest.mark.parametrize("name", ["results.csv", "comparisons.csv"])
def test_the_long_tables_keep_their_columns_and_figures(released, stored_report, name):
    then, now = (pd.read_csv(report / name) for report in (released, stored_report))
    pd.testing.assert_frame_equal(now, then, rtol=1e-6)


def test_each_table_keeps_its_columns_and_figures(released, stored_report):
    tables = sorted(released.glob("tables/*.csv"))
    assert len(tables) > 20
    for path in tables:
        then = pd.read_csv(path, dtype=str)
        now = pd.read_csv(stored_report / "tables" / path.name, dtype=str)
        # That release gave two columns one name, and worded its verdicts differently.
        then = then.rename(columns={"p, Holm.1": "Known words p, Holm"})
        now = now.iloc[:, : len(then.columns)]
        for frame in (then, now):
            if "Verdict" in frame:
                frame["Verdict"] = frame["Verdict"].str.partition(";")[0]
        pd.testing.assert_frame_equal(now, then, obj=path.name)
