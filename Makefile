PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install study test lint gpu-check findings

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

study: install
	$(BIN)/python -m study.tune --corpus sotu --budget quick
	$(BIN)/python -m analysis.report studies/sotu-quick

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder --durations 10

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: install
	$(BIN)/python -m pytest -q -s tests/models/test_cuda.py

findings: install
	$(BIN)/python configs/findings/tables.py
