"""The store reads and writes the study folder, which is the only record of a study.

It imports nothing else of `study`, and knows nothing of which runs a study should have.
"""
