"""These are the commands. `driftstudy VERB` and its `python -m` form call the same function."""

import sys
from pathlib import Path


def main() -> None:
    """Run `driftstudy`, whatever the working folder holds."""
    # Only this form needs every command, and `python -m` might find a user's own `analysis.py`.
    from study.cli.app import app

    sys.path.append(str(Path.cwd()))  # last, for the user's own models and callbacks
    app(prog_name="driftstudy")
