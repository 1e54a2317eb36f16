PYTHON ?= python3
VENV ?= .venv
VECTORS ?= ../shared/telo-6
# How many processes pytest adds to its own.
WORKERS ?= 2
BIN := $(VENV)/bin
C_FLAGS := -O2 -g -Wall -Wextra -pthread -Iinclude -Icsrc/kernel $(CFLAGS)
C_SOURCES := $(wildcard csrc/*/*.c csrc/*/*.h csrc/*/*.py include/*.h)
COMPILED := $(wildcard telo_abi/*/*/*.pxd)
KERNEL := csrc/kernel/kernel.c csrc/kernel/library.c csrc/common/json.c

# The tests start hundreds of interpreters, and each would compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup packages demo test libraries lint conformance clean
.DEFAULT_GOAL := setup

# The package is installed editable, so only a change to its C, or to a module with a .pxd, needs a rebuild.
setup: $(VENV)/built

$(VENV)/tools: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1" "setuptools>=77" "cffi>=2.0" "cython>=3.3"
	touch $@

$(VENV)/built: $(VENV)/tools setup.py $(C_SOURCES) $(COMPILED) $(COMPILED:.pxd=.py)
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable .
	touch $@

# One of pyproject.toml's dependency groups.
$(VENV)/group-%: $(VENV)/tools
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# All that the checks need, at once, so that they can then run side by side.
CHECK_GROUPS := dev lint libraries examples bench ray wheels
packages: setup
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python $(CHECK_GROUPS:%=--group %)
	touch $(CHECK_GROUPS:%=$(VENV)/group-%)

build/kernel: examples/kernels/c/main.c $(C_SOURCES)
	mkdir -p build
	$(CC) $(C_FLAGS) $< $(KERNEL) -ldl -o $@

demo: setup build/kernel
	build/kernel "$$($(BIN)/telo-py bundle examples/hello.py -o build/hello)" word_count \
	    '{"text": "It was the best of times, it was the worst of times", "top": 3}'

test: setup $(VENV)/group-dev
	$(BIN)/python -m pytest -q -n $(WORKERS)

libraries: setup $(VENV)/group-dev $(VENV)/group-libraries $(VENV)/group-lint
	$(BIN)/python -m pytest -q -n $(WORKERS) tests/authoring/libraries

lint: setup $(VENV)/group-dev $(VENV)/group-lint $(VENV)/group-bench
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy -p benchmarks
	$(BIN)/lint-imports

conformance: setup $(VENV)/group-dev
	$(BIN)/telo-py conform "$(VECTORS)"
	TELO_VECTORS="$(VECTORS)" $(BIN)/python -m pytest -q tests/protocol/upstream

clean:
	rm -rf build dist wheelhouse $(VENV) telo_abi/_native *.egg-info *.so telo_abi/*/*.so telo_abi/*/*/*.so

include mk/tools.mk $(filter-out mk/tools.mk,$(wildcard mk/*.mk))
