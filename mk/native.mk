# The native-host tests with other languages, other Pythons and sanitizers.
OTHER_PYTHONS ?= 3.13 3.14 3.14t debian
NATIVE_TESTS := tests/embedding tests/native tests/values
SOURCES := Makefile README.md pyproject.toml setup.py csrc include mk telo_abi tests examples

.PHONY: kernels pythons sanitize

kernels: setup $(VENV)/group-dev
	$(BIN)/python -m pytest -q -n 2 tests/toolchains/test_kernels.py

# A build writes into its own source tree, so each has a copy.
copy-%:
	mkdir -p build/$*
	tar -c --exclude='*.so' --exclude=_native --exclude=__pycache__ $(SOURCES) | tar -x -C build/$*

IN_COPY = $(MAKE) -C build/$(1) setup .venv/group-dev VENV=.venv
TEST_COPY = cd build/$(1) && $(2) .venv/bin/python -m pytest -q -n 2

$(TOOLS)/debian/ready:
	dpkg -s python3-venv python3-dev >/dev/null 2>&1 || \
	    { apt-get update -qq && apt-get install -qq -y python3-venv python3-dev; }
	mkdir -p $(@D)/bin && ln -sf /usr/bin/python3 $(@D)/bin/python && touch $@

built-%: copy-% $(TOOLS)/%/ready
	$(call IN_COPY,$*) PYTHON=$(TOOLS)/$*/bin/python

python-%: built-%
	$(call TEST_COPY,$*) $(NATIVE_TESTS)

pythons: $(OTHER_PYTHONS:%=python-%) setup $(VENV)/group-dev
	$(BIN)/python -m pytest -q tests/toolchains/test_two_pythons.py
