"""`python -m study.rerun` is `driftstudy rerun`."""

from corpora.commands import standalone
from study.cli.rerun import rerun

if __name__ == "__main__":
    standalone(rerun)()
