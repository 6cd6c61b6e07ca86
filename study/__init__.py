"""What to run, and running it on Ray. The Python API is `study.api`."""
