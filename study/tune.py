"""`python -m study.tune` is `driftstudy tune`."""

from study.cli.tune import tune
from study.console.terminal import run_command

if __name__ == "__main__":
    run_command(tune)
