.PHONY: workflow

# An author's daily loop, on a pseudo-terminal: tracebacks, debuggers, `run` and `--reload`.
workflow: setup $(VENV)/group-dev
	$(BIN)/python -m pytest -q -n $(WORKERS) tests/tools/workflow
