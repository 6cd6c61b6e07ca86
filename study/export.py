"""`python -m study.export` is `driftstudy export`."""

from corpora.commands import standalone
from study.cli.export import export

if __name__ == "__main__":
    standalone(export)()
