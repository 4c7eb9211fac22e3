PYTHON ?= python3
VENV ?= .venv
PIP = $(VENV)/bin/python -m pip install --quiet --no-compile --disable-pip-version-check

PYTEST = $(VENV)/bin/python -m pytest -q --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow test-thorough lint

demo: $(VENV)/installed
	$(VENV)/bin/precnet demo

test: $(VENV)/installed-dev
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/installed-dev
	$(PYTEST) -m "slow and not thorough"

test-thorough: $(VENV)/installed-dev
	$(PYTEST) -m thorough

lint: $(VENV)/installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy precnet_keras
	$(VENV)/bin/lint-imports

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: setup.cfg | $(VENV)/bin/python
	$(PIP) --editable .
	touch $@

$(VENV)/installed-dev: setup.cfg | $(VENV)/bin/python
	$(PIP) --editable ".[dev,jax,onnx]"
	touch $@ $(VENV)/installed
