import csv
import datetime
import gzip
import json

import openpyxl
import pandas as pd
import pytest

from corpora.errors import InputError
from corpora.options import CorpusOptions
from corpora.readers.columns import Columns
from corpora.readers.source import read_source
from tests.corpora.helpers import load, load_rows, records, texts, write_csv, write_jsonl

AWKWARD = ["NA", "null", "1984", 'Say "no"; then, leave', "Café “naïve”", "#1 a|b", "None"]
ROWS = [row | {"text": text} for row, text in zip(records([1] * 7), AWKWARD, strict=True)]
FRAME = pd.DataFrame(ROWS)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)

TEXT_FORMS = {
    "plain.csv": CSV,
    "UPPER.CSV": CSV.replace("id,text,date,label", "ID , Text,DATE,Label "),
    "bom-crlf.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "title.csv": "Title,My export\nDate,2024-01-01\n\n" + CSV + ",,,\n   \n",
    "excel.csv": "sep=;\n" + FRAME.to_csv(sep=";", index=False),
    "indexed.csv": FRAME[FRAME.columns[::-1]].to_csv(quoting=csv.QUOTE_ALL),
    "tabs.csv": FRAME.to_csv(sep="\t", index=False),
    "bars.txt": FRAME.to_csv(sep="|", index=False),
    "other-names.tsv": FRAME.set_axis(["n", "Headline", "Year", "Category"], axis=1).to_csv(
        sep="\t"
    ),
    "lines.jsonl": "\ufeff\n" + LINES.replace("\n", "\r\n \r\n"),
    "lines.json": LINES,
    "no-extension": LINES,
    "array.jsonl": json.dumps(ROWS),
    "indented.jsonl": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "wrapped.json": json.dumps({"count": 7, "response": {"docs": ROWS, "meta": {}}}),
    "numbers.json": json.dumps([r | {"date": int(r["date"])} for r in ROWS]).replace(
        '"1984"', "1984"
    ),
    "columns.json": FRAME.to_json(),
    "split.json": FRAME.to_json(orient="split"),
    "index.json": FRAME.to_json(orient="index"),
    "lists.json": json.dumps(FRAME.to_dict("list")),
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return load_rows(tmp_path_factory.mktemp("clean"), ROWS).describe([])["fingerprint"]


def fingerprint(path, **options):
    return load(path, **options).describe([])["fingerprint"]


def test_awkward_titles_stay_text(tmp_path):
    assert texts(load(write_csv(tmp_path / "a.csv", ROWS)))[:3] == ["na", "null", "1984"]


@pytest.mark.parametrize("name", TEXT_FORMS)
def test_text_forms(tmp_path, expected, name):
    (tmp_path / name).write_bytes(TEXT_FORMS[name].encode())
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(TEXT_FORMS[name].encode()))
    assert fingerprint(tmp_path / name) == fingerprint(tmp_path / f"{name}.gz") == expected


def test_parquet(tmp_path, expected):
    typed = FRAME.assign(
        date=pd.to_datetime(FRAME.date, utc=True), label=[[x] for x in FRAME.label]
    )
    typed.to_parquet(tmp_path / "a.parquet")
    assert fingerprint(tmp_path / "a.parquet") == expected


def test_workbook_with_notes_a_title_and_typed_cells(tmp_path, expected):
    book = openpyxl.Workbook()
    book.active.append(["About these data"])
    sheet = book.create_sheet("Data")
    for cells in (["My titles"], [], [None, "Title", "Date", "Label"]):
        sheet.append(cells)
    for row in ROWS:
        text = int(row["text"]) if row["text"].isdigit() else row["text"]
        sheet.append([None, text, datetime.datetime(int(row["date"]), 1, 1), row["label"]])
    sheet["G5"] = "a note beside the table"
    book.save(tmp_path / "a.xlsx")
    assert fingerprint(tmp_path / "a.xlsx") == expected


def test_a_folder_of_mixed_files(tmp_path, expected):
    (tmp_path / "inner").mkdir()
    write_csv(tmp_path / "a.csv", ROWS[3:])
    write_jsonl(tmp_path / "inner" / "b.jsonl", ROWS[:3])
    for name in ("README.md", "._a.csv", "~$a.xlsx"):
        (tmp_path / name).write_text("not data")
    found = load(tmp_path).describe([])
    assert found["fingerprint"] == expected
    assert any("README.md" in note for note in found["notes"])


def test_an_empty_export_in_a_folder_is_noted(tmp_path, expected):
    write_csv(tmp_path / "a.csv", ROWS)
    (tmp_path / "b.csv").write_text("")
    found = load(tmp_path).describe([])
    assert found["fingerprint"] == expected
    assert any("b.csv is empty" in note for note in found["notes"])


@pytest.mark.parametrize(
    "change", [{"text": 'Say "no"; leave, then'}, {"date": "2004"}, {"label": "blue"}]
)
def test_the_fingerprint_follows_the_contents(tmp_path, expected, change):
    rows = [*ROWS[:3], ROWS[3] | change, *ROWS[4:]]
    assert load_rows(tmp_path, rows).describe([])["fingerprint"] != expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_need_the_flag(tmp_path, expected, encoding):
    path = write_csv(tmp_path / "a.csv", ROWS, encoding)
    with pytest.raises(InputError, match="--encoding"):
        load(path)
    assert fingerprint(path, encoding=encoding) == expected


