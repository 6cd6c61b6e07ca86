"""This package turns per-document scores into metrics, intervals and verdicts."""
