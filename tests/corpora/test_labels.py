import pytest

from corpora.errors import InputError
from tests.corpora.helpers import load_rows, records, strings, write_csv


def labelled(folder, cells, **options):
    rows = [{"text": f"word{n}", "date": 2000, "labels": cell} for n, cell in enumerate(cells)]
    return load_rows(folder, rows, **options)


@pytest.mark.parametrize(
    "cells",
    [
        [["a", "b c"], ["b c"], []],
        ["a;b c", "b c;", ""],
        ["b c | a | a", "b c", None],
        ["a, b c", "b c", " "],
        ['["a", "b c"]', '["b c"]', "[]"],
        ["['a', 'b c']", "['b c']", "[]"],
        ["['a' 'b c']", "['b c']", "[]"],
        ["[a, b c]", "[b c]", "[]"],
        [[{"value": "a"}, {"value": "b c"}], [{"name": "b c"}], None],
    ],
    ids=str,
)
def test_lists_and_delimited_strings(tmp_path, cells):
    corpus = labelled(tmp_path, cells)
    assert strings(corpus.labels) == [["a", "b c"], ["b c"], []]
    assert corpus.describe([])["multi_label"]


def test_a_comma_inside_a_name_does_not_split(tmp_path):
    corpus = labelled(tmp_path, ["Health, diet", "Sport", "Health, diet"])
    assert corpus.labels.names == ["Health, diet", "Sport"]
    assert not corpus.describe([])["multi_label"]


def test_a_stated_separator(tmp_path):
    assert labelled(tmp_path, ["a/b;c"], label_separator="/").labels.names == ["a", "b;c"]
    assert labelled(tmp_path, ["a;b", "a"], label_separator="").labels.names == ["a", "a;b"]


def test_spellings_of_one_label_merge(tmp_path):
    corpus = labelled(tmp_path, ["Café", "Café", " cafe\u0301.", "ＣＡＦÉ", "NA", 7, 7.0])
    assert corpus.labels.names == ["7", "Café", "NA"]


def test_no_labels_has_a_reason(tmp_path):
    assert "fewer than two" in labelled(tmp_path, ["a", "a"]).describe([])["no_labels_reason"]
    declined = labelled(tmp_path, ["a", "b"], label_column="none").describe([])
    assert (declined["labels"], "turned off" in declined["no_labels_reason"]) == ([], True)


def test_too_many_labels(tmp_path):
    with pytest.raises(InputError, match=r"10,001 different labels.*--label-column"):
        labelled(tmp_path, [[f"tag {n}" for n in range(10_001)]])


def test_a_label_file_is_joined_by_id(tmp_path):
    pairs = [("r2", "x"), ("r0", "y"), ("r2", "y"), ("absent", "z")]
    path = write_csv(tmp_path / "labels.csv", [{"id": i, "label": x} for i, x in pairs])
    corpus = load_rows(tmp_path, records([3]), label_file=str(path))
    assert strings(corpus.labels) == [["y"], [], ["x", "y"]]
    with pytest.raises(InputError, match="No id in"):
        load_rows(tmp_path, records([3])[1:2], label_file=str(path))
    write_csv(path, [{"id": i, "label": ""} for i, _ in pairs])
    with pytest.raises(InputError, match=r"label column of .*labels\.csv is empty"):
        load_rows(tmp_path, records([3]), label_file=str(path))


def test_a_label_seen_only_in_test_renumbers_no_other(tmp_path):
    rows = records()
    rows[-1]["label"] = "amber"
    data = load_rows(tmp_path, rows).dataset("prediction")
    assert data.label_names == ("blue", "green", "red", "amber")
    assert [data.label_names[i] for i in data.test.labels] == [
        rows[i]["label"] for i in data.test.ids
    ]
