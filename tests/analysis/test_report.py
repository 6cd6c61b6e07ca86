"""The command, and its files in a browser, LaTeX, Markdown and CSV readers."""

import base64
import csv
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect
from typer.testing import CliRunner

from analysis.rendering.escaping import for_csv, for_latex
from analysis.rendering.layout import pieces
from analysis.report import app
from study.api.subprocesses import report_frame
from tests.analysis import reading, viewing
from tests.analysis.folders import PlantedStudy
from tests.browser import needs_chromium

ROOT = Path(__file__).parents[2]
NAME = "=1+1 <script>document.title='run'</script> 50% & $x_1 a|b [red]"
WORDS = [
    "<script>",
    "50% & $x_1$",
    "a|b\\",
    "=1+1",
    "[a](b)*c*",
    "中文 Ελλάδα é🙂",
    "\x1b[2J",
    "_~^#{",
]
TINY = {"models": ["lstm"], "settings": ["modeling"], "trials": 1, "seeds": 2, "labels": []}
RUN_AND_LIST_IMPORTS = """
import atexit, runpy, sys
atexit.register(lambda: print("heavy:", list({"torch", "ray", "optuna"} & set(sys.modules))))
runpy.run_module("analysis.report", run_name="__main__")
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """One report of a whole study full of awkward text, beside a bare one: (folder, terminal)."""
    root = tmp_path_factory.mktemp("studies")
    awkward = {"name": NAME, "words": WORDS, "labels": WORDS[:4], "dated_label": True}
    PlantedStudy(**awkward, models=["lstm", "drlm"], trials=5, builtin="nyt").write(root / "a")
    PlantedStudy(**TINY, skip=lambda run: run.stage != "classification").write(root / "b")
    command = [
        sys.executable,
        "-W",
        "error::UserWarning",
        "-W",
        "error::RuntimeWarning",
        "-c",
        RUN_AND_LIST_IMPORTS,
    ]
    done = subprocess.run(
        [*command, root, "--out", root / "out", "--full"],
        capture_output=True,
        text=True,
        cwd=ROOT,
    )
    assert done.returncode == 0, done.stderr
    return root / "out", done.stdout


@pytest.fixture
def report(tmp_path, monkeypatch, no_figures):
    """Runs the command in an empty folder, without drawing."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, list(arguments))


def only(out, pattern):
    (path,) = out.glob(pattern)
    return path


def test_every_table_and_figure_is_written_without_torch_or_ray(made):
    out, terminal = made
    for number in range(1, 6):
        kinds = {path.suffix for path in out.glob(f"tables/table{number}-*")}
        assert kinds == {".md", ".tex", ".csv"}
    papers = ("figure2", "figure3", "figure4")
    for start in (*papers, "gains", "latent", "words", "search-modeling", "unknown"):
        assert {path.suffix for path in out.glob(f"figures/{start}*")} == {".svg", ".pdf", ".png"}
    columns = [",".join(pd.read_csv(out / f"{name}.csv")) for name in ("results", "comparisons")]
    assert columns == [
        "corpus,setting,model,metric,mean,ci_low,ci_high,seeds",
        "corpus,setting,metric,model,baseline,difference,ci_low,ci_high,p,p_holm",
    ]
    assert "Table 3. Prediction perplexity" in terminal
    assert "This study is unfinished" in terminal
    assert terminal.endswith("heavy: []\n")


def test_text_stays_text_in_the_terminal_markdown_csv_and_svg(made):
    out, terminal = made
    visible = [word.replace("\x1b", "\\x1b") for word in WORDS]
    assert "\x1b" not in terminal
    assert all(text in terminal for text in [NAME, *visible])
    markdown = only(out, "tables/words*.md").read_text()
    page = ElementTree.fromstring(f"<body>{MarkdownIt().enable('table').render(markdown)}</body>")
    assert [row[0].text for row in page.iterfind(".//tbody/tr")] == visible
    with only(out, "tables/words*.csv").open(encoding="utf-8") as file:
        assert [row[0] for row in csv.reader(file)][1:] == [w.replace("=", "'=") for w in visible]
    assert set(pd.read_csv(out / "results.csv")["corpus"]) == {"'" + NAME}
    assert {f"“{word}” rose" for word in WORDS[:3]} <= set(
        ElementTree.parse(only(out, "figures/words*.svg")).getroot().itertext()
    )


