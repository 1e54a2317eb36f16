# The native-host tests with other languages, other Pythons and sanitizers.
OTHER_PYTHONS ?= 3.13 3.14 3.14t debian
NATIVE_TESTS := tests/embedding tests/native tests/values
SOURCES := Makefile README.md pyproject.toml setup.py csrc include mk telo_abi tests examples

.PHONY: languages pythons sanitize race

languages: setup $(VENV)/group-dev
	$(BIN)/python -m pytest -q -n 2 tests/toolchains/test_kernels.py tests/toolchains/test_numbers.py

# A build writes into its own source tree, so each has a copy.
copy-%:
	mkdir -p build/$*
	tar -c --exclude='*.so' --exclude=_native --exclude=__pycache__ $(SOURCES) | tar -x -C build/$*

IN_COPY = PIP_COMPILE=0 $(MAKE) -C build/$(1) setup .venv/group-dev VENV=.venv
TEST_COPY = cd build/$(1) && $(2) .venv/bin/python -m pytest -q -n 2

built-%: copy-% $(TOOLS)/%/ready
	+$(call IN_COPY,$*) PYTHON=$(if $(filter debian,$*),/usr/bin/python3,$(TOOLS)/$*/bin/python)

python-%: built-%
	$(call TEST_COPY,$*) $(NATIVE_TESTS)

pythons: $(OTHER_PYTHONS:%=python-%) setup $(VENV)/group-dev
	$(BIN)/python -m pytest -q tests/toolchains/test_two_pythons.py

SANITIZERS_asan := address,undefined
SANITIZERS_tsan := thread
RELAYED := "tests/protocol/test_equivalence.py::test_the_public_api_reaches_all_70_messages[abi-lent-Tourist]"
SANITIZED_asan := tests/values tests/native tests/embedding/test_shutdown.py $(RELAYED) \
    tests/carriers/test_host.py::test_a_bad_frame_is_refused_with_its_account tests/shipping/test_generation3.py
SANITIZED_tsan := tests/native tests/embedding/test_shutdown.py $(RELAYED) \
    tests/embedding/test_interpreters.py::test_two_bundles_opened_at_once_stay_apart
SANITIZE = CC=gcc CFLAGS="-O1 -g -fsanitize=$(SANITIZERS_$*) -fno-sanitize-recover=all" \
    LDFLAGS=-fsanitize=$(SANITIZERS_$*)
# Python itself is not instrumented, and never frees what it holds at exit.
SANITIZER_RUNTIME = LD_PRELOAD=$$(gcc -print-file-name=lib$*.so) PYTHONMALLOC=malloc \
    ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1:report_thread_leaks=0:suppressions=$$PWD/tests/embedding/tsan.supp

sanitize: sanitize-asan sanitize-tsan

sanitize-%: copy-%
	+$(SANITIZE) $(call IN_COPY,$*)
	$(call TEST_COPY,$*,$(SANITIZE) $(SANITIZER_RUNTIME)) $(SANITIZED_$*)

# The refusal race, at its full length.
race: setup $(VENV)/group-dev
	TELO_RACE_ROUNDS=1000 $(BIN)/python -m pytest -q tests/embedding/test_shutdown.py -k refuse
