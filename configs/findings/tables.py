"""`make findings` rewrites the marked tables of docs/findings.md from the files beside it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from tabulate import tabulate

DOCS = Path(__file__).parents[2] / "docs"
CORPORA = {"papers": "Paper titles", "news": "News", "reddit": "Reddit"}
MARKS = {"better": r"\*", "worse": "†"}
# Reddit's periods are quarters.
AGES = {"one year": ["1 year", "4 quarters"], "two years": ["2 years", "8 quarters"]}


def _read(study: str, table: str) -> pd.DataFrame:
    return pd.read_csv(DOCS / "findings" / study / f"{table}.csv", dtype=str)


def _markdown(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    alignment = ["left"] + ["right"] * (len(headers) - 1)
    signed = [[re.sub(r"-(?=\d)", "−", cell) for cell in row] for row in rows]
    return tabulate(signed, headers, "pipe", disable_numparse=True, colalign=alignment)


def _perplexity(corpus: str, model: str) -> float:
    means = _read(f"{corpus}-time", "results").set_index(["metric", "model"])["mean"]
    return float(means["micro_ppl", model.lower()])


def _gap(corpus: str, model: str, baseline: str) -> str:
    """Give a gap in percent of the baseline's perplexity, marked with the report's verdict."""
    gaps = _read(f"{corpus}-time", "comparisons-prediction-perplexity")
    gap = gaps.set_index(["Metric", "Model", "Against"]).T["micro", model, baseline]
    points = [gap["Difference"], *gap["Difference 95% interval"].strip("[]").split(",")]
    value, low, high = (100 * float(point) / _perplexity(corpus, baseline) for point in points)
    return f"{value:+z.1f}{MARKS.get(gap['Verdict'], '')} [{low:+z.1f}, {high:+z.1f}]"


def _against(model: str, baseline: str) -> list[str]:
    return [f"{model} against {baseline}", *(_gap(corpus, model, baseline) for corpus in CORPORA)]


def time() -> str:
    """Tabulate the models of time against the LSTM, and DRLM and Forecast against the bare date."""
    rows = [
        [f"{title}'s perplexity", *(f"{_perplexity(corpus, model):.1f}" for corpus in CORPORA)]
        for title, model in {"The 5-gram": "ngram", "The LSTM": "lstm"}.items()
    ]
    rows += [_against(model, "LSTM") for model in ("LSTM-Time", "DT", "DWE", "DRLM", "Forecast")]
    rows += [_against(model, "LSTM-Time") for model in ("DRLM", "Forecast")]
    return _markdown(["", *CORPORA.values()], rows)


def _at_age(corpus: str, table: str, age: Sequence[str]) -> str:
    """Give the first figure of a table's row for an age, with its interval."""
    rows = _read(f"{corpus}-staleness", table).set_index("Older by")
    return " ".join(rows[rows.index.isin(age)].iloc[0, :2])


def staleness() -> str:
    """Tabulate what the n-gram model and TF-IDF lose with age."""
    tables = {"The 5-gram": "staleness-by-age", "TF-IDF": "staleness-classifier"}
    rows = [
        [f"{title} after {age}", *(_at_age(corpus, table, names) for corpus in CORPORA)]
        for title, table in tables.items()
        for age, names in AGES.items()
    ]
    return _markdown(["", *CORPORA.values()], rows)


def policies() -> str:
    """Tabulate the LSTM's update policies on the paper titles."""
    updates = _read("papers-policies", "update-policies").query(
        "Model == 'LSTM' & Policy != 'never'"
    )
    gain = "% against never"
    rows = [
        [f"`{row['Policy']}`", f"{row[gain]} {row[f'{gain} 95% interval']}", row["Seconds"]]
        for row in updates.to_dict("records")
    ]
    return _markdown(["Every year", "Against no update", "Seconds"], rows)


TABLES = {table.__name__: table for table in (time, staleness, policies)}


def regenerated(page: str) -> str:
    """Replace the table that follows each `<!-- table: NAME -->`."""
    marked = re.compile(r"(<!-- table: (\w+) -->\n\n)(?:\|.*\n)*")
    return marked.sub(lambda found: f"{found[1]}{TABLES[found[2]]()}\n", page)


if __name__ == "__main__":
    path = DOCS / "findings.md"
    path.write_text(regenerated(path.read_text("utf-8")), "utf-8")
