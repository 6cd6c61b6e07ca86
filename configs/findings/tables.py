"""`make findings` rewrites the marked tables of docs/findings.md from the files beside it."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from analysis.statistics.inference import ALPHA

DOCS = Path(__file__).parents[2] / "docs"
CORPORA = {"papers": "Paper titles", "news": "News", "reddit": "Reddit"}
STUDIES = {f"{corpus}-time": title for corpus, title in CORPORA.items()}
MODELS_OF_TIME = ("DRLM-Id", "DRLM", "Forecast")
ALL_WORDS, KNOWN_WORDS = "micro_ppl", "micro_ppl_known"
MARKS = {"better": r"\*", "worse": "†"}
NETWORKS = {
    "LSTM": ("drlm", "lstm"),
    "Transformer": ("transformer-drlm", "transformer"),
    "DistilGPT2 ‡": ("pretrained-drlm", "pretrained"),
}


def _read(study: str, file: str, **options: object) -> pd.DataFrame:
    return pd.read_csv(DOCS / "findings" / study / f"{file}.csv", **options)


def _markdown(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    alignment = ["left"] + ["right"] * (len(headers) - 1)
    signed = [[re.sub(r"-(?=\d)", "−", cell) for cell in row] for row in rows]
    return tabulate(signed, headers, "pipe", disable_numparse=True, colalign=alignment)


def _level(study: str, model: str, metric: str = ALL_WORDS) -> float:
    return _read(study, "results").set_index(["metric", "model"])["mean"][metric, model]


def _gap(study: str, model: str, baseline: str, metric: str = ALL_WORDS) -> str:
    """Give a gap in percent of the baseline's perplexity, or nothing if the study lacks it."""
    gaps = _read(study, "comparisons").set_index(["metric", "model", "baseline"])
    if (key := (metric, model.lower(), baseline.lower())) not in gaps.index:
        return ""
    gap, reference = gaps.T[key], _level(study, baseline.lower(), metric)
    value, low, high = 100 * gap[["difference", "ci_low", "ci_high"]] / reference
    known = gaps.T[KNOWN_WORDS, *key[1:]]  # a verdict must also hold on known words alone
    confirmed = known["p"] < ALPHA and known["difference"] * value > 0
    mark = MARKS["better" if value < 0 else "worse"] if gap["p_holm"] < ALPHA and confirmed else ""
    return f"{value:+z.1f}{mark} [{low:+z.1f}, {high:+z.1f}]"


def _against(studies: Iterable[str], model: str, baseline: str) -> list[str]:
    return [f"{model} against {baseline}", *(_gap(study, model, baseline) for study in studies)]


def _on_known_words(studies: Iterable[str], model: str) -> list[str]:
    return ["… on known words", *(_gap(study, model, "lstm", KNOWN_WORDS) for study in studies)]


def time() -> str:
    """Tabulate the models of time against the LSTM and each other."""
    rows = [["The LSTM's perplexity", *(f"{_level(study, 'lstm'):.1f}" for study in STUDIES)]]
    for model in MODELS_OF_TIME:
        rows += [_against(STUDIES, model, "LSTM"), _on_known_words(STUDIES, model)]
    rows += [_against(STUDIES, "DRLM", "DRLM-Id"), _against(STUDIES, "Forecast", "DRLM")]
    return _markdown(["", *CORPORA.values()], rows)


def placebo() -> str:
    """Tabulate the models of time against the LSTM when the dates are shuffled."""
    studies = [f"{corpus}-placebo" for corpus in CORPORA]
    rows = [_against(studies, model, "LSTM") for model in MODELS_OF_TIME]
    return _markdown(["Dates shuffled", *CORPORA.values()], rows)


def updating() -> str:
    """Tabulate the -F models against their parents and each other."""
    against = partial(_against, STUDIES)
    rows = [against("LSTM-F", "LSTM"), _on_known_words(STUDIES, "LSTM-F")]
    rows += [against("DRLM-F", "DRLM"), against("DRLM-F", "LSTM-F")]
    return _markdown(["", *CORPORA.values()], rows)


def backbones() -> str:
    """Tabulate each network's perplexity without time, and its gap with time."""

    def cells(study: str, timed: str, timeless: str) -> list[str]:
        return [f"{_level(study, timeless):,.0f}", _gap(study, timed, timeless)]

    rows = [
        [name, *cells("papers-backbones", *pair), *cells("news-backbones", *pair)]
        for name, pair in NETWORKS.items()
    ]
    return _markdown(["", CORPORA["papers"], "with time", CORPORA["news"], "with time"], rows)


def rivals() -> str:
    """Tabulate the other ways to use time, without verdicts: their search's luck is unknown."""
    rows = [
        [f"{model} against LSTM"]
        + [re.sub(r"[\\† ].*", "", _gap(f"{corpus}-rivals", model, "lstm")) for corpus in CORPORA]
        for model in ("DT", "DWE", "LSTM-Time", "LSTM-Recent")
    ]
    return _markdown(["", *CORPORA.values()], rows)


TABLES = {table.__name__: table for table in (time, placebo, updating, backbones, rivals)}


def regenerated(page: str) -> str:
    """Replace the table that follows each `<!-- table: NAME -->`."""
    marked = re.compile(r"(<!-- table: (\w+) -->\n\n)(?:\|.*\n)*")
    return marked.sub(lambda found: f"{found[1]}{TABLES[found[2]]()}\n", page)


if __name__ == "__main__":
    path = DOCS / "findings.md"
    path.write_text(regenerated(path.read_text("utf-8")), "utf-8")
