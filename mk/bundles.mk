# Bundles of real projects, and for other platforms. Linux aarch64 runs under qemu-user.
CROSS_PYTHON := 3.13
OWN_PYTHON := $(shell $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -Sc 'import sys; print(*sys.version_info[:2], sep=".")')
PACKAGES_movable-$(OWN_PYTHON) := python=$(OWN_PYTHON) 'cffi>=2'
AARCH64_TESTS ?= tests/values tests/carriers/abi tests/interpreter
AARCH64 := $(abspath build/aarch64)
EMULATED := QEMU_LD_PREFIX=$(AARCH64)/system qemu-aarch64 $(AARCH64)/env/bin/python
FOR_AARCH64 := $(BIN)/uv pip install --quiet --python $(BIN)/python --only-binary :all: \
    --python-platform aarch64-manylinux_2_28 --python-version $(CROSS_PYTHON) \
    --target $(AARCH64)/env/lib/python$(CROSS_PYTHON)/site-packages

.PHONY: projects platforms aarch64 aarch64-wheel

# Builds each earlier release from the history, so it needs a full clone.
projects: setup $(VENV)/group-dev
	$(BIN)/python -m pytest -q -n $(WORKERS) --timeout 600 tests/tools/projects

platforms: aarch64-wheel $(VENV)/group-dev $(TOOLS)/$(CROSS_PYTHON)/ready $(TOOLS)/movable-$(OWN_PYTHON)/ready
	TELO_TOOLS=$(TOOLS) $(BIN)/python -m pytest -q -n $(WORKERS) --timeout 600 tests/tools/platforms

# The native-host and codec tests, with the tests' own Python emulated too. It is not in CI.
aarch64: aarch64-wheel
	$(FOR_AARCH64) --group core $(AARCH64)/wheels/*.whl
	cp tests/tools/platforms/emulating.py $(AARCH64)/env/lib/python$(CROSS_PYTHON)/site-packages/sitecustomize.py
	cd $(AARCH64)/tree && rm -rf telo_abi && CC=aarch64-linux-gnu-gcc $(EMULATED) -m pytest -q \
	    --timeout 900 $(AARCH64_TESTS)

# Debian's cross packages lack zlib, which any real system has.
aarch64-wheel: setup $(TOOLS)/cross/ready $(TOOLS)/aarch64/ready
	rm -rf $(AARCH64) && mkdir -p $(AARCH64)/tree $(AARCH64)/env/bin $(AARCH64)/system/lib
	ln -s /usr/aarch64-linux-gnu/lib/*.so.* $(TOOLS)/aarch64/lib/libz.so.1 $(AARCH64)/system/lib
	tar -c --exclude='*.so' --exclude=_native --exclude=__pycache__ $(SOURCES) | tar -x -C $(AARCH64)/tree
	ln -s $(TOOLS)/aarch64/bin/python$(CROSS_PYTHON) $(AARCH64)/env/bin/python
	echo 'home = $(TOOLS)/aarch64/bin' > $(AARCH64)/env/pyvenv.cfg
	$(FOR_AARCH64) setuptools cffi cython
	cd $(AARCH64)/tree && CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
	    CFLAGS="-O2 -Wall -Wextra -Werror" $(EMULATED) \
	    -c 'from setuptools.build_meta import build_wheel; build_wheel("../wheels")' > ../build.log

$(TOOLS)/aarch64/ready:
	rm -rf $(@D)
	micromamba create -y -q -p $(@D) -c conda-forge --platform linux-aarch64 --no-pyc python=$(CROSS_PYTHON)
	touch $@
