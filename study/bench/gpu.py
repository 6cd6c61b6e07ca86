"""`make gpu-check` tests and times a GPU, and runs a short study on it, within ten minutes.

It needs no network and leaves the environment as it is. This module imports only the standard
library, since the others may have to come from a folder of wheels.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[2]
ALL_SECONDS = 560
GRACE_SECONDS = 30  # in which a part that ran out of time stops its own workers
# The study's weights and corpus are left out of the file: they are large, and tell us nothing.
LARGE_SUFFIXES = (".pt", ".npz", ".safetensors")

MACHINE = """
import importlib.metadata, os, platform, torch
print(f"Python {platform.python_version()} on {platform.platform()}, {os.cpu_count()} cores")
print(f"torch {torch.__version__}, with kernels for", *torch.cuda.get_arch_list())
for card in map(torch.cuda.get_device_properties, range(torch.cuda.device_count())):
    print(card)
print(*sorted(f"{one.name}=={one.version}" for one in importlib.metadata.distributions()))
"""
HAS_GPU = 'assert torch.cuda.is_available(), "torch finds no GPU. Does nvidia-smi work?"'

STUDY = """
budget = "{budget}"
settings = ["prediction"]
trials = 2
seeds = 2
corpus = {{ corpus = "sotu", max_tokens = {tokens} }}
network = {{ steps = {steps} }}
resources = {{ dashboard = false }}
"""


class Part(NamedTuple):
    """A part is one Python command. The others run whether it passes or not, unless it is vital."""

    name: str
    arguments: list[str | Path]
    most_seconds: float
    is_vital: bool = False


def parts(results: Path, on_cpu: bool) -> list[Part]:
    """List the parts, and write the study's configuration among the `results`."""
    study, configuration = results / "study", results / "study.toml"
    configuration.write_text(
        STUDY.format(budget="smoke", tokens=10_000, steps=20)
        if on_cpu
        else STUDY.format(budget="paper", tokens=300_000, steps=1_000)
    )
    tests = f"tests/models/test_{'pretend_' * on_cpu}cuda.py"
    return [
        Part("machine", ["-c", MACHINE + HAS_GPU * (not on_cpu)], 90, is_vital=True),
        Part("tests", ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", tests], 200),
        Part("steps", ["-m", "study.bench", "--quick", "--only", "steps"], 120),
        Part("study", ["-m", "study.tune", "--config", configuration, "--out", study], 300),
        Part("report", ["-m", "analysis.report", study], 90),
    ]


def run(part: Part, log: Path, seconds: float, environment: dict[str, str]) -> str:
    """Run a part from the checkout with its output in `log`, and say how it ended."""
    if seconds <= 0:
        return "had no time left"
    with log.open("w") as output:
        command = [sys.executable, *part.arguments]
        process = subprocess.Popen(
            command, cwd=CHECKOUT, env=environment, stdout=output, stderr=output
        )
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return "ran out of time"
        finally:
            _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()


def check(chosen: list[Part], results: Path, environment: dict[str, str]) -> bool:
    """Run the parts in turn, with a log of each and a summary. Say whether all passed."""
    deadline, all_passed = time.monotonic() + ALL_SECONDS, True
    for part in chosen:
        start, log = time.monotonic(), results / f"{part.name}.log"
        outcome = run(part, log, min(part.most_seconds, deadline - start), environment)
        line = f"{part.name:8}{outcome} after {time.monotonic() - start:.0f} s"
        print(line, flush=True)
        with (results / "summary.txt").open("a") as summary:
            print(line, file=summary)
        if log.exists() and (outcome != "passed" or part.name == "steps"):
            print(*log.read_text(errors="replace").splitlines()[-20:], sep="\n", flush=True)
        all_passed &= outcome == "passed"
        if part.is_vital and not all_passed:
            break
    return all_passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default="gpu-check.tar.gz", help="the file to send us")
    parser.add_argument(
        "--wheels", type=Path, default="wheels", help="a folder of what this machine lacks"
    )
    parser.add_argument(
        "--cpu", action="store_true", help="rehearse without a GPU, on a tiny study"
    )
    options = parser.parse_args()
    if not (CHECKOUT / "tests").is_dir():
        parser.error("the device tests are not installed: run this in a checkout")
    if not os.access(options.out.parent, os.W_OK) or options.out.is_dir():
        parser.error(f"cannot write the file {options.out}")
    with tempfile.TemporaryDirectory() as scratch:
        results, libraries = Path(scratch, "gpu-check"), Path(scratch, "libraries")
        results.mkdir()
        chosen = parts(results, options.cpu)
        if wheels := sorted(options.wheels.absolute().glob("*.whl")):
            unpack = ["-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "--target"]
            chosen.insert(0, Part("wheels", [*unpack, libraries, *wheels], 90, is_vital=True))
        paths = filter(None, [str(CHECKOUT), str(libraries), os.environ.get("PYTHONPATH")])
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(paths),
            "PYTHONUNBUFFERED": "1",
            "DRIFTSTUDY_CACHE": str(Path(scratch, "cache")),
            "RAY_ADDRESS": "local",
        }
        try:
            all_passed = check(chosen, results, environment)
        finally:
            with tarfile.open(options.out, "w:gz") as archive:
                archive.add(results, results.name, filter=_unless_large)
            print(f"Please send us {options.out}")
    sys.exit(0 if all_passed else 1)


def _unless_large(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if member.name.endswith(LARGE_SUFFIXES) else member


if __name__ == "__main__":
    main()
