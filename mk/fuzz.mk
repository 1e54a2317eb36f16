FUZZ_SECONDS ?= 600
FUZZ_OPTIONS = -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -timeout=20 -verbosity=0 -print_funcs=0 -print_final_stats=1
FUZZ_RUNTIME = LD_PRELOAD=$$(echo $$PWD/.venv/lib/*/site-packages/asan_with_fuzzer.so) ASAN_OPTIONS=detect_leaks=0
FUZZ_envelope := csrc/kernel/frames.c csrc/common/envelope.c
FUZZ_config := csrc/loader/config.c

.PHONY: fuzz fuzz-build

# A finding is left in build/fuzz, as crash-*. Add it to the cases in tests/.
fuzz: fuzz-codec fuzz-frames fuzz-units fuzz-envelope fuzz-config

fuzz-build: copy-fuzz $(TOOLS)/clang/ready
	+CC=clang LDSHARED="clang -shared" CFLAGS="-O1 -g -fsanitize=address,fuzzer-no-link" \
	    LDFLAGS="-fsanitize=address" $(call IN_COPY,fuzz,fuzz)
	cd build/fuzz && $(FUZZ_RUNTIME) .venv/bin/python -m tests.protocol.fuzz seed corpus

fuzz-codec fuzz-frames fuzz-units: fuzz-%: fuzz-build
	cd build/fuzz && $(FUZZ_RUNTIME) PYTHONMALLOC=malloc .venv/bin/python -m tests.protocol.fuzz $* corpus/$* $(FUZZ_OPTIONS)

fuzz-envelope fuzz-config: fuzz-%: fuzz-build
	clang -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Iinclude -Icsrc/kernel \
	    tests/protocol/fuzz/$*.c $(FUZZ_$*) csrc/common/json.c -o build/fuzz/$*
	cd build/fuzz && ./$* corpus/$* $(FUZZ_OPTIONS)
