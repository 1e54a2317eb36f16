.PHONY: bench

build/bench/driver: benchmarks/driver.c $(C_SOURCES)
	mkdir -p $(@D)
	$(CC) $(C_FLAGS) $< $(KERNEL) -ldl -o $@

bench: setup $(VENV)/group-bench build/bench/driver build/kernel built-3.14t
	$(BIN)/python -m benchmarks
