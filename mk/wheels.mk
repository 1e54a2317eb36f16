.PHONY: wheels

# It builds from a clone, so it tests what has been committed.
wheels: setup $(VENV)/group-dev $(VENV)/group-wheels $(TOOLS)/packaging/ready
	PATH="$$PATH:$(TOOLS)/packaging/bin" $(BIN)/python -m pytest -q -n $(WORKERS) --dist loadfile \
	    --timeout 900 tests/tools/wheels
