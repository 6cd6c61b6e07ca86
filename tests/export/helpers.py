"""Running `driftstudy export`, and the manual's examples on what it writes."""

import json
import subprocess
import sys

from typer.testing import CliRunner

from study.cli.app import app
from tests.planted import planted_records
from tests.studies import environment
from tests.test_manual import PAGES, blocks

TEXTS = [*(record.text for record in planted_records((2,) * 3, seed=3)), "Zebras, OF embered… 3.5"]
OURS, IN_TORCH, IN_TRANSFORMERS, *OF_CLASSIFIERS = blocks("python", PAGES["export.md"])
IN_SCIKIT_LEARN, AS_FROZEN, AS_FINE_TUNED, AS_PICKLE = OF_CLASSIFIERS
SMALL = {"settings": "prediction", "trials": 0, "seeds": 1}


def export(study, model, out, *flags, status=0):
    arguments = ["export", study, "--model", model, "--out", out, *flags]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def in_a_process_without_us(examples, result="list(map(loss, TEXTS))"):
    """Run the manual's example for each folder, and give what it then makes of the texts."""
    script = f"""
import json, os, sys
sys.modules.update(dict.fromkeys(("analysis", "corpora", "models", "study")))  # to refuse imports
found = []
for folder, example in {[(str(folder), example) for folder, example in examples.items()]!r}:
    os.chdir(os.path.dirname(folder))
    exec(example, names := {{"TEXTS": {TEXTS!r}}})
    found.append(eval({result!r}, names))
print(json.dumps(found))
"""
    line = [sys.executable, "-c", script]
    done = subprocess.run(line, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
