"""`driftstudy VERB` runs the same programs as `python -m`, whatever the working folder holds."""

import runpy
import sys
from pathlib import Path

VERBS = {
    "inspect": ("corpora.inspect", "Show what is read from a corpus, and how it is split."),
    "drift": ("analysis.drift", "Find when a corpus changed and in which words."),
    "tune": ("study.tune", "Run a study, or resume or extend one."),
    "status": ("study.status", "Show a study's progress, trials and scores."),
    "report": ("analysis.report", "Write a study's tables, figures and page."),
    "rerun": ("study.rerun", "Repeat one run, and compare it with the record."),
    "scaling": ("study.scaling", "Estimate a finished study's time on more workers."),
    "bench": ("study.bench", "Measure the speed of training."),
}


def main() -> None:
    """Run the verb's module with the remaining arguments."""
    verb, *arguments = sys.argv[1:] or ["--help"]
    if verb not in VERBS:
        lines = (f"  {name:9}{purpose}" for name, (_, purpose) in VERBS.items())
        usage = "\n".join(["Usage: driftstudy VERB [--help]", "", *lines])
        if verb in ("--help", "-h"):
            return print(usage)
        print(f"Error: there is no verb {verb!r}.\n{usage}", file=sys.stderr)
        sys.exit(2)
    sys.path.append(str(Path.cwd()))  # last, for the user's own models and callbacks
    sys.argv = [f"driftstudy {verb}", *arguments]
    runpy.run_module(VERBS[verb][0], run_name="__main__")
