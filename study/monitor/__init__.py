"""This room holds new text against a study's latest period. It reads a study, and never writes."""

from enum import StrEnum

TOLERANCE = 0.5  # percent of perplexity
SCORE_TOLERANCE = 2.0  # points of accuracy or F1


class Verdict(StrEnum):
    BEHIND = "behind"
    CURRENT = "current"
    UNKNOWN = "cannot tell"
