PYTHON ?= python3
BIN := .venv/bin
# Python compiles a module when it is first imported, and most installed ones never are.
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable

.PHONY: demo test

demo: .venv/installed
	$(BIN)/qlearn train maze

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@
