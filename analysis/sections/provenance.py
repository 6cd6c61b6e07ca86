"""This section records where a study's text came from, and which code and machines ran it."""

from analysis.results import Results
from analysis.sections.section import Findings, Section


def _provenance(study: Results) -> Findings:
    corpus, folder = study.corpus, study.folder
    dropped = "; ".join(f"{reason}: {count:,}" for reason, count in corpus["dropped"].items())
    machines = {f"{r.record['hardware']}" for r in folder.runs if r.record.get("hardware")}
    limit = study.config.time_limit
    sizing = f"sized for {limit}" if limit else f"{study.config.budget} budget"
    facts = [
        ("Study", f"{folder.name}, {sizing}, seed {study.config.seed}"),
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
    return [(name, [value]) for name, value in facts if value]


SECTION = Section("provenance", "Where did the text and the runs come from?", findings=_provenance)
