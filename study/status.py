"""`python -m study.status` is `driftstudy status`."""

from corpora.commands import standalone
from study.cli.status import status

if __name__ == "__main__":
    standalone(status)()
