PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
VECTORS ?= ../shared/telo-6
C_WARNINGS := -Wall -Wextra -Werror
C_SOURCES := $(wildcard csrc/*/*.c csrc/*/*.h csrc/*/*.py include/*.h)

.PHONY: setup test lint conformance clean
.DEFAULT_GOAL := setup

# The package is installed editable, so only a change to its C needs a rebuild.
setup: $(VENV)/built

$(VENV)/tools: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1" "setuptools>=77" "cffi>=2.0"
	$(BIN)/python -m pip install --quiet --group dev
	touch $@

$(VENV)/built: $(VENV)/tools setup.py $(C_SOURCES)
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable .
	touch $@

test: setup
	$(BIN)/python -m pytest -q -n 2

lint: setup
	$(BIN)/python -m pip install --quiet --group lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: setup
	$(BIN)/telo-py conform "$(VECTORS)"
	TELO_VECTORS="$(VECTORS)" $(BIN)/python -m pytest -q tests/upstream

clean:
	rm -rf build dist wheelhouse $(VENV) telo_abi/_native *.egg-info *.so telo_abi/*/*.so

include $(wildcard mk/*.mk)
