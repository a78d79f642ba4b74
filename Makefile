PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test

demo: .venv/installed
	$(BIN)/qlearn train maze

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 2

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# Most of these packages' modules are never imported, so the tests compile those that they use.
.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --no-compile --editable ".[dev]"
	touch $@
