"""This benchmark runs the default staleness study on real corpora, through the real commands."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from analysis.results import Results
from analysis.results.staleness import matrices
from corpora.errors import CommandFailed
from study.bench.rows import Row
from study.bench.staleness import run_without_ray
from study.define.request import Request
from study.metrics import MICRO
from study.plan.study import Study

MOST_SECONDS, MOST_GIGABYTES, MOST_GROWTH = 90, 2, 12
AGE = 3  # periods


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all its processes
    gigabytes: float  # at their peak, with shared pages counted once


def study_cost(corpus: Path, out: Path) -> Cost:
    """Run a study and its report, looking at their processes once a second."""
    flags = ["--corpus", str(corpus), "--settings", "staleness", "--out", str(out)]
    start, peak = time.monotonic(), 0
    cpu: dict[int, float] = {}
    for command in (["study.tune", *flags], ["analysis.report", str(out)]):
        with tempfile.TemporaryFile("w+") as log:
            process = psutil.Popen([sys.executable, "-m", *command], stdout=log, stderr=log)
            while process.poll() is None:
                memory = 0
                with suppress(psutil.Error):  # a process has just ended
                    for one in (process, *process.children(recursive=True)):
                        cpu[one.pid] = sum(one.cpu_times()[:2])
                        used = one.memory_full_info()
                        memory += getattr(used, "pss", used.rss)
                peak = max(peak, memory)
                with suppress(psutil.TimeoutExpired):
                    process.wait(timeout=1)
            if process.returncode:
                log.seek(0)
                raise CommandFailed(f"{command[0]} failed:\n{log.read()}")
    return Cost(time.monotonic() - start, sum(cpu.values()), peak / 1e9)


def tenfold(corpus: Path, out: Path) -> Path:
    """Write ten times the texts. A new one has alternate words of two with one year and label."""
    frame = pd.read_json(corpus, lines=True, dtype=False)
    random = np.random.default_rng(0)
    words, parts = frame["text"].str.split(), [frame]
    alike = frame.groupby(
        [frame["date"].astype(str).str[:4], frame["labels"].map(str)]
    ).indices.values()
    for _ in range(9):
        partner = np.arange(len(frame))
        for rows in alike:
            partner[rows] = random.permutation(rows)
        pairs = zip(words, words.take(partner), strict=True)
        texts = [" ".join(one[::2] + other[1::2]) for one, other in pairs]
        parts.append(frame.assign(text=texts))
    pd.concat(parts)[["text", "date", "labels"]].to_json(out, orient="records", lines=True)
    return out


def _excess_row(name: str, study: Results) -> Iterator[Row]:
    matrix = matrices(study, MICRO)["ngram"]
    if AGE in matrix.ages:
        value, low, high = matrix.percents(matrix.by_age[AGE])
        verdict = "shown" if matrix.is_stale else "not shown"
        yield Row(
            f"{name}: excess of ngram at {AGE} periods",
            f"{value:.1f}% ({low:.1f} to {high:.1f}), {verdict}",
            "shown, with an interval narrower than a third of it",
            matrix.is_stale and high - low < value / 3,
        )


def _tfidf_row(corpus: Path, out: Path) -> Row:
    """Hold `tfidf` on future text against ten plain lines of scikit-learn, on the same split."""
    given = {"corpus": {"corpus": str(corpus)}, "settings": "prediction", "models": "ngram"}
    study = run_without_ray(Request(given, out))
    ours = 100 * Results(study, "ngram").levels["prediction", "top1"]["tfidf"].mean
    data = study.dataset("prediction")
    assert data.written is not None
    train, test = data.written.one_each(data.train), data.test.labelled()
    known, future = (data.written.texts_of(part) for part in (train, test))
    plain = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(known, train.labels)
    theirs = 100 * plain.score(future, test.labels)
    measured = f"{ours:.1f}%; plain scikit-learn {theirs:.1f}%"
    target = "at most a point below it"
    return Row(f"{corpus.name}: tfidf on future text", measured, target, ours >= theirs - 1)


def rows(corpora: list[Path], larger: bool) -> Iterator[Row]:
    """Measure each corpus and, if `larger`, ten times its text."""
    for corpus in corpora:
        with tempfile.TemporaryDirectory() as folder:
            place = Path(folder)
            cost = study_cost(corpus, place / "study")
            yield Row(
                f"{corpus.name}: study and report",
                f"{cost.seconds:.0f} s ({cost.cpu_seconds:.0f} of CPU), {cost.gigabytes:.1f} GB",
                f"{MOST_SECONDS} s and {MOST_GIGABYTES} GB on two cores",
                cost.seconds <= MOST_SECONDS and cost.gigabytes <= MOST_GIGABYTES,
            )
            study = Results(Study(place / "study"), "ngram")
            yield from _excess_row(corpus.name, study)
            if study.classifiers and not study.corpus["multi_label"]:
                yield _tfidf_row(corpus, place / "future")
            if larger:
                more = study_cost(tenfold(corpus, place / "more.jsonl"), place / "more")
                growth, texts = (
                    more.seconds / cost.seconds,
                    Study(place / "more").corpus["documents"],
                )
                yield Row(
                    f"{corpus.name}: {texts:,} texts",
                    f"{growth:.1f} times as long ({more.cpu_seconds / cost.cpu_seconds:.1f} in CPU "
                    f"time), {more.gigabytes:.1f} GB",
                    f"at most {MOST_GROWTH} times",
                    growth <= MOST_GROWTH,
                )
