"""Runs commands in forks of one process that has already imported the slow libraries.

Importing them takes longer than most commands of the tests do. Each fork then is `python -m MODULE`
with its own folder and variables. It imports Ray and our own packages itself, since they read the
variables on import.
"""

import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

LIBRARIES = [
    *("optuna", "pandas", "pyarrow.compute", "pyarrow.dataset", "pyarrow.parquet", "pydantic.main"),
    *("scipy.optimize", "scipy.sparse.csgraph", "scipy.spatial", "torch", "typer"),
]
TIMEOUT_SECONDS = 600


@cache
def _server(python_path):
    variables = {**os.environ, "PYTHONPATH": python_path, "PYTHONUNBUFFERED": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-P", __file__], env=variables, **pipes)


def run_forked(module, arguments, cwd, variables):
    """The command's exit status, and everything that it printed."""
    server = _server(variables["PYTHONPATH"])
    with tempfile.NamedTemporaryFile() as log:
        order = [module, list(map(str, arguments)), os.path.abspath(cwd), variables, log.name]
        print(json.dumps(order), file=server.stdin, flush=True)
        return int(server.stdout.readline()), Path(log.name).read_text()


def _become(module, arguments, cwd, variables, log):
    signal.alarm(TIMEOUT_SECONDS)
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream.fileno())
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    sys.path.insert(0, cwd)
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _serve():
    for library in LIBRARIES:
        importlib.import_module(library)
    for line in sys.stdin:
        if not (child := os.fork()):
            _become(*json.loads(line))
            return
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    _serve()
