"""This check runs the default staleness study on labelled text in which nothing changes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from analysis.results import Results
from analysis.sections import labelling, policies, staleness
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

STUDIES, MOST_FALSE = 100, 0.065
LABELS = 8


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


def answers(file: Path, out: Path, **changes: Any) -> list[Answer]:
    """Run or resume a staleness study of a file, and give its answers on staleness and advice."""
    given = {"settings": "staleness", "corpus": {"corpus": str(file)}} | changes
    study = Results(run_without_ray(Request(given, out)), "lstm")
    sections = (staleness.SECTION, labelling.PLAN, policies.SECTION)
    headlines = [section.answer(study) for section in sections if section.applies(study)]
    return [answer for found in headlines for answer in found if isinstance(answer, Answer)]


def labelled(frame: pd.DataFrame, pool: Pool) -> pd.DataFrame:
    """Label each of the pool's texts by its group of topics, so that a thread shares its label."""
    label_of = {
        text: f"topic {number * LABELS // len(pool.topics)}"
        for number, rows in enumerate(pool.topics)
        for text in pool.texts.iloc[rows]
    }
    return frame.assign(label=frame["text"].map(label_of))


def null_answers(pool: Pool, studies: int) -> Iterator[tuple[str, list[Answer]]]:
    """Yield a kind of null corpus and its study's answers, taking the kinds in turn."""
    for number in range(studies):
        kind, random = list(KINDS)[-number % len(KINDS)], np.random.default_rng(number)
        while (found := _answers_on(labelled(KINDS[kind](pool, random), pool))) is None:
            pass
        yield kind, found


def _answers_on(frame: pd.DataFrame) -> list[Answer] | None:
    """Give None if the corpus has too few periods for a study."""
    with tempfile.TemporaryDirectory() as place:
        frame.to_csv(corpus := Path(place, "null.csv"), index=False)
        try:
            return answers(corpus, Path(place, "study"))
        except InputError as error:
            if "Too few timesteps" not in str(error):
                raise
            return None


def trust_row(pool: Pool, studies: int) -> Row:
    """Count the studies that claim staleness or give advice."""
    false = sum(any(one.shown for one in claims) for _, claims in null_answers(pool, studies))
    return share_row("staleness or advice where nothing changes", false, studies, most=MOST_FALSE)
