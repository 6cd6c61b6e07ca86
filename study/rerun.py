"""`python -m study.rerun` is `driftstudy rerun`."""

from study.cli.rerun import rerun
from study.console.terminal import run_command

if __name__ == "__main__":
    run_command(rerun)
