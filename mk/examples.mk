EXAMPLES := $(patsubst examples/%/pyproject.toml,%,$(wildcard examples/*/pyproject.toml))
EXAMPLE_TOOLS := setup $(VENV)/group-dev $(VENV)/group-lint $(VENV)/group-examples

.PHONY: examples example-types $(EXAMPLES:%=example-%)

# Not part of `make test`, because the embeddings example downloads a model.
examples: $(EXAMPLE_TOOLS) $(EXAMPLES:%=example-%) example-types

# A run each, so that each project is tested under its own pyproject.toml.
$(EXAMPLES:%=example-%): example-%: $(EXAMPLE_TOOLS)
	$(BIN)/telo-py manifest examples/$* --check
	$(BIN)/python -m pytest -q -n $(WORKERS) examples/$* \
	    --telo-carrier direct --telo-carrier framed --telo-carrier abi

example-types: $(EXAMPLE_TOOLS)
	$(BIN)/mypy --strict examples/hello.py $(EXAMPLES:%=examples/%/src)
