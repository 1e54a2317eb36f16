.PHONY: bench soak

build/bench/driver: benchmarks/driver.c $(C_SOURCES)
	mkdir -p $(@D)
	$(CC) $(C_FLAGS) $< $(KERNEL) -ldl -o $@

# As in `make bench BENCH=--write`. `python -m benchmarks --help` has the rest.
bench: setup $(VENV)/group-dev $(VENV)/group-bench $(VENV)/group-ray build/bench/driver build/kernel built-3.14t
	$(BIN)/python -m benchmarks $(BENCH)

SOAK_DIVISOR ?= 1

soak: setup
	mkdir -p build/bench
	$(CC) $(C_FLAGS) -D_GNU_SOURCE= -Itests/interpreter/hosts benchmarks/soak.c tests/interpreter/hosts/host.c \
	    $(KERNEL) -ldl -o build/bench/soak
	timeout 1800 build/bench/soak \
	    "$$($(BIN)/telo-py bundle benchmarks/controllers.py -o build/bench/soaked --editable)" $(SOAK_DIVISOR)
