"""Checks of a report as its readers meet it: in a browser, on paper and in a LaTeX article."""

import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.browser import local_page

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
PHONE, A4 = 390, 687  # CSS pixels; those of A4 lie between the margins
_CLIPPED = """[...document.querySelectorAll('main *')].filter(element => {
    const box = element.getBoundingClientRect(), style = getComputedStyle(element);
    const scrolls = style.overflowX != 'visible' && element.scrollWidth > element.clientWidth + 1;
    return box.width && (box.left < 0 || box.right > innerWidth + 0.5 || scrolls);
}).map(element => element.closest('[id]').id)"""


@contextmanager
def sent_alone(out, folder):
    """The page, open in a folder that holds no other file of its report."""
    address, errors = shutil.copy(out / "index.html", folder / "sent.html").as_uri(), []
    with local_page(address) as (page, refused):
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address)
        yield page
    assert (refused, errors) == ([], [])


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")


def clipped(page, width):
    """The tables, figures and sections that do not fit a window of this width."""
    page.set_viewport_size({"width": width, "height": 844})
    return set(page.evaluate(_CLIPPED))


def download(page, link):
    with page.expect_download() as started:
        link.click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def unprinted(page, pdf):
    """The captions and cells that the page's A4 PDF lacks."""

    def letters(text):
        return re.sub(r"[^A-Za-z0-9.]", "", text)

    page.pdf(path=pdf, format="A4")
    printed = letters(subprocess.check_output(["pdftotext", "-raw", pdf, "-"], text=True))
    texts = page.locator(".title, summary, td").all_text_contents()
    return [text for text in texts if letters(text) not in printed]


def latex_problems(sources, options, folder):
    """What pdfLaTeX finds too wide or too long, by the name of the source."""
    parts = [f"\\typeout{{SOURCE {name}}}\n{text}\\clearpage\n" for name, text in sources.items()]
    start = f"\\documentclass[{options}]{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n"
    (folder / "all.tex").write_text(start + "".join(parts) + "\\end{document}\n")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    logs = (log.partition("\n") for log in done.stdout.split("SOURCE ")[1:])
    found = {name: re.findall("Overfull.*|Float too large.*", log) for name, _, log in logs}
    return {name: problems for name, problems in found.items() if problems}
