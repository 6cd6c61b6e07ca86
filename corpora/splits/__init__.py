"""These modules choose the rows that train, validate and test."""
