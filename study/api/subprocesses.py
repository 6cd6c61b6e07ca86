"""`study.api` runs our commands here, each in a process of its own.

The caller's process is thus free to have imported Ray or started it, and keeps its own signal
handlers, environment and plotting style.
"""

import hashlib
import html
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from corpora.errors import InputError
from corpora.printing import framed
from corpora.readers.frames import save_frame
from study.store.files import write_whole

_BAD_INPUT = 2  # the commands' exit status
_NEXT = "Next: "  # begins the last line of `tune`, which names the study's folder
# Jupyter asks every program for colour, which would also turn on a display that redraws itself.
_TERMINAL_VARIABLES = ("FORCE_COLOR", "CLICOLOR_FORCE", "TTY_COMPATIBLE", "TTY_INTERACTIVE")


def command_output(*arguments: str) -> Iterator[str]:
    """Run `driftstudy` with these arguments, yield its lines as they come, and raise its error."""
    variables = {key: value for key, value in os.environ.items() if key not in _TERMINAL_VARIABLES}
    paths = [Path(__file__).parents[2], *map(os.path.abspath, sys.path)]  # for a user's own models
    variables |= {"PYTHONPATH": os.pathsep.join(map(str, paths)), "PYTHONIOENCODING": "utf-8"}
    variables["TYPER_USE_RICH"] = "0"  # an error is then a plain line
    line = [sys.executable, "-P", "-u", "-c", "from study.cli import main; main()", *arguments]
    text: Any = {"encoding": "utf-8", "errors": "replace"}
    with tempfile.TemporaryFile("w+", **text) as errors:
        with subprocess.Popen(
            line, env=variables, stdout=subprocess.PIPE, stderr=errors, **text
        ) as process:
            try:
                yield from process.stdout or ()
                process.wait()
            finally:
                process.terminate()  # after an interrupt, the command stops its own workers
                process.wait()
        errors.seek(0)
        before, found, after = errors.read().strip().partition("Error: ")
    if process.returncode == _BAD_INPUT:
        raise InputError(after if found else before)
    if process.returncode:
        ending = f"driftstudy {arguments[0]} ended with status {process.returncode}."
        raise RuntimeError(f"{ending} {before}{found}{after}".strip())


def run_study(corpus: Any, out: Any, config: Any, options: Mapping[str, Any]) -> Path:
    """Run `driftstudy tune`, printing what it prints, and give the study's folder."""
    if unfit := {"dry_run", "help"} & set(options):
        raise InputError(f"{unfit.pop()} makes no study, so it is for `driftstudy tune` only.")
    out = None if out is None else Path(out).expanduser().absolute()
    if not isinstance(corpus, str | os.PathLike | None):
        corpus = _stored_frame(corpus, out)
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(config, Mapping):
            text, config = _as_toml(config), Path(scratch, "config.toml")
            config.write_text(text, encoding="utf-8")
        values = {"corpus": corpus, "out": out, "config": config, **options}
        flags = [_flag(key, value) for key, value in values.items() if value is not None]
        last = ""
        for line in command_output("tune", *flags):
            if line.startswith(_NEXT):
                last = line
            else:
                print(line, end="", flush=True)
    return out or Path(shlex.split(last)[-1])


def _flag(key: str, value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    return f"--{key.removesuffix('_').replace('_', '-')}={text}"  # `from_` stands for --from


def _as_toml(config: Mapping[str, Any]) -> str:
    """Write a configuration without what is None. Paths, dates and NumPy's integers become text."""

    def without_none(table: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in table.items() if value is not None}

    try:
        plain = json.loads(json.dumps(config, default=_plain), object_hook=without_none)
        return tomli_w.dumps(plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"config cannot be written as TOML: {error}.") from None


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else str(value)


def _stored_frame(frame: pd.DataFrame, out: Path | None) -> Path:
    """Keep a DataFrame beside the study, at a path that its contents decide."""
    folder = (out.parent if out else Path("studies")) / "frames"
    with tempfile.TemporaryDirectory() as scratch:
        save_frame(frame, written := Path(scratch, "frame.jsonl"))
        content = written.read_bytes()
    digest = hashlib.sha256(content).hexdigest()[:8]
    path = folder / digest / f"{out.name if out else f'frame-{digest}'}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)
    return path


def report_frame(folder: Path) -> str:
    """Make a study's report, and put its page in a frame that keeps a notebook's styles apart."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            list(command_output("report", str(folder), f"--out={scratch}"))
        except InputError as error:
            return f"<p>There is no report: {html.escape(str(error))}</p>"
        return framed(Path(scratch, "index.html").read_text(encoding="utf-8"))
