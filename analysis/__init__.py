"""This package turns study folders into statistics, tables, figures and a report."""
