"""This package plans a study and runs it on Ray Tune. Its Python interface is `study.api`."""

import importlib
import sys
from pathlib import Path

# Python looks in the working folder first, where a user may well keep a `models.py` of their own.
sys.path.insert(0, str(Path(__file__).parents[1]))
for _package in ("corpora", "models"):
    importlib.import_module(_package)
del sys.path[0]
