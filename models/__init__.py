"""This package holds the language models, and how they are trained, scored, updated and used."""
