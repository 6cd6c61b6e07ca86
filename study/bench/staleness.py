"""This check runs small staleness studies of text in which nothing changes.

Each has the default network, seeds and statistics, but only the LSTM, half the text and no search.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from analysis.results import Results
from analysis.sections import policies, staleness
from analysis.sections.section import Answer
from corpora.errors import InputError
from study.bench.null_corpora import KINDS, Pool
from study.bench.rows import Row, share_row
from study.console.terminal import console
from study.define.request import Request
from study.execution.driver import begin
from study.plan.study import Study
from study.runs.stages import finish
from study.runs.work import Work
from study.store.writer import FolderWriter

STUDIES, MOST_FALSE = 20, 0.1
WORDS = 15_000
SMALL = {"budget": "quick", "settings": "staleness", "models": "lstm", "trials": 0}


def run_without_ray(request: Request) -> Study:
    """Do a study's missing runs one after another, in this process."""
    draft = request.draft()
    torch.set_num_threads(1)
    with FolderWriter(draft.path) as writer:
        with console.capture():
            dispatcher = begin(writer, draft, request.scope(draft.definition))
        while job := dispatcher.claim():
            data = draft.datasets[job.id.setting]
            work = finish(Work(dispatcher.load(job), data, torch.device("cpu")))
            dispatcher.finish(job.id, work.record, work.files)
    return Study(draft.path)


def answers(file: Path, out: Path, whole: bool, **changes: Any) -> list[Answer]:
    """Run or resume a small study of a file, and give its answers on staleness and advice.

    Unless it is `whole`, it leaves out the policies, which take nine tenths of the time.
    """
    given = SMALL | {"corpus": {"corpus": str(file), "max_tokens": WORDS}} | changes
    study = run_without_ray(Request(given, out, None, None if whole else "cutoffs", None))
    headlines = [section.answer(Results(study, "lstm")) for section in (staleness, policies)]
    return [answer for found in headlines if not isinstance(found, str) for answer in found]


def null_answers(pool: Pool, studies: int, place: Path) -> Iterator[tuple[str, list[Answer]]]:
    """Yield a kind of null corpus and its study's answers, taking the kinds in turn.

    Advice is given only where staleness is shown. The first study is whole, to check that.
    """
    for number in range(studies):
        kind = list(KINDS)[-number % len(KINDS)]
        random, corpus = np.random.default_rng(number), place / f"{number}.csv"
        while True:
            KINDS[kind](pool, random).to_csv(corpus, index=False)
            try:
                found = answers(corpus, place / str(number), whole=number == 0)
            except InputError as error:
                if "Too few timesteps" not in str(error):
                    raise
            else:
                break
        yield kind, found


def trust_row(pool: Pool, studies: int) -> Row:
    """Count the studies that claim staleness or give advice."""
    with tempfile.TemporaryDirectory() as place:
        found = null_answers(pool, studies, Path(place))
        false = sum(any(answer.shown for answer in claims) for _, claims in found)
    return share_row("staleness or advice where nothing changes", false, studies, most=MOST_FALSE)
