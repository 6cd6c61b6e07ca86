"""`python -m study.check` is `driftstudy check`."""

from corpora.commands import standalone
from study.cli.check import check

if __name__ == "__main__":
    standalone(check)()
