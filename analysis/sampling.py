"""This module keeps the earlier import path of `analysis.statistics.sampling` working."""

from analysis.statistics.sampling import *  # noqa: F403
