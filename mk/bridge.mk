# The bridge's JavaScript. `make test` runs a few of its tests where there is a Node; these need one.
JS_TOOLS := tests/bridge/tools

.PHONY: bridge bridge-lint bridge-telo

$(JS_TOOLS)/node_modules/ready: $(JS_TOOLS)/package.json
	cd $(JS_TOOLS) && npm install --silent --no-package-lock --ignore-scripts
	touch $@

bridge-lint: $(JS_TOOLS)/node_modules/ready
	$(JS_TOOLS)/node_modules/.bin/tsc --project $(JS_TOOLS)
	$(JS_TOOLS)/node_modules/.bin/biome ci --error-on-warnings --colors=off

bridge: setup $(VENV)/group-dev bridge-lint
	node --version
	TELO_VECTORS="$(VECTORS)" $(BIN)/python -m pytest -q -n $(WORKERS) tests/bridge/test_*.py tests/bridge/slow

# Under a real kernel: TELO_CLI names its command, and TELO_MODULES a folder of standard modules.
bridge-telo: setup $(VENV)/group-dev
	test -n "$(TELO_CLI)"
	$(BIN)/python -m pytest -q tests/bridge/real tests/bridge/serving tests/tools/manifest/real \
	    tests/tools/workflow/test_mapped_inputs.py tests/tools/workflow/test_dev.py