def test_numbers_are_not_mistaken_for_formulas_or_hyphens():
    assert [for_csv(text) for text in ("-1.5", "+2.0%", "-1+A1", " @x")] == [
        "-1.5",
        "+2.0%",
        "'-1+A1",
        "' @x",
    ]
    assert for_latex("-1.5 top-1 é") == r"$-$1.5 top-{}1 \'{e}"


def test_a_tables_csv_keeps_its_verdicts_and_repeats_no_column(made):
    for path in made[0].glob("tables/*.csv"):
        with path.open(encoding="utf-8") as file:
            header = next(csv.reader(file))
        assert len(set(header)) == len(header), path.name
    table = pd.read_csv(made[0] / "tables/table1-modeling-perplexity.csv", index_col="Model")
    assert table.loc["DRLM", f"'{NAME} micro verdict"] == "better"


@pytest.mark.slow
@viewing.needs_latex
@pytest.mark.parametrize("options", ["10pt", "12pt", "twocolumn"])
def test_the_latex_tables_fit_an_article(made, tmp_path, options):
    tables = {path.stem: path.read_text() for path in made[0].glob("tables/*.tex")}
    assert r"50\% \& \$x\_1" in tables["splits"]
    alphabet = " ".join(for_latex(c) + r"\par" for c in [*map(chr, range(0x250)), *"–—‘’“”†…"])
    assert viewing.latex_problems(tables | {"alphabet": alphabet}, options, tmp_path) == {}


@pytest.mark.slow
@viewing.needs_latex
def test_the_main_tables_fit_two_columns_and_those_of_perplexity_take_one(stored_report, tmp_path):
    tables = {path.stem: path.read_text() for path in stored_report.glob("tables/table[1-4]-*.tex")}
    assert len(tables) == 4
    assert all(tables[name].startswith(r"\begin{table}") for name in tables if "perplexity" in name)
    assert viewing.latex_problems(tables, "twocolumn", tmp_path) == {}


@pytest.mark.slow
@needs_chromium
def test_the_page_unfolds_keeps_its_contents_in_reach_and_runs_no_script(made, tmp_path):
    out = made[0]
    with viewing.sent_alone(out, tmp_path) as page:
        folded = page.locator("#future .folded").first
        assert not folded.locator("td").first.is_visible()
        folded.locator("summary").click()
        assert folded.locator("td").first.is_visible()
        viewing.unfold(page)
        page.locator("#provenance").scroll_into_view_if_needed()
        for width, contents in ((1280, "nav"), (viewing.PHONE, ".to-contents")):
            assert viewing.clipped(page, width) == set()
            expect(page.locator(contents)).to_be_in_viewport()
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 9
        inner = "[...document.links].filter(a => !a.download)"
        assert page.evaluate(f"{inner}.every(a => document.querySelector(a.hash))")
        numbered = {f"Table {n}" for n in range(1, 6)} | {f"Figure {n}" for n in range(2, 5)}
        assert set(page.locator("nav .numbered").all_text_contents()) == numbered
        assert page.locator("script").count() == 0
        assert NAME in page.title()
        assert all(word in page.inner_text("#change") for word in WORDS[:6])
        assert "“<script>”" in page.inner_text("#classification")
        assert "commit abc123" in page.inner_text("#provenance")


@pytest.fixture(params=["one study", "several", "running text", "unfinished"])
def any_report(request, tmp_path):
    if request.param == "one study":
        return request.getfixturevalue("stored_report")
    if request.param == "several":
        return request.getfixturevalue("made")[0]
    if request.param == "running text":
        study = request.getfixturevalue("static_study").path
    else:
        half = {"models": ["lstm", "drlm"], "settings": ["prediction"], "trials": 1}
        study = PlantedStudy(**half, skip=lambda run: run.seed == 2).write(tmp_path / "study")
    request.getfixturevalue("no_figures")
    return reading.report(study, tmp_path / "report")


