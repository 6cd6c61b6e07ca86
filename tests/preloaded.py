"""Runs commands in forks of one process that has already imported the slow libraries.

Importing them takes longer than most commands of the tests do. Each fork then is `python -m MODULE`
with its own folder and variables. It imports Ray and our own packages itself, since they read the
variables on import.
"""

import importlib
import json
import os
import runpy
import subprocess
import sys
import time
from functools import cache

import psutil

LIBRARIES = [
    *("optuna", "pandas", "pyarrow.compute", "pyarrow.dataset", "pyarrow.parquet", "pydantic.main"),
    *("scipy.optimize", "scipy.sparse.csgraph", "scipy.spatial", "seaborn", "torch", "typer"),
    *("sklearn.feature_extraction.text", "sklearn.linear_model"),
]
TIMEOUT_SECONDS = 600


@cache
def _server(python_path):
    variables = {**os.environ, "PYTHONPATH": python_path, "PYTHONUNBUFFERED": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-P", __file__], env=variables, **pipes)


class Fork(psutil.Process):
    """A command that has been started, which can be waited for as a `subprocess.Popen` can."""

    def __init__(self, module, arguments, cwd, variables, log):
        self._server, self._status = _server(variables["PYTHONPATH"]), None
        arguments, cwd, log = list(map(str, arguments)), os.path.abspath(cwd), os.path.abspath(log)
        super().__init__(self._ask(["start", module, arguments, cwd, variables, log]))

    def _ask(self, order):
        print(json.dumps(order), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())

    def poll(self):
        if self._status is None:
            self._status = self._ask(["poll", self.pid])
        return self._status

    def wait(self, timeout=TIMEOUT_SECONDS):
        deadline = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            time.sleep(0.05)
        return status


def _become(module, arguments, cwd, variables, log):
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
        order, *details = json.loads(line)
        if order == "poll":
            ended, status = os.waitpid(*details, os.WNOHANG)
            print(json.dumps(os.waitstatus_to_exitcode(status) if ended else None))
        elif child := os.fork():
            print(child)
        else:
            _become(*details)
            return


if __name__ == "__main__":
    _serve()
