PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-slow check

demo: $(VENV)/demo-ready
	$(BIN)/python examples/demo.py

# The tests start hundreds of workers, and each would compile the source again where bytecode is not written.
test: MARKED = not slow
test-slow: MARKED = slow
test test-slow: $(VENV)/dev-ready
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest --quiet --numprocesses auto -m "$(MARKED)"

check: $(VENV)/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[pydantic-ai]"
	touch $@

$(VENV)/dev-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[all,dev]"
	touch $@ $(VENV)/demo-ready
