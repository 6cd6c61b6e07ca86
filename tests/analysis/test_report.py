"""The command, and its files in a browser, LaTeX, Markdown and CSV readers."""

import csv
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from analysis.rendering.escaping import for_csv, for_latex
from analysis.report import app
from tests.analysis.folders import PlantedStudy
from tests.browser import local_page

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
        [*command, root, "--out", root / "out"],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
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
    assert set(WORDS[:3]) <= set(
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


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_compile(made, tmp_path):
    tables = [path.read_text() for path in sorted(made[0].glob("tables/*.tex"))]
    alphabet = for_latex("".join(map(chr, range(0x250))) + "–—‘’“”†…")
    body = "\\clearpage\n".join([*tables, alphabet])
    start = "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n"
    (tmp_path / "all.tex").write_text(start + body + "\n\\end{document}\n")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert "Float too large" not in done.stdout
    assert r"50\% \& \$x\_1" in body


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_works_offline_on_a_laptop_and_a_phone(made):
    address, errors = (made[0] / "index.html").as_uri(), []
    with local_page(address) as (page, refused):
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address)
        page.locator("summary").first.click()
        assert page.locator("details[open] td.better").first.is_visible()
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("h2").first.inner_text() == "Findings"
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 9
        assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
        assert page.locator("script").count() == 0
        assert NAME in page.title()
        assert all(word in page.inner_text("#change") for word in WORDS[:6])
        assert "“<script>”" in page.inner_text("#classification")
        assert "commit abc123" in page.inner_text("#methods")
    assert refused == []
    assert errors == []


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
