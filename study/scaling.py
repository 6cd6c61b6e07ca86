"""`python -m study.scaling` is `driftstudy scaling`."""

from corpora.commands import standalone
from study.cli.scaling import scaling

if __name__ == "__main__":
    standalone(scaling)()
