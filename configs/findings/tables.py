"""`make findings` rewrites the marked tables of docs/findings.md from the files beside it."""

import re
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from analysis.statistics.inference import ALPHA

DOCS = Path(__file__).parents[2] / "docs"
CORPORA = {"papers": "Paper titles", "news": "News"}
NETWORKS = {
    "LSTM": ("lstm", "drlm"),
    "Transformer": ("transformer", "transformer-drlm"),
    "DistilGPT2 ‡": ("pretrained", "pretrained-drlm"),
}


def _perplexities(study: str, file: str) -> pd.DataFrame:
    return pd.read_csv(DOCS / "findings" / study / file).query("metric == 'micro_ppl'")


def _pair(study: str, baseline: str, model: str) -> list[str]:
    """Give two models' perplexities, and their gap in percent of the first."""
    means = _perplexities(study, "results.csv").set_index("model")["mean"]
    gap = (
        _perplexities(study, "comparisons.csv").set_index(["model", "baseline"]).T[model, baseline]
    )
    value, low, high = 100 * gap[["difference", "ci_low", "ci_high"]] / means[baseline]
    mark = "" if gap["p_holm"] >= ALPHA else r"\*" if value < 0 else "†"
    told = f"{value:+.1f}{mark} [{low:+.1f}, {high:+.1f}]".replace("-", "−")
    return [f"{means[baseline]:,.0f}", f"{means[model]:,.0f}", told]


def backbones() -> str:
    """Tabulate each network without time and with it."""
    rows = [
        [name, *(cell for corpus in CORPORA for cell in _pair(f"{corpus}-backbones", *pair))]
        for name, pair in NETWORKS.items()
    ]
    headers = [cell for title in CORPORA.values() for cell in (title, "with time", "gap, %")]
    alignment = ["left"] + ["right"] * len(headers)
    return tabulate(rows, ["Network", *headers], "pipe", disable_numparse=True, colalign=alignment)


TABLES = {"backbones": backbones}


def regenerated(page: str) -> str:
    """Replace the table that follows each `<!-- table: NAME -->`."""
    marked = re.compile(r"(<!-- table: (\w+) -->\n\n)(?:\|.*\n)*")
    return marked.sub(lambda found: f"{found[1]}{TABLES[found[2]]()}\n", page)


if __name__ == "__main__":
    path = DOCS / "findings.md"
    path.write_text(regenerated(path.read_text("utf-8")), "utf-8")
