PYTHON ?= python3
BIN := .venv/bin
# As a plain install does. With PYTHONDONTWRITEBYTECODE set, each start would compile it all again.
BYTECODE := $(BIN)/python -m compileall -q irscope

.PHONY: demo test lint benchmark

demo: .venv/.installed
	$(BIN)/irscope demo bert

test: .venv/.installed-dev
	$(BIN)/pytest -q --numprocesses auto

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.installed-dev
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	$(BYTECODE)
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BYTECODE)
	touch $@ .venv/.installed
