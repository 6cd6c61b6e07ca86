"""`python -m study.scaling` is `driftstudy scaling`."""

from study.cli.scaling import scaling
from study.console.terminal import run_command

if __name__ == "__main__":
    run_command(scaling)
