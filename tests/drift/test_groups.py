"""Each group's changes are dated, and only a real lead is called one."""

import json

import pytest
from typer.testing import CliRunner

from analysis.drift import drift
from analysis.drift.__main__ import app
from tests.drift.planting import plant, steady


def two_groups(red, green):
    frame = steady(texts=200)
    frame = plant(frame, "newcomer", red, 2011, among=frame.label == "red")
    frame = plant(frame, "newcomer", green, 2011, among=frame.label == "green")
    return frame.rename(columns={"label": "party"})


def dates(found):
    return {
        name: [(c["earliest"], c["period"], c["latest"]) for c in group["changes"]]
        for name, group in found["groups"].items()
    }


def test_one_group_moves_first():
    found = drift(two_groups(2007, 2004), group_column="party")
    assert dates(found) == {"red": [("2007",) * 3], "green": [("2004",) * 3]}
    assert "green moved before red (2004 against 2007), in newcomer." in repr(found)


def test_groups_that_move_together_are_not_ordered():
    found = drift(two_groups(2006, 2006), group_column="party")
    assert [pair["shown"] for pair in found["group_order"]] == [False]
    assert "No group was shown to move before another." in repr(found)


@pytest.mark.parametrize(
    "arguments",
    ["texts --group-column file:2", "all.csv --group-column party --label-file ids.csv"],
)
def test_groups_come_from_the_names_of_files_or_from_a_label_file(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = two_groups(2007, 2004).rename_axis("id")
    frame[["text", "year"]].to_csv("all.csv")
    frame[["party"]].to_csv("ids.csv")
    (tmp_path / "texts").mkdir()
    for party, rows in frame.groupby("party"):
        rows[["text", "year"]].to_csv(f"texts/talk_{party}.csv", index=False)
    found = json.loads(CliRunner().invoke(app, [*arguments.split(), "--json"]).stdout)
    assert dates(found) == {"red": [("2007",) * 3], "green": [("2004",) * 3]}
    assert "green moved before red" in (tmp_path / found["page"]).read_text()
