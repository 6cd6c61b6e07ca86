"""This package turns dated text, from files or downloads, into splits of token arrays."""
