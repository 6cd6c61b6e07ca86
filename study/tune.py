"""`python -m study.tune` is `driftstudy tune`."""

from corpora.commands import standalone
from study.cli.tune import tune

if __name__ == "__main__":
    standalone(tune)()
