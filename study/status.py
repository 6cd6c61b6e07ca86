"""`python -m study.status` is `driftstudy status`."""

from study.cli.status import status
from study.console.terminal import run_command

if __name__ == "__main__":
    run_command(status)
