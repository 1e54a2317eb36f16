# The native-host tests with other languages, other Pythons and sanitizers.
OTHER_PYTHONS ?= 3.14t 3.12 3.13 3.14 3.15 debian
PROCESS_TESTS := tests/carriers/framed/test_children.py tests/carriers/framed/test_ending.py
NATIVE_TESTS := tests/interpreter tests/carriers/abi tests/values $(PROCESS_TESTS)
# The costliest tests run there on one carrier. It is the last job to start, so it has both cores.
TESTS_3.14t := $(NATIVE_TESTS) tests/runtime/laws tests/authoring/api tests/carriers/framed/test_connection.py \
    -n 2 -k "abi or not (ten_thousand_calls or gibibyte or one_invocation_too_many)"
# What needs no libpython: the framed host, and the ABI in a host that is itself Python.
STATIC_TESTS := tests/values tests/authoring/api tests/interpreter/test_interpreters.py $(PROCESS_TESTS) \
    -k "not relay and not abi- and not abi] and (not test_interpreters or host_that_is_python)"
# With the C that Cython has generated, which is the same for every Python.
SOURCES := Makefile README.md pyproject.toml setup.py csrc include mk telo_abi tests examples build/cython

.PHONY: endings languages pythons sanitize race

# Every way for the framed host and the relay to end. `make test` has one case of each kind.
endings: setup $(VENV)/group-dev $(VENV)/group-libraries
	TELO_ALL_ENDINGS=1 $(BIN)/python -m pytest -q -n 4 tests/carriers/framed/test_ending.py

languages: setup $(VENV)/group-dev
	$(BIN)/python -m pytest -q -n $(WORKERS) tests/carriers/toolchains/test_kernels.py tests/carriers/toolchains/test_numbers.py

# These examine only the C that we wrote, so their hot path stays Python.
UNCOMPILED_COPIES := fuzz tsan

# A build writes into its own source tree, so each has a copy.
copy-%: setup
	mkdir -p build/$*
	tar -c --exclude='*.so' --exclude=_native --exclude=__pycache__ $(SOURCES) | tar -x -C build/$*
	$(if $(filter $*,$(UNCOMPILED_COPIES)),rm build/$*/telo_abi/*/*/*.pxd)

# Made inside a copy. uv links packages from its cache, where pip would unpack each again.
.venv/copy-of-%: pyproject.toml setup.py $(C_SOURCES) $(COMPILED) $(COMPILED:.pxd=.py)
	$(UV) venv -q --allow-existing --python $(PYTHON) .venv
	$(UV) pip install -q --python .venv/bin/python "setuptools>=77" "cffi>=2.0" "cython>=3.3" --group $*
	$(UV) pip install -q --python .venv/bin/python --no-build-isolation --reinstall-package telo-abi --editable .
	touch $@

IN_COPY = $(MAKE) -C build/$(1) .venv/copy-of-$(or $(2),core) UV=$(abspath $(BIN))/uv PYTHON=$(abspath $(BIN))/python
TEST_COPY = cd build/$(1) && $(2) .venv/bin/python -m pytest -q -n $(WORKERS)

built-%: copy-% $(TOOLS)/%/ready
	+$(call IN_COPY,$*) PYTHON=$(TOOLS)/$*/bin/python

python-%: built-%
	$(call TEST_COPY,$*) $(or $(TESTS_$*),$(NATIVE_TESTS))

python-3.15: built-3.15
	if test -e $(TOOLS)/3.15/lib/libpython3.15.so; then $(call TEST_COPY,3.15) $(NATIVE_TESTS); else \
	    echo "this 3.15 has no shared library, so no native host loads it"; $(call TEST_COPY,3.15) $(STATIC_TESTS); fi

# Debian's differs from ours only in how it is laid out and linked, so it shares our build.
python-debian: setup $(TOOLS)/debian/ready
	$(BIN)/uv venv -q --allow-existing --python /usr/bin/python3 build/debian
	$(BIN)/uv pip install -q --python build/debian/bin/python -r pyproject.toml --group core
	pwd > "$$(echo build/debian/lib/*/site-packages)/telo_abi.pth"
	cp -r $(VENV)/lib/*/site-packages/telo_abi-*.dist-info build/debian/lib/*/site-packages
	build/debian/bin/python -m pytest -q -n $(WORKERS) tests/interpreter

pythons: $(OTHER_PYTHONS:%=python-%) setup $(VENV)/group-dev
	$(BIN)/python -m pytest -q tests/carriers/toolchains/test_two_pythons.py

SANITIZERS_asan := address,undefined
SANITIZERS_tsan := thread
RELAYED := "tests/runtime/laws/test_equivalence.py::test_the_public_api_reaches_all_70_messages[abi-lent-EveryMessage]"
SANITIZED_asan := tests/values tests/carriers/abi tests/interpreter/test_shutdown.py $(RELAYED) \
    tests/carriers/framed/test_host.py::test_a_bad_frame_is_refused_with_its_account tests/tools/shipping/test_generation3.py \
    tests/carriers/framed/test_connection.py
# Not the relay's signal: ThreadSanitizer holds a handler back for as long as its thread is in `recv`.
SANITIZED_tsan := tests/carriers/abi tests/interpreter/test_shutdown.py $(RELAYED) tests/carriers/framed/test_connection.py \
    "tests/carriers/framed/test_ending.py::test_a_signal_runs_the_inverses_in_order[host-SIGHUP]" \
    tests/interpreter/test_interpreters.py::test_two_bundles_opened_at_once_stay_apart
SANITIZE = CC=gcc CFLAGS="-O1 -g -fsanitize=$(SANITIZERS_$*) -fno-sanitize-recover=all" \
    LDFLAGS=-fsanitize=$(SANITIZERS_$*)
# Python itself is not instrumented, and never frees what it holds at exit.
SANITIZER_RUNTIME = LD_PRELOAD=$$(gcc -print-file-name=lib$*.so) PYTHONMALLOC=malloc \
    ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1:report_thread_leaks=0:suppressions=$$PWD/tests/interpreter/tsan.supp

sanitize: sanitize-asan sanitize-tsan

# A finding ends the process at once, so its report must not go into pytest's capture file.
sanitize-%: copy-%
	+$(SANITIZE) $(call IN_COPY,$*)
	$(call TEST_COPY,$*,$(SANITIZE) $(SANITIZER_RUNTIME)) --capture=sys $(SANITIZED_$*)

# The refusal race, at its full length.
race: setup $(VENV)/group-dev
	TELO_RACE_ROUNDS=1000 $(BIN)/python -m pytest -q tests/interpreter/test_shutdown.py -k refuse
