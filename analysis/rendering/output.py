"""This module makes the report's files, and writes them without touching anything else."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.rendering.escaping import for_csv
from analysis.rendering.latex import latex
from analysis.rendering.page import render
from analysis.results import Results
from analysis.sections.common.caveats import standing
from analysis.sections.section import FilledSection
from corpora.saving import replace_whole
from study.view import FolderError

LISTING = "files.json"


def _long_csv(frames: tuple[pd.DataFrame, ...]) -> str:
    frame = pd.concat([frame for frame in frames if len(frame)] or frames[:1])
    text = frame.map(lambda value: for_csv(value) if isinstance(value, str) else value)
    return text.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def _answers_json(sections: list[FilledSection]) -> str:
    """Write a record for each headline sentence. JSON has no NaN, so an unknown figure is null."""
    records: list[dict[str, Any]] = [
        asdict(answer) | {"corpus": prose.study.label, "caveat": standing(prose.study)}
        for section in sections
        for prose in section.prose
        for answer in prose.records
    ]
    for record in records:
        for key in ("estimate", "ci_low", "ci_high"):
            record[key] = round(record[key], 6) if math.isfinite(record[key]) else None
    return json.dumps(records, indent=1) + "\n"


def report_files(studies: list[Results], sections: list[FilledSection]) -> dict[str, bytes]:
    """Make every file of a report in memory, by its path in the report's folder."""
    results, comparisons = zip(*(study.frames() for study in studies), strict=True)
    texts = {"results.csv": _long_csv(results), "comparisons.csv": _long_csv(comparisons)}
    texts["answers.json"] = _answers_json(sections)
    figures: dict[str, bytes] = {}
    for section in sections:
        long = [section.section.long_tables(study) for study in section.studies]
        for name in dict.fromkeys(name for one in long for name in one):
            texts[name] = _long_csv(tuple(one[name] for one in long if name in one))
        for table in section.tables:
            forms = {"md": table.markdown(), "tex": latex(table), "csv": table.csv()}
            texts |= {f"tables/{table.name}.{kind}": text for kind, text in forms.items()}
        for plot in section.plots:
            figures |= {f"figures/{plot.name}.{k}": data for k, data in plot.files.items()}
    files = figures | {name: text.encode() for name, text in texts.items()}
    return files | {"index.html": render(studies, sections, files).encode()}


def write_report(out: Path, files: dict[str, bytes]) -> None:
    """Replace an earlier report, its outdated files included; refuse to replace anything else."""
    listing = out / LISTING
    try:
        earlier = set(json.loads(listing.read_bytes())["report"]) if listing.exists() else set()
    except (ValueError, TypeError, KeyError):
        raise FolderError(
            f"{listing} is not a report's list of files; choose another --out"
        ) from None
    for name in files:
        if name not in earlier and (out / name).exists():
            raise FolderError(f"{out / name} is not from an earlier report; choose another --out")

    def record(names: set[str]) -> None:
        replace_whole(listing, json.dumps({"report": sorted(names)}, indent=1).encode())

    for folder in ("tables", "figures"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    record(earlier | set(files))  # first, so that an interrupted report can be replaced too
    for name, content in files.items():
        replace_whole(out / name, content)
    for path in [*out.glob("tables/*"), *out.glob("figures/*"), *out.glob("*.csv")]:
        if (name := path.relative_to(out).as_posix()) in earlier and name not in files:
            path.unlink()
    record(set(files))
