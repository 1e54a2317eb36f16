.PHONY: ray

# Ray looks for outside addresses, so it runs where there are none. Without that the tests skip.
LOOPBACK_ONLY := unshare -rn sh -c 'ip link set lo up && exec "$$@"' --

ray: setup $(VENV)/group-dev $(VENV)/group-ray
	if $(LOOPBACK_ONLY) true; then set -- $(LOOPBACK_ONLY); fi; \
	    RAY_USAGE_STATS_ENABLED=0 "$$@" $(BIN)/python -m pytest -q -rs tests/replicas/cluster
