"""Study folders to statistics, tables, figures and a report."""