@pytest.mark.parametrize("second", ["plain", 'a 12"', '"Quoted" start'])
def test_tsv_without_quoting(tmp_path, second):
    (tmp_path / "a.tsv").write_text(f'date\ttext\n2000\t"Open\n2001\t{second}\n2002\tlast\n')
    corpus = load(tmp_path / "a.tsv")
    assert texts(corpus)[::2] == ['" open', "last"]


def test_tsv_with_a_quoted_line_break(tmp_path):
    path = write_csv(tmp_path / "a.tsv", [{"date": 2000, "text": 'a\n"b"'}], delimiter="\t")
    assert texts(load(path)) == ['a " b "']


def test_a_key_that_only_late_records_have(tmp_path):
    rows = [{"text": f"a{n}", "year": 2000, "day": 3, f"other {n}": n} for n in range(1_200)]
    corpus = load_rows(tmp_path, [*rows, rows[0] | {"text": "b", "tags": ["x", "y"]}])
    assert (corpus.labels.names, corpus.timeline.label(0)) == (["x", "y"], "2000")


def test_half_an_emoji(tmp_path):
    assert texts(load_rows(tmp_path, [{"text": "cut \ud83d", "date": 2000}])) == ["cut ?"]


def test_dropped_rows_are_counted_by_reason(tmp_path, expected):
    junk = (
        "x,,2001,red\nx,\u200b,2001,red\nx,hi,,red\nx,hi,N/A,red\nx,hi,soon,red\nx,a,b,2001,red\n"
    )
    (tmp_path / "a.csv").write_bytes((CSV + junk).encode())
    found = load(tmp_path / "a.csv").describe([])
    assert found["fingerprint"] == expected
    assert found["dropped"] == {
        "no text": 2,
        "no date": 2,
        "unreadable date": 1,
        "more values than columns": 1,
    }
    assert any("row 13: unreadable date ('soon')" in note for note in found["notes"])


def test_named_columns_beat_obvious_ones(tmp_path):
    rows = [{"text": "no", "date": 1999, "Our words": "yes", "when": 2005}]
    corpus = load_rows(tmp_path, rows, text_column="our words", time_column="WHEN")
    assert (texts(corpus), corpus.timeline.label(0)) == (["yes"], "2005")
    with pytest.raises(InputError, match=r"no column 'kind' \(--label-column\).*'when'"):
        load_rows(tmp_path, rows, label_column="kind")


BAD_FILES = [
    ("a.csv", "", "is empty"),
    ("a.js", "", "is empty"),
    ("a.csv", "text,date\n", "no rows"),
    ("a.csv", "words,date\nhi,2000\n", "'words', 'date'.*--text-column"),
    ("a.csv", "text;when\nhi, you, there;now\n", "'text', 'when'.*--time-column"),
    ("a.csv", "text,text,date\na,b,2000\n", "two columns named 'text'"),
    ("a.csv", 'text,date\nfine,2000\n"open,2001\nnext,2002\n', "row 3: a quotation mark"),
    ("a.csv", "text,date\n" + "a,b,2000\n" * 5, "row 2: more values than columns"),
    ("a.csv", "text,date\na,2000\n" + "b,spring\n" * 3, r"row 3: unreadable date \('spring'\)"),
    ("a.csv", "text,date\n,2000\n", "Every row.*no text"),
    ("a.csv", "text,date\n" + "a" * 5_000_001 + ",2000\n", "row 2.*limit"),
    ("a.json", json.dumps([{"text": "a" * 5_000_001, "date": 1}]), "row 1.*limit"),
    ("a.json", '[\n{"text": "a", "date": 2000},\n]', "line 3.*trailing comma"),
    ("a.json", "// mine\n[]", "line 1.*comments"),
    ("a.json", '{"columns": ["text"], "data": [1]}', "expected an object.*not 1"),
    ("a.json", "[1, 2]", "row 1: expected an object"),
    ("a.json", "[" * 100_000, "cannot be read"),
    ("a.jsonl", LINES[:-9], "line 7: not valid JSON"),
    ("a.jsonl.gz", LINES, "cannot be read"),
    ("a.parquet", CSV, "not a whole Parquet file"),
    ("a.xlsx", CSV, "not an xlsx workbook"),
    ("a.bib", "@article{}", r"\.bib files cannot be read"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD_FILES, ids=[b[2] for b in BAD_FILES])
def test_bad_files_name_their_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content.encode())
    with pytest.raises(InputError, match=message):
        load(tmp_path / name)


@pytest.mark.parametrize(
    "bad",
    [
        {"period": "fortnight"},
        {"encoding": "klingon"},
        {"date_order": "ydm"},
        {"max_length": 1},
        {"max_length": 10**6},
        {"seed": -1},
        {"seed": None},
        {"min_count": True},
        {"shuffle_dates": "yes"},
        {"text_column": ""},
    ],
    ids=str,
)
def test_bad_options_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad)).replace("_", ".")):
        CorpusOptions("sotu", **bad)


def test_a_lone_column_of_texts_keeps_its_unquoted_commas(tmp_path):
    (path := tmp_path / "new.csv").write_text('text\nYes, we can\nNo\n"One; two"\n"Go", she said\n')
    found = read_source(path, Columns(("text",)), None).rows["text"]
    assert list(found) == ["Yes, we can", "No", "One; two", '"Go", she said']