@pytest.mark.slow
@needs_chromium
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_a_page_sent_alone_fits_a_phone_and_a4_and_gives_up_its_files(any_report, tmp_path):
    files = {path.name: path.read_bytes() for path in any_report.rglob("*.*")}
    del files["index.html"], files["files.json"]
    with viewing.sent_alone(any_report, tmp_path) as page:
        page.emulate_media(media="print")
        assert viewing.clipped(page, viewing.A4) == set()
        assert viewing.unprinted(page, tmp_path / "page.pdf") == []

        page.emulate_media(media="screen")
        viewing.unfold(page)
        assert viewing.clipped(page, viewing.PHONE) == set()
        for first in (".subject", ".answer", ".caveats li"):
            expect(page.locator(first).first).to_be_in_viewport(ratio=1)

        links = page.evaluate("[...document.links].map(a => [a.download, a.href])")
        assert {n: base64.b64decode(href.partition(",")[2]) for n, href in links if n} == files
        for kind in {Path(name).suffix for name in files}:
            name, content = viewing.download(page, page.locator(f"[download$='{kind}']").first)
            assert content == files[name]


@pytest.mark.slow
@needs_chromium
def test_a_notebook_shows_the_page_with_working_links_and_writes_nothing(tmp_path):
    study = PlantedStudy(**TINY).write(tmp_path / "study")
    (tmp_path / "index.html").write_text(f"<h1>Notebook</h1>{report_frame(study)}", "utf-8")
    assert not (study / "report").exists()
    with viewing.sent_alone(tmp_path, tmp_path) as page:
        frame = page.frame_locator("iframe")
        frame.locator("nav a").last.click()
        expect(frame.locator("#provenance")).to_be_in_viewport()
        assert viewing.download(page, frame.locator("[download]").first)[0] == "results.csv"


@pytest.mark.slow
def test_the_terminal_gives_the_answers_on_one_screen_and_a_flag_gives_the_rest(report):
    PlantedStudy(trials=1).write(Path("study"))
    brief, full = report("study").stdout, report("study", "--full").stdout
    assert len(brief.splitlines()) <= 42
    assert brief.index("its perplexity is") < brief.index("Table 3.")
    assert "Table 4." not in brief
    assert all(f"Table {number}." in full for number in range(1, 6))


def test_help_imports_no_slow_library():
    script = "import sys, analysis.report; print({'numpy', 'matplotlib'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=ROOT, text=True)
    assert done.stdout == "set()\n"


def test_regenerating_gives_the_same_files_and_drops_only_its_own_outdated_ones(report):
    PlantedStudy(**TINY).write(Path("studies/one"))
    out = Path("studies/one/report")

    def files():
        assert report().exit_code == 0
        return {path.name: path.read_bytes() for path in out.rglob("*.*")}

    first = files()
    assert files() == first
    (out / "tables/mine.md").write_text("mine")
    shutil.rmtree("studies/one/runs/generation")
    assert set(first) ^ set(files()) == {
        "mine.md",
        *(f"table5-generation.{k}" for k in ("md", "tex", "csv")),
    }


def test_studies_of_one_corpus_go_by_their_folders_and_a_broken_one_is_passed_over(report):
    for name in ("real", "placebo", "broken"):
        PlantedStudy(**TINY, shuffle_dates=name == "placebo").write(Path("studies", name))
    Path("studies/broken/corpus.json").write_text("{")
    result = report()
    assert result.exit_code == 0
    assert "Left out of the report: studies/broken/corpus.json is damaged" in result.stderr
    assert set(pd.read_csv("studies/report/results.csv")["corpus"]) == {"real", "placebo"}
    header = Path("studies/report/tables/table1-modeling-perplexity.csv").read_text()
    assert header.startswith("Model,placebo (dates shuffled) micro,")
    assert result.stdout.count("600 documents of speeches") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "there is no study under studies/"),
        (["nowhere"], "nowhere is not a folder"),
        (["mine"], "mine is not a study folder"),
        (["study", "--baseline", "gru"], "'gru' is not among the models: lstm"),
        (["study", "--out", "mine"], "index.html is not from an earlier report"),
        (["study", "--out", "mine/index.html"], "Not a directory"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(report, arguments, message):
    PlantedStudy(**TINY).write(Path("study"))
    Path("mine").mkdir()
    Path("mine/index.html").write_text("mine")
    result = report(*arguments)
    assert (result.exit_code, len(result.output.splitlines())) == (2, 1)
    assert message in result.stderr
    assert [path.read_text() for path in Path("mine").iterdir()] == ["mine"]


def test_a_long_name_breaks_at_its_hyphens():
    assert pieces("transformer-drlm-id") == ["transformer-", "drlm-", "id"]
    assert pieces("a" * 17 + "-model") == ["a" * 8, "a" * 8, "a-", "model"]
