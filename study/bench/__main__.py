"""`python -m study.bench` is `driftstudy bench`."""

from study.bench.commands import app

if __name__ == "__main__":
    app()
