PYTHON ?= python3
BIN := .venv/bin
# As a plain install does. With PYTHONDONTWRITEBYTECODE set, each start would compile it all again.
BYTECODE := $(BIN)/python -m compileall -q irscope

.PHONY: demo test test-slow test-frameworks lint benchmark

demo: .venv/.installed
	$(BIN)/irscope demo bert

test: .venv/.installed-dev
	$(BIN)/pytest -q --numprocesses auto --dist worksteal -m 'not slow'

test-slow: .venv/.installed-dev
	$(BIN)/pytest -q --numprocesses auto --dist worksteal -m slow

test-frameworks: .venv/.installed-frameworks
	$(BIN)/pytest -q --numprocesses auto tests/frameworks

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

# The releases that the tests were written against. Any build of PyTorch will do; the CPU's is small.
.venv/.installed-frameworks: .venv/.installed-dev
	$(BIN)/pip install --quiet --no-compile --editable '.[dev,torch,jax,onnxruntime]' \
		torch==2.13.0 iree-turbine==3.9.0 jax==0.10.2 onnxruntime==1.32.0
	touch $@
