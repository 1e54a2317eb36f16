.PHONY: stopping

# Busy resources on every carrier: stopping, isolation, limits and batches. They mostly wait.
stopping: setup $(VENV)/group-dev
	$(BIN)/python -m pytest -q -n 6 --dist worksteal tests/runtime/stopping
