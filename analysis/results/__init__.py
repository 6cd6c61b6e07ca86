"""This package reads study folders and measures their runs."""

from analysis.results.study import Results

__all__ = ["Results"]
