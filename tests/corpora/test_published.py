"""Corpora laid out as their publishers lay them out. Each gives the same as a clean table."""

import datetime
import io
import json
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from corpora.copies import COPIES
from corpora.errors import InputError
from corpora.inspect import app
from corpora.loading import load_corpus
from corpora.options import CorpusOptions
from corpora.readers.files import zstd
from corpora.readers.frames import save_frame
from tests.corpora.helpers import load, strings, texts

TEXTS = [
    f"the {who} club {what}"
    for who in ("chess", "rowing", "film")
    for what in ("meets again", "elects a chair", "moves house")
]
DAYS = [datetime.date(2001 + n, 1 + n, 13 + n) for n in range(9)]
ISO, YEARS = [str(day) for day in DAYS], [day.year for day in DAYS]
NAMES = [f"Person Number{n}" for n in range(9)]


def csv(columns, **options):
    return pd.DataFrame(columns).to_csv(index=False, **options)


def objects(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content.encode())
            archive.addfile(member, io.BytesIO(content.encode()))
    return buffer.getvalue()


def sheets(tables):
    with pd.ExcelWriter(buffer := io.BytesIO()) as book:
        for name, columns in tables.items():
            pd.DataFrame(columns).to_excel(book, sheet_name=str(name), index=False)
    return buffer.getvalue()


def feather(columns):
    pd.DataFrame(columns).to_feather(buffer := io.BytesIO())
    return buffer.getvalue()


def long_window(text):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(text.encode()) + compressor.flush()


