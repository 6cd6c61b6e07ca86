"""The report as one self-contained web page."""

import base64
from typing import Any

import jinja2
from markupsafe import Markup

from analysis.rendering.escaping import printable
from analysis.results import Results
from analysis.sections.caveats import SEARCH_LUCK, caveats, methods
from analysis.sections.contents import Section
from analysis.sections.findings import answer, findings, listing


def _provenance(study: Results) -> list[tuple[str, str]]:
    corpus, folder = study.corpus, study.folder
    dropped = "; ".join(f"{reason}: {count:,}" for reason, count in corpus["dropped"].items())
    machines = {f"{r.record['hardware']}" for r in folder.runs if r.record.get("hardware")}
    facts = [
        ("Study", f"{folder.name}, {study.config['budget']} budget, seed {study.config['seed']}"),
        ("Source", corpus["source"]),
        ("Credit", corpus["credit"]),
        ("Fingerprint", corpus["fingerprint"]),
        ("Dropped", dropped),
        *(("Note", note) for note in corpus["notes"]),
        ("Workers' hardware", "; ".join(sorted(machines))),
    ]
    for entry in folder.provenance:
        libraries = ", ".join(f"{name} {version}" for name, version in entry["libraries"].items())
        version, commit = (entry[key] or "unknown" for key in ("version", "commit"))
        code = f"driftstudy {version}, commit {commit}"
        facts += [
            ("Run", f"{entry['started']}: {entry['command']}"),
            ("With", f"{code}; Python {entry['python']}, {libraries}; workers: {entry['workers']}"),
        ]
    return [(name, value) for name, value in facts if value]


def _as_text(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _question(studies: list[Results]) -> str:
    if dated := [study.heading for study in studies if not study.running]:
        return f"Does modelling time help on {listing(dated)}?"
    return f"Which model predicts {listing(study.heading for study in studies)} best?"


def render(studies: list[Results], sections: list[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("analysis.rendering"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("report.html").render(
        question=_question(studies),
        studies=studies,
        sections=[section for section in sections if section.tables or section.pictures],
        answer=answer,
        search_luck=SEARCH_LUCK,
        caveats=caveats,
        findings=findings,
        methods=methods,
        provenance=_provenance,
    )
