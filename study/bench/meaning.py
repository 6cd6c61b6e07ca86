"""These rows hold change of meaning, groups and the page of `drift` to their targets."""

import math
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from analysis.drift import drift
from analysis.drift.counts import Floats
from analysis.drift.meaning.encoder import HubEncoder
from analysis.drift.meaning.ranking import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, Encoder
from analysis.drift.meaning.uses import WORD
from analysis.drift.texts import folded
from corpora.dataset import Integers
from corpora.errors import InputError
from study.bench.null_corpora import FIRST_YEAR, YEARS, Pool, plain, plant_word, threads
from study.bench.rows import Row, share_row

_PAGE_TEXTS, _PAGE_WORDS, _PAGE_YEARS = 7_500, 4_000, 48
_TIMED_SEARCH = """async (word) => {
  await search();
  const ready = performance.now();
  document.getElementById("query").value = word;
  await search();
  document.querySelector("#result svg").getBoundingClientRect(); // which waits for the layout
  return [ready, performance.now() - ready];
}"""


@dataclass
class Remembering:
    """This encodes each passage once, since the corpora of a row differ in only a few."""

    encoder: Encoder
    known: dict[str, dict[tuple[int, int], Floats]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name = self.encoder.name

    def __call__(self, passages: Sequence[str], spans: Integers) -> Floats:
        wanted = [(passages[passage], (start, end)) for passage, start, end in spans.tolist()]
        missing: dict[str, set[tuple[int, int]]] = {}
        for passage, span in wanted:
            if span not in self.known.get(passage, ()):
                missing.setdefault(passage, set()).add(span)
        new = [
            (number, *span)
            for number, (passage, own) in enumerate(missing.items())
            for span in own | {match.span() for match in WORD.finditer(folded(passage))}
        ]
        texts = list(missing)
        vectors = list(self.encoder(texts, np.array(new))) if new else []
        for (number, start, end), vector in zip(new, vectors, strict=True):
            self.known.setdefault(texts[number], {})[start, end] = vector
        return np.array([self.known[passage][span] for passage, span in wanted])


def rows(
    english: Path | None, german: Path | None, news: Path | None, corpus: str, share: float
) -> Iterator[Row]:
    """Measure every row for which there is data, with a `share` of the usual draws."""
    english_words, german_words = (folder and Judged.read(folder) for folder in (english, german))
    if news:  # first, so that the peak of memory is its own
        yield from news_rows(news, math.ceil(20 * share))
    for language, judged, name, target in [
        ("English", english_words, ENGLISH_ENCODER, 0.6),
        ("German", german_words, MULTILINGUAL_ENCODER, 0.4),
    ]:
        if judged:
            encoder = Remembering(HubEncoder(name))
            yield from judged_rows(language, judged, encoder, target, math.ceil(20 * share))
    pool, encoder = Pool.read(corpus), Remembering(HubEncoder(ENGLISH_ENCODER))
    yield null_row(pool, encoder, math.ceil(40 * share))
    yield from group_rows(pool, math.ceil(100 * share))
    yield from page_rows(pool)


def _read(path: Path, columns: list[str]) -> pd.DataFrame:
    try:
        table = pd.read_json(path, lines=True, dtype=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Could not read {path} as JSON lines: {error}") from None
    if not set(columns) <= set(table):
        raise InputError(f"Each line of {path} needs the keys {', '.join(columns)}.")
    return table[columns]


@dataclass(frozen=True)
class Judged:
    """These are the dated uses of some words, and how far people judged each word to change."""

    uses: pd.DataFrame  # `text` and `date`
    gold: pd.DataFrame  # `graded` and `binary`, by word

    @classmethod
    def read(cls, folder: Path) -> Self:
        uses = _read(folder / "uses.jsonl.gz", ["text", "date", "word", "start", "end"])
        gold = _read(folder / "gold.jsonl", ["word", "graded", "binary"])
        gold.index = gold.pop("word").str.partition("_")[0].str.lower()
        # drift knows no inflections, so each use is written in its dictionary form.
        lemmas = uses["word"].str.partition("_")[0]
        spans = zip(uses["text"], uses["start"], uses["end"], lemmas, strict=True)
        texts = [text[:start] + lemma + text[end:] for text, start, end, lemma in spans]
        return cls(pd.DataFrame({"text": texts, "date": uses["date"]}), gold)

    def scored(self, encoder: Encoder, **options: Any) -> pd.DataFrame:
        """Put drift's record of each word beside people's scores."""
        named = list(self.gold.index)
        records = drift(self.uses, word=named, meaning=True, encoder=encoder, **options)["meaning"]
        return self.gold.join(pd.DataFrame(records).set_index("word"), how="inner")


def judged_rows(
    language: str, judged: Judged, encoder: Encoder, target: float, draws: int
) -> Iterator[Row]:
    words = judged.scored(encoder)
    rho = stats.spearmanr(words["score"], words["graded"]).statistic
    check = f"{language}: Spearman's correlation with people's scores"
    yield Row(check, f"{rho:.2f} over {len(words)} words", f"at least {target:.2f}", rho >= target)
    changed, stable = (words["changed"][words["binary"] == verdict] for verdict in (1, 0))
    check = f"{language}: called changed, of the words that people judged"
    yield share_row(f"{check} changed", int(changed.sum()), len(changed), least=0.4)
    yield share_row(f"{check} stable", int(stable.sum()), len(stable), most=0.15)
    shuffled = (judged.scored(encoder, shuffle_dates=True, seed=seed) for seed in range(draws))
    calls = sum(bool(table["changed"].any()) for table in shuffled)
    check = f"{language}: any of these words called changed, with shuffled dates"
    yield share_row(check, calls, draws, most=0.05)


def null_row(pool: Pool, encoder: Encoder, draws: int) -> Row:
    """Date the same hidden threads anew in each draw."""
    frame, calls = threads(pool, np.random.default_rng(0)), 0
    for random in map(np.random.default_rng, range(draws)):
        dates = FIRST_YEAR + random.integers(YEARS, size=len(frame))[frame["thread_id"]]
        found = drift(frame[["text"]].assign(date=dates), meaning=True, encoder=encoder)
        calls += any(record["changed"] for record in found["meaning"])
    return share_row(
        "any word called changed, in hidden threads with random dates", calls, draws, most=0.05
    )


def news_rows(news: Path, draws: int) -> Iterator[Row]:
    """Time a first search, and then let one word take over another's uses in each draw."""
    frame, began, computed = _read(news, ["text", "date"]), time.monotonic(), time.process_time()
    encoder = Remembering(HubEncoder(ENGLISH_ENCODER))
    drift(frame, meaning=True, encoder=encoder)
    clock, cpu = time.monotonic() - began, time.process_time() - computed
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    yield Row(
        f"--meaning on {len(frame):,} texts",
        f"{cpu:.0f} s of CPU, {clock:.0f} s by the clock, {peak:.1f} GB",
        "10 minutes, 3 GB",
        min(clock, cpu) <= 600 and peak <= 3,  # other programs stretch the clock, threads the CPU
    )

    years, listed, hits = frame["date"].astype(str).str[:4].astype(int), 0, 0
    counts = frame["text"].str.lower().str.findall(r"\b[a-z]{4,}\b").explode().value_counts()
    for random in map(np.random.default_rng, range(draws)):
        taker, giver = random.choice(counts.index[50:400], 2, replace=False).tolist()
        margin = (years.max() - years.min()) // 4
        year = int(random.integers(years.min() + margin, years.max() - margin + 1))
        taken = frame["text"].str.replace(rf"(?i)\b{giver}\b", taker, regex=True)
        planted = frame.assign(text=frame["text"].mask(years >= year, taken))
        records = drift(planted, period="year", meaning=True, encoder=encoder)["meaning"]
        listed += any(record["word"] == taker for record in records)
        hits += any(r["word"] == taker and abs(int(r["period"]) - year) <= 1 for r in records[:10])
    check = "a planted change is in the top ten, dated within a year"
    row = share_row(check, hits, draws, least=0.8)
    yield replace(row, measured=f"{row.measured}; {listed} are among the listed words")


def group_rows(pool: Pool, draws: int) -> Iterator[Row]:
    """Plant a word in 5% of two groups' later texts, at one date or three years apart."""

    def order(lag: int, random: np.random.Generator) -> list[str]:
        frame, year = plain(pool, random), FIRST_YEAR + int(random.integers(3, 7))
        parts = [
            plant_word(frame[n::2], "zeitgeistery", year + n * lag, 0.05, random).assign(side=name)
            for n, name in enumerate(("early", "late"))
        ]
        found = drift(pd.concat(parts), group_column="side")
        return [pair["first"] for pair in found["group_order"] if pair["shown"]]

    differ = sum(bool(order(0, np.random.default_rng(seed))) for seed in range(draws))
    yield share_row("groups that change together are said to differ", differ, draws, most=0.065)
    differ = sum(order(3, np.random.default_rng(seed)) == ["early"] for seed in range(draws))
    yield share_row("groups three periods apart are put in order", differ, draws, least=0.8)


def page_rows(pool: Pool) -> Iterator[Row]:
    """Make long texts of random words, each year's from its own part of the pool."""
    random, texts = np.random.default_rng(0), []
    for part in np.array_split(pool.texts.to_numpy(), _PAGE_YEARS):
        words = np.array(" ".join(part).split(), dtype=object)
        words = words[[word.isalpha() for word in words]]
        drawn = random.choice(words, (-(-_PAGE_TEXTS // _PAGE_YEARS), _PAGE_WORDS))
        texts += list(map(" ".join, drawn))
    years = 1970 + np.arange(len(texts)) * _PAGE_YEARS // len(texts)
    found = drift(pd.DataFrame({"text": texts, "date": years}))
    with tempfile.TemporaryDirectory() as folder:
        found.save(page := Path(folder, "page.html"))
        size, check = page.stat().st_size / 1e6, f"the page for {sum(found['words']):,} words"
        yield Row(check, f"{size:.1f} MB", "under 5 MB", size < 5)
        chromium = shutil.which("chromium") or shutil.which("chromium-headless-shell")
        if chromium and find_spec("playwright"):
            yield _search_row(page, texts[0].split()[0], chromium)


def _search_row(path: Path, word: str, chromium: str) -> Row:
    """Time the page's search box, once the page has unpacked its index."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=chromium, args=offline).new_page()
        page.goto(path.as_uri())
        ready, answer = page.evaluate(_TIMED_SEARCH, word)
    measured = f"{answer:.0f} ms, from {ready / 1000:.1f} s after the page was opened"
    return Row("a search in that page answers", measured, "within 100 ms", answer <= 100)
