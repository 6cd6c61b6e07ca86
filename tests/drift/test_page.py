"""The page, in a real browser."""

import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from analysis.drift import drift, findings
from tests.browser import local_page, needs_chromium
from tests.drift.planting import plant, steady

pytestmark = [pytest.mark.slow, needs_chromium]

WORD, LABEL = "</script><b>" + "w" * 80, "<i>\x1b]0;title"
FRAME = plant(steady(), WORD, 2006, 2011).replace({"label": {"red": LABEL}})
for number in range(12):
    FRAME = plant(FRAME, f"New{number}", 2006, 2011, share=0.12)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(findings, "LISTED", 11)
        drift(FRAME, pretokenised=True, label_separator="").save(folder / "page.html")
    with local_page(folder.as_uri()) as (page, refused):
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto((folder / "page.html").as_uri())
        yield page
    assert not refused
    assert not errors


def downloaded(page, link):
    with page.expect_download() as waiting:
        link.click()
    return Path(waiting.value.path())


def test_users_text_stays_text_and_fits_a_phone(opened):
    assert opened.locator(".rising h4").first.inner_text() == WORD
    assert r"<i>\x1b]0;title" in opened.locator("h3").all_inner_texts()
    assert opened.locator(".map .cells rect").count() == 12 * 12
    opened.fill("#query", WORD)
    expect(opened.locator("#result h4")).to_have_text(WORD)
    assert opened.evaluate("document.documentElement.scrollWidth") == 390


def test_the_search_box_charts_and_quotes_any_tested_word(opened):
    counts = FRAME.text.str.count("bab").groupby(FRAME.year).sum()
    opened.fill("#query", " BAB")
    verdict = opened.locator("#result .verdict")
    expect(verdict).to_have_text(f"Its rate did not clearly change. {counts.sum():,} uses.")
    assert any(opened.locator("#result q").first.inner_text().strip("… ") in t for t in FRAME.text)
    chart = opened.locator("#result svg")
    chart.hover(position={"x": chart.bounding_box()["width"] * 3.5 / 12, "y": 40})
    expect(chart.locator(".reading")).to_have_text(f"2003: {counts[2003]} uses")
    table = pd.read_csv(downloaded(opened, opened.locator("#result").get_by_text("CSV")))
    assert table.set_index("period").uses.to_dict() == counts.to_dict()
    opened.fill("#query", "New3")
    expect(verdict).to_contain_text("It rose: it was high from 2006 on.")
    opened.fill("#query", "absent")
    expect(opened.locator("#result")).to_contain_text("“absent” is not among the")


def test_figures_and_tables_can_be_downloaded(opened):
    figure = opened.locator("#heat-map")
    drawing = ElementTree.parse(downloaded(opened, figure.get_by_text("SVG")))
    assert len(drawing.findall(".//{*}g[@class='cells']/{*}rect")) == 12 * 12
    assert downloaded(opened, figure.get_by_text("PNG")).read_bytes().startswith(b"\x89PNG")
    changes = pd.read_csv(downloaded(opened, opened.locator("[download='change-points.csv']")))
    assert changes["From"].tolist() == [2006]
    assert opened.locator("figure").count() == opened.locator("figure:has(.downloads a)").count()


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs Poppler")
@pytest.mark.parametrize("figure", ["#heat-map", "figure.rising"])
def test_a_figures_pdf_looks_like_its_png(opened, figure, tmp_path):
    links = opened.locator(figure).first.get_by_text
    pdf, png = (downloaded(opened, links(kind)) for kind in ("PDF", "PNG"))
    expected = imread(png, format="png")[..., :3]
    height, width, _ = map(str, expected.shape)
    command = ["pdftoppm", "-singlefile", "-scale-to-x", width, "-scale-to-y", height]
    drawn = subprocess.run([*command, pdf, tmp_path / "pdf"], capture_output=True, check=True)
    assert not drawn.stderr  # where Poppler says what it had to repair
    difference = np.abs(imread(tmp_path / "pdf.ppm") / 255 - expected).mean()
    assert difference < 0.2 * (1 - expected).mean()
    assert "2000" in subprocess.check_output(["pdftotext", pdf, "-"], text=True)


def test_a_list_says_where_it_stops_and_prints_whole(opened):
    words = pd.read_csv(downloaded(opened, opened.locator("[download='every-word.csv']")))
    rose = (words.Change == "rose").sum()
    assert {f"New{number}" for number in range(12)} < set(words.Word)
    expect(opened.get_by_text(f"These are the first 11 of {rose}.")).to_be_visible()
    last = opened.locator(".rising").nth(10)
    expect(last).to_be_hidden()
    opened.emulate_media(media="print")
    expect(last).to_be_visible()
    opened.emulate_media(media="screen")
