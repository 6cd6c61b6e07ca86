"""This module keeps the earlier import path of `analysis.statistics.inference` working."""

from analysis.statistics.inference import *  # noqa: F403
