"""This package turns study folders into statistics, tables, figures and a report."""

import importlib
import sys
from pathlib import Path

# Python looks in the working folder first, where a user may well keep a `study.py` of their own.
sys.path.insert(0, str(Path(__file__).parents[1]))
importlib.import_module("study")
del sys.path[0]