def write(folder, files):
    """Write the files, and return the only one or else their folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder if len(files) > 1 else folder / name


def each(pattern, content="{text}"):
    return {
        pattern.format(d=day, n=1200 + 7 * n): content.format(text=text, d=day)
        for n, (text, day) in enumerate(zip(TEXTS, DAYS, strict=True))
    }


CLEAN = csv({"text": TEXTS, "date": ISO})
POSTS = objects(text=TEXTS, created_at=ISO)
USERS = objects(description=[f"keen on {n}" for n in NAMES] * 2, created_at=["1999-01-01"] * 18)
PARTS = {"month": [d.month for d in DAYS], "day": [d.day for d in DAYS]}
FETCHED = ["2024-05-05"] * 9
UPDATED = [f"2024-05-1{n}" for n in range(9)]

MAIL = (
    "From: Bo <bo@example.org>\nSubject: Re: news\nDate: {d:%a, %d %b %Y} 12:00:00 +0000 (UTC)\n"
    "Content-Transfer-Encoding: quoted-printable\n\nOn Monday, Al wrote:\n> old words\n=20{text}"
)

# The precision of the dates, and the files.
LAYOUTS = {
    "text files": ("year", each("{d.year}-talk.txt") | {"README.txt": "About the talks."}),
    "folders of years": ("year", each("Session {n} - {d.year}/ABC_{d.year}.txt")),
    "folders of days": ("day", each("{d:%Y/%m/%d}/post.md")),
    "packed days in names": ("day", each("minutes{d:%Y%m%d}.txt")),
    "spelled days in names": ("day", each("talk {d:%d %B %Y}.txt")),
    "packed days, year last": ("day", each("minutes_{d:%d%m%Y}.markdown")),
    "a sheet a year": (
        "year",
        {"a.xlsx": sheets({y: {"title": [t]} for y, t in zip(YEARS, TEXTS, strict=True)})},
    ),
    "a split's name in a name": ("year", each("{d.year}-test-ban.txt")),
    "texts beside an index": ("year", each("{d.year}.txt") | {"index.csv": "title,year\nA b,2001"}),
    "a table a month": ("month", each("RS_{d:%Y-%m}.csv", "title,score\n{text},3\n")),
    "a table a year, as txt": ("year", each("{d.year}.txt", "title\tscore\n{text}\t3\n")),
    "a later fetch date": ("year", each("{d.year}.csv", "title,seen\n{text},2024-05-05\n")),
    "partitions": ("month", each("year={d.year}/part-0.csv", "text,month\n{text},{d.month}\n")),
    "deep partitions": (
        "day",
        each("year={d.year}/month={d.month}/day={d.day}/0.csv", "text\n{text}"),
    ),
    "a file a record": (
        "day",
        each("{n}.json", '{{"title": "{text}", "date": "{d}", "by": [{{"name": "A B"}}]}}'),
    ),
    "date parts": ("day", {"a.csv": csv({"text": TEXTS, "Year": YEARS, **PARTS})}),
    "short names of parts": (
        "day",
        {"a.csv": csv({"text": TEXTS, "yr": YEARS, "mo": PARTS["month"], "dy": PARTS["day"]})},
    ),
    "named months": (
        "month",
        {"a.csv": csv({"text": TEXTS, "pub_year": YEARS, "pub_month": [f"{d:%b}" for d in DAYS]})},
    ),
    "nested date parts": (
        "day",
        {"a.jsonl": lines(objects(text=TEXTS, on=objects(year=YEARS, **PARTS)))},
    ),
    "dates in a list": (
        "day",
        {
            "a.jsonl": lines(
                objects(
                    title=TEXTS, versions=[[{"created": d}, {"created": "2020-01-01"}] for d in ISO]
                )
            )
        },
    ),
    "a date of updating": (
        "day",
        {
            "a.jsonl": lines(
                objects(title=TEXTS, update_date=UPDATED, versions=[[{"created": d}] for d in ISO])
            )
        },
    ),
    "a post beside its author": (
        "day",
        {
            "a.jsonl": lines(
                objects(
                    author=objects(description=[f"{n} " * 9 for n in NAMES], createdAt=UPDATED),
                    record=objects(text=TEXTS, createdAt=ISO),
                )
            )
        },
    ),
    "unknown days": ("month", {"a.csv": csv({"text": TEXTS, "date": [d[:8] + "00" for d in ISO]})}),
    "unsure years": ("year", {"a.csv": csv({"text": TEXTS, "date": [f"[c{y}?]" for y in YEARS]})}),
    "a page": ("day", {"a.json": json.dumps({"data": POSTS, "includes": {"users": USERS}})}),
    "two lists": ("day", {"a.json": json.dumps({"users": USERS, "posts": POSTS})}),
    "pages": (
        "day",
        {"a.jsonl": lines([{"data": POSTS[:4], "users": USERS}, {"meta": 0}, {"data": POSTS[4:]}])},
    ),
    "an array of pages": (
        "day",
        {"a.json": json.dumps([{"hits": POSTS[:4]}, {"hits": POSTS[4:]}])},
    ),
    "arrays on lines": ("day", {"a.jsonl": lines([POSTS[:4], POSTS[4:]])}),
    "a listing": ("day", {"a.json": json.dumps({"data": {"children": objects(data=POSTS)}})}),
    "dated sittings": (
        "day",
        {"a.jsonl": lines(objects(date=ISO, speeches=[[{"text": t}] for t in TEXTS]))},
    ),
    "records with replies": (
        "day",
        {"a.jsonl": lines(post | {"replies": POSTS} for post in POSTS)},
    ),
    "a repeated heading": (
        "day",
        {"a.csv": csv({"title": ["Questions"] * 9, "date": ISO, "said": TEXTS})},
    ),
    "a sparse title": (
        "day",
        {"a.csv": csv({"title": ["A b"] + [""] * 8, "date": ISO, "body": TEXTS})},
    ),
    "file names": (
        "day",
        {"a.csv": csv({"document": [f"{y}a.pdf" for y in YEARS], "date": ISO, "x": TEXTS})},
    ),
    "foreign names": (
        "day",
        {
            "a.csv": "Export,2024-05-05\n\n"
            + csv({"Nr": range(1501, 1510), "Autor": NAMES, "Rede": TEXTS, "Datum": ISO})
        },
    ),
    "a year in a column's name": (
        "day",
        {"a.csv": csv({"said": TEXTS, "2012_rating": 0.5, "start": ISO})},
    ),
    "no header": ("day", {"a.csv": csv({"a": range(9), "b": ISO, "c": TEXTS}, header=False)}),
    "a sparse date": (
        "year",
        {"a.csv": csv({"text": TEXTS, "date": ISO[:4] + [""] * 5, "PY": YEARS})},
    ),
    "a date without a year": (
        "year",
        {"a.csv": csv({"text": TEXTS, "date": ["JAN 1", "SPR", "MAY"] * 3, "year": YEARS})},
    ),
    "a time of day": (
        "day",
        {"a.csv": csv({"text": TEXTS, "time": ["10:30"] * 9, "seen": FETCHED, "sent": ISO})},
    ),
    "zip": ("day", {"a.zip": zipped({"a.csv": CLEAN, "__MACOSX/._a.csv": "x", "LICENSE": "x"})}),
    "zipped texts": ("year", {"a.zip": zipped(each("talks/{d.year}.txt"))}),
    "tar": ("year", {"a.tar.gz": tarred(each("./talks/{d.year}.txt"))}),
    "a folder of archives": (
        "day",
        {f"{n}.zip": zipped({"a.jsonl": lines(POSTS[n::2])}) for n in (0, 1)},
    ),
    "an archive and its contents": ("day", {"a.zip": zipped({"a.csv": CLEAN}), "a.csv": CLEAN}),
    "zstd": ("day", {"RC_2001.zst": long_window(lines(POSTS))}),
    "metadata": (
        "day",
        {
            "data/train.csv": CLEAN,
            "datapackage.json": json.dumps({"title": "Club notes", "created": "2024-05-05"}),
            "labels.json": "[1, 2]",
            "people.csv": csv({"name": NAMES, "born": ISO}),
        },
    ),
    "an image": (
        "day",
        {
            "a.parquet": pd.DataFrame(
                {"said": TEXTS, "date": DAYS, "image": [{"bytes": b"\xff", "path": "a"}] * 9}
            ).to_parquet()
        },
    ),
    "periods": (
        "month",
        {
            "a.parquet": pd.DataFrame(
                {"text": TEXTS, "date": pd.PeriodIndex(ISO, freq="M")}
            ).to_parquet()
        },
    ),
    "stray carriage returns": ("day", {"a.csv": CLEAN.replace(" club", "\rclub")}),
    "styled parts": (
        "day",
        {
            "a.json": json.dumps(
                objects(
                    date=ISO, text=[[t[:2], {"type": "bold", "text": t[2:7]}, t[7:]] for t in TEXTS]
                )
            )
        },
    ),
    "lists within lists": (
        "day",
        {
            "a.json": json.dumps(
                {
                    "chats": objects(
                        name=NAMES[:3], created=UPDATED[:3], said=[POSTS[n::3] for n in range(3)]
                    )
                }
            )
        },
    ),
    "a list for each split": (
        "day",
        {"a.json": json.dumps({"train": POSTS[:6], "test": POSTS[6:]})},
    ),
    "lists in several branches": (
        "day",
        {
            "a.json": json.dumps(
                {
                    name: {"about": "All your chats.", "list": [{"title": "A club", "said": posts}]}
                    for name, posts in (("chats", POSTS[:6]), ("left_chats", POSTS[6:]))
                }
            )
        },
    ),
    "a page with quoted posts": (
        "day",
        {
            "a.json": json.dumps(
                {"data": POSTS, "includes": {"posts": objects(text=NAMES, created_at=ISO)}}
            )
        },
    ),
    "a script": (
        "day",
        {"a.js": f"window.posts.part0 = {json.dumps(POSTS)};", "b.js": "x = {a: 1}"},
    ),
    "html": (
        "day",
        {"a.csv": csv({"text": [f'<p class="a b">{t}<br/></p>' for t in TEXTS], "date": ISO})},
    ),
    "yaml front matter": (
        "day",
        each("plans-{n}.md", "---\ntitle: 'Plans: a list'\ndate: {d}\ntags: [a, b]\n---\n{text}"),
    ),
    "toml front matter": ("day", each("{n}/index.md", "+++\npubDate = {d}T10:00:00Z\n+++\n{text}")),
    "front matter without a date": ("day", each("{d}-post.md", "---\nlayout: post\n---\n{text}")),
    "a mailbox": (
        "day",
        {"list.mbox": "".join(each("{n}", f"From a  {{d:%c}}\n{MAIL}\n\n").values())},
    ),
    "a mailbox from an old Mac": (
        "day",
        {
            "list.txt": "".join(each("{n}", f"From a  {{d:%c}}\n{MAIL}\n\n").values()).replace(
                "\n", "\r"
            )
        },
    ),
    "speeches under headers": ("year", each("{d.year}.txt", "Subject: Clubs\nBy: Bo\n\n{text}")),
    "a folder of mails": ("day", each("inbox/{n}.", MAIL)),
    "a chat log": (
        "day",
        {
            "chat.txt": "".join(
                each("{n}", "[{d:%d.%m.%y}, 9:05:01\u202fPM]\u00a0Bo Tarn: {text}\n").values()
            )
        },
    ),
    "a chat log a day": (
        "day",
        each("{d}.log", "[09:05] <bo> {text}\n" + "[09:06] <al> \u200b\n" * 2),
    ),
    "a serial number after the day": ("day", each("{d:%Y%m%d}2.txt")),
    "row names": ("day", {"a.tsv": csv({"n": range(9), "text": TEXTS, "date": ISO}, sep="\t")[2:]}),
    "row names and spaces": (
        "day",
        {"a.txt": csv({"n": range(9), "text": TEXTS, "date": ISO}, sep=" ", quoting=1)[4:]},
    ),
    "guarded dates": (
        "day",
        {"a.csv": csv({"text": TEXTS, "date": [f'="{d:%m/%d/%Y}"' for d in DAYS]})},
    ),
    "a licence's date": (
        "day",
        {
            "a.jsonl": lines(
                objects(licence=objects(start=UPDATED), title=TEXTS, issued=objects(on=ISO))
            )
        },
    ),
    "feather": ("day", {"a.feather": feather({"text": TEXTS, "date": DAYS}), "info.json": "{}"}),
    "names that lead upwards": ("day", {"a.zip": zipped({"../data/a.csv": CLEAN})}),
    "a year in an archive of its own": (
        "day",
        {"1.jsonl": lines(POSTS[:5]), "2.zip": zipped({"2.jsonl": lines(POSTS[5:])})},
    ),
    "doubled carriage returns": (
        "day",
        {"a.csv": csv({"text": TEXTS, "date": ISO}, quoting=1).replace("\n", "\r\r\n")},
    ),
}


def read(corpus):
    return sorted(
        zip(texts(corpus), map(corpus.timeline.label, corpus.timesteps.tolist()), strict=True)
    )


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(tmp_path, name):
    precision, files = LAYOUTS[name]
    # Nine years of days would be too many timesteps, so a week stands in for the day.
    labels = {
        "year": list(map(str, YEARS)),
        "month": [day[:7] for day in ISO],
        "day": [str(day - datetime.timedelta(day.weekday())) for day in DAYS],
    }
    corpus = load(write(tmp_path, files), period=precision.replace("day", "week"))
    assert read(corpus) == sorted(zip(TEXTS, labels[precision], strict=True))


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("foreign names", "column 'Rede'; --text-column chooses another column, such as 'Autor'"),
        ("a year in a column's name", "column 'start'"),
        ("a sparse date", "'date' has many gaps, so 'PY'"),
        ("metadata", "datapackage.json has no column 'text'"),
        ("texts beside an index", "index.csv"),
        ("records with replies", "'replies' hold dated texts too"),
        ("a page with quoted posts", "'includes.posts' hold dated texts too"),
    ],
)
def test_what_was_guessed_or_left_out_is_said(tmp_path, name, note):
    assert note in CliRunner().invoke(app, [str(write(tmp_path, LAYOUTS[name][1]))]).stdout


@pytest.mark.parametrize(
    ("columns", "rival"),
    [
        ({"text": TEXTS, "time": range(30, 39), "aired": ISO}, "aired"),
        ({"text": TEXTS, "timestamp": FETCHED, "year": YEARS}, "year"),
        ({"text": ["a b"] + [""] * 8, "title": TEXTS, "date": ISO}, "title"),
    ],
)
def test_a_usual_name_over_doubtful_contents_names_its_rival(tmp_path, columns, rival):
    (note,) = load(write(tmp_path, {"a.csv": csv(columns)})).facts["notes"]
    assert note.endswith(f"chooses another column, such as {rival!r}.")


def test_a_long_file_is_one_cluster(tmp_path):
    corpus = load(write(tmp_path, each("{d.year}.txt", "{text}\n\n" * 3)), max_length=6)
    assert corpus.clusters.tolist() == corpus.timesteps.tolist() == np.repeat(range(9), 3).tolist()


def test_gaps_beyond_the_first_rows_count(tmp_path):
    table = {
        "text": [f"a {n}" for n in range(2400)],
        "date": ["2001-05-05"] * 1200 + [""] * 1200,
        "year": 2001,
    }
    assert len(load(write(tmp_path, {"a.csv": csv(table)})).timesteps) == 2400


def test_a_full_column_of_other_dates_fills_no_gaps(tmp_path):
    table = {"text": TEXTS, "date": ISO[:5] + [""] * 4, "timestamp": FETCHED}
    assert load(write(tmp_path, {"a.csv": csv(table)}), max_dropped=50).facts["dropped"] == {
        "no date": 4
    }


def test_a_small_file_follows_the_others_choice_of_text(tmp_path):
    table = pd.DataFrame({"title": "Questions to ministers", "date": ISO, "said": TEXTS})
    corpus = load(write(tmp_path, {"a.csv": csv(table[:1]), "b.csv": csv(table[1:])}))
    assert texts(corpus) == TEXTS


def test_two_files_with_the_same_rows_count_once(tmp_path):
    corpus = load(write(tmp_path, {"a.csv": CLEAN, "b.jsonl": lines(POSTS)}))
    assert (texts(corpus), corpus.facts["dropped"]) == (TEXTS, {COPIES: 9})


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ('"on "roads"","2002"', 'on " roads "'),
        ('"on "roads", at last","2002"', 'on " roads " , at last'),
        (r'"on \"roads\"",2002', 'on " roads "'),
        ('"roads" at last,2002', '" roads " at last'),
    ],
)
def test_inner_quotation_marks(tmp_path, row, text):
    path = write(tmp_path, {"a.csv": f"text,date\nfirst,2001\n{row}\nlast,2003\n"})
    assert texts(load(path)) == ["first", text, "last"]


def test_a_text_cut_by_a_line_break_is_named(tmp_path):
    path = write(tmp_path, {"a.csv": "date,text\n2001,cut\nin two\n2002,whole\n"})
    assert "row 3 has fewer values than columns" in load(path).facts["notes"][0]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["cs.CL", "cs.CL hep-th"], [["cs.CL"], ["cs.CL", "hep-th"]]),
        (["#a #b", "#c"], [["#a", "#b"], ["#c"]]),
        (["World", "News", "World News"], [["World"], ["News"], ["World News"]]),
        (["U.S. News", "Sci-Fi Books"], [["U.S. News"], ["Sci-Fi Books"]]),
    ],
)
def test_spaces_part_codes_but_not_names(tmp_path, cells, labels):
    path = write(
        tmp_path, {"a.csv": csv({"text": TEXTS[: len(cells)], "date": 2001, "tags": cells})}
    )
    assert strings(load(path).labels) == labels


REFUSED = [
    ({"a.csv": b"text,date\na,2001\nb\x8f,2002\n"}, "--encoding cp1252", "row 3 is not cp1252"),
    ({"2001.txt": "a", "2002.txt": b"a\nb\xe9"}, "", "2002.txt, row 2 is not UTF-8"),
    ({"a.txt": "one talk", "b.txt": "another"}, "", "no text files with dates in their paths"),
    ({"2001.html": "a", "2002.html": "b"}, "", ".html files cannot be read. Convert it"),
    ({"a.csv": "text\na b", "b.csv": "text\nc d"}, "", "--time-column"),
    ({"a.csv": csv({"text": TEXTS, "views": range(40_000, 40_009)})}, "", "--time-column"),
    (
        {"a.csv": "text,date\na,2001\nb,2150-01-01\n"},
        "",
        "row 3: the date '2150-01-01' is in the future",
    ),
    ({"a.csv": "text,date\na,190101\nb,201101\n"}, "", "--date-order ymd"),
    ({"a.csv": CLEAN, "b.jsonl": lines(POSTS)[:-9]}, "", "b.jsonl, line 9: not valid JSON"),
    ({"a.zip": zipped({"a.csv": CLEAN})[:-9]}, "", "a.zip cannot be read"),
    ({"a.zip": zipped({"a.pdf": "x"})}, "", ".pdf files cannot be read"),
    ({"a.tar.gz": tarred({"a.csv": CLEAN})[:-30]}, "", "a.tar.gz cannot be read"),
    ({"2001.txt": "café", "2002.txt": b"caf\xe9"}, "", "1 of 2 that is not (2002.txt) to UTF-8"),
    ({"1.csv": CLEAN, "2.pdf": "x" * 200}, "", "2.pdf: .pdf files cannot be read. Convert"),
    ({"1.csv": CLEAN, "2.dat": CLEAN, "3.png": "x"}, "", "1 of the 3 files"),
    (each("{d.year}.txt", "1\n00:00:01,000 --> 00:00:02,000\n{text}"), "", "hold subtitles"),
    (each("{d}.txt") | each("{d:%Y-%m}.md", "more {text}"), "--period week", "9 of 18 dates"),
    ({"a.csv": CLEAN, "b.csv": csv({"text": TEXTS})}, "", "1 of the 2 files"),
    (each("{d.year}.txt") | {"last.txt": "word " * 9}, "", "last.txt has no date"),
    ({"a.csv": csv({"text": TEXTS, "date": ISO[:5] + [""] * 4})}, "", "--max-dropped 45"),
    (
        {"a.csv": csv({"text": [str(t.split()) for t in TEXTS], "date": ISO})},
        "",
        "lists or objects",
    ),
    ({"a.csv": csv({"text": TEXTS, "wann": [f"3. März {y}" for y in YEARS]})}, "", "in English"),
    (
        {"a.csv": csv({"text": TEXTS, "date": [d[:7] for d in ISO]})},
        "--period week",
        "only the month",
    ),
    (
        {"a.csv": csv({"text": TEXTS, "date": ISO[:5] + YEARS[5:]})},
        "--period month",
        "4 of 9 dates",
    ),
    (
        {
            "a.csv": csv(
                {
                    "text": TEXTS,
                    "date": [f"2001-0{n}-03" for n in range(1, 6)]
                    + [f"1{n}/03/2001" for n in range(3, 7)],
                }
            )
        },
        "",
        "swapped the day and month",
    ),
    (
        {
            "a.txt": "".join(
                f"{d}, {t}{', at last' * (d.year > 2006)}\n"
                for d, t in zip(DAYS, TEXTS, strict=True)
            )
        },
        "",
        "more values than columns",
    ),
    (each("{n}.md", "---\ndate: {d}\ntitle: a: b\n---\n{text}"), "", "not valid YAML"),
    ({"a.zst": CLEAN}, "", "a.zst cannot be read"),
]


@pytest.mark.parametrize(("files", "flags", "message"), REFUSED, ids=[r[2] for r in REFUSED])
def test_refusals_name_their_cause(tmp_path, files, flags, message):
    result = CliRunner().invoke(app, [str(write(tmp_path, files)), *flags.split()])
    assert result.exit_code == 2
    assert message in result.stderr


FRAME = pd.DataFrame(
    {"text": TEXTS, "date": pd.to_datetime(ISO), "tags": [["a"], ["a", "b"], []] * 3}
)
GAP = pd.DataFrame({"text": [pd.NA, "undated"], "date": [FRAME.date[0], pd.NaT]})


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(image=[b"\xff"] * 9, tags=FRAME.tags.map(np.array)),
        FRAME.set_index("date").rename_axis(None).astype({"text": "category"}),
        FRAME.assign(date=FRAME.date.dt.to_period("Q")).set_index(["date", "text"]),
        pd.concat([FRAME, GAP]),
        FRAME.rename(columns={"text": 0, "date": 1}),
        FRAME.assign(tags=FRAME.tags.map(frozenset)),
        FRAME.assign(text=pd.Series([np.array(text) for text in TEXTS], dtype=object)),
    ],
    ids=range(7),
)
def test_a_data_frame_reads_as_its_file_does(tmp_path, frame):
    clean = lines(objects(text=TEXTS, date=ISO, tags=FRAME.tags))
    expected = load(write(tmp_path, {"a.jsonl": clean})).describe(["modeling"])
    save_frame(frame, tmp_path / "saved.jsonl")
    for corpus in (load_corpus(CorpusOptions("clubs"), frame), load(tmp_path / "saved.jsonl")):
        found = corpus.describe(["modeling"])
        assert (found["fingerprint"], found["settings"]) == (
            expected["fingerprint"],
            expected["settings"],
        )


@pytest.mark.parametrize(
    ("frame", "message"),
    [(FRAME[:0], "is empty"), (FRAME.text, "not Series"), (FRAME[["text", "text"]], "two columns")],
)
def test_a_bad_data_frame(frame, message):
    with pytest.raises(InputError, match=message):
        load_corpus(CorpusOptions("clubs"), frame)


def test_a_markdown_fence_is_no_row(tmp_path):
    corpus = load(write(tmp_path, {"a.csv": f"```csv\n{CLEAN}```\n"}))
    assert (texts(corpus), corpus.facts["dropped"]) == (TEXTS, {})


def test_ids_join_with_or_without_a_decimal_point(tmp_path):
    table = csv({"id": [1, 2], "text": ["a", "b"], "date": 2001})
    write(tmp_path, {"a.csv": table, "b.csv": "id,label\n1.0,red\n2.0,blue\n"})
    corpus = load(tmp_path / "a.csv", label_file=str(tmp_path / "b.csv"))
    assert strings(corpus.labels) == [["red"], ["blue"]]


def test_a_link_needs_no_scheme(tmp_path):
    table = csv({"text": ["see pic.twitter.com/aB1, t.co/x and/or shop.com"], "date": 2001})
    assert texts(load(write(tmp_path, {"a.csv": table}))) == [
        "see <url> , <url> and / or shop . com"
    ]


def test_a_small_loss_is_counted_and_a_large_one_can_be_accepted(tmp_path):
    write(
        tmp_path,
        each("{d.year}.txt") | {"last.txt": "a word", "2010.pdf": "x", "README": "x" * 999},
    )
    printed = CliRunner().invoke(app, [str(tmp_path)]).stdout
    assert "file without a date: 1, file that cannot be read: 1" in printed
    (tmp_path / "2010.pdf").write_text("x" * 999)
    assert CliRunner().invoke(app, [str(tmp_path)]).exit_code == 2
    assert CliRunner().invoke(app, [str(tmp_path), "--max-dropped", "90"]).exit_code == 0


def test_one_misspelt_name_does_not_cost_the_others_their_days(tmp_path):
    files = {f"2020-Mar/2020-Mar-{day:02}.txt": f"day {day}" for day in range(2, 30)}
    corpus = load(write(tmp_path, files | {"2020-Mar/2020-Mra-30.txt": "odd"}), period="week")
    assert np.bincount(corpus.timesteps).tolist() == [7] * 4
    assert "2020-Mra-30.txt has no date" in corpus.facts["notes"][0]


def test_prose_with_tabs_is_no_table(tmp_path):
    files = each("{d.year}.txt") | {"2010.txt": "At last\tand so on.\n2.\tWe meet.\n3.\tWe part."}
    assert texts(load(write(tmp_path, files)))[-1].startswith("at last and so on . 2 . we meet")


def test_links_to_folders_are_followed_once_and_a_dangling_one_is_named(tmp_path):
    write(tmp_path, {"all/a.jsonl": lines(POSTS[:4]), "disk/b.jsonl": lines(POSTS[4:])})
    (tmp_path / "all" / "later").symlink_to(tmp_path / "disk")
    (tmp_path / "disk" / "back").symlink_to(tmp_path / "all")
    assert texts(load(tmp_path / "all")) == TEXTS
    (tmp_path / "all" / "gone").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match="gone is a link to"):
        load(tmp_path / "all")


def test_a_tar_gives_each_files_latest_version_and_must_be_whole(tmp_path):
    path = tmp_path / "a.tar"
    for name, records in (
        ("a", [{"text": "draft", "date": 2001}]),
        ("b", POSTS[4:]),
        ("a", POSTS[:4]),
    ):
        with tarfile.open(path, "a") as archive:
            archive.add(write(tmp_path, {"next": lines(records)}), f"{name}.jsonl")
    assert texts(load(path)) == TEXTS
    with tarfile.open(path) as archive:
        last = archive.getmembers()[-1].offset
    for end in (last, last + 100):
        (tmp_path / "cut.tar").write_bytes(path.read_bytes()[:end])
        with pytest.raises(InputError, match="cut short"):
            load(tmp_path / "cut.tar")


def test_sparks_old_times_keep_their_century(tmp_path):
    times = pa.array([datetime.datetime(1420 + n, 5, 5) for n in range(9)], pa.timestamp("us"))
    table, path = pa.table({"date": times, "text": TEXTS}), tmp_path / "a.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert load(path).timeline.label(0) == "1420"


def test_a_guess_is_noted_once_and_three_texts_are_shown(tmp_path):
    files = {
        f"{n}.jsonl": lines(
            [{"text": f"Said {n}", "ts": f"{10**9 + n * 10**7}", f"x{n}": {"at": ISO[0]}}]
        )
        for n in range(9)
    }
    printed = CliRunner().invoke(app, [str(write(tmp_path, files))]).stdout
    assert printed.count("The dates are taken from") == printed.count("are read as") == 1
    assert printed.count("Example") == 3
    assert "2001-09-09 (written 1000000000): Said 0" in printed


def test_bare_days_are_said_to_be_a_spreadsheets(tmp_path):
    path = write(tmp_path, {"a.csv": csv({"text": TEXTS, "date": range(15_400, 19_000, 400)})})
    assert "a spreadsheet's days from 1900, and span 1942 to 1950" in load(path).facts["notes"][0]


def test_a_mails_thread_is_its_cluster(tmp_path):
    mails = {
        f"{n}.eml": f"Date: 1 May {2001 + n // 6}\nMessage-ID: <{n}@a>\n"
        + (f"References: <{n - n % 3}@a>\n <{n - 1}@a>\n" if n % 3 else "")
        + f"\nword{n}"
        for n in range(36)
    }
    assert np.bincount(load(write(tmp_path, mails)).clusters).tolist() == [3] * 12
