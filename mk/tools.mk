# Programs from conda-forge, for the checks that need more than Python and a C compiler.
TOOLS ?= $(HOME)/.cache/telo-abi

PACKAGES_packaging := actionlint patchelf
PACKAGES_3.14t := python-freethreading=3.14 pip
# From 3.15 the shared library is a package of its own, which not every mirror has.
OPTIONAL_3.15 := libpython=3.15

.PRECIOUS: $(TOOLS)/%/ready
$(TOOLS)/%/ready:
	rm -rf $(@D)
	micromamba create -y -q -p $(@D) -c conda-forge $(or $(PACKAGES_$*),python=$* pip)
	$(if $(OPTIONAL_$*),micromamba install -y -q -p $(@D) -c conda-forge $(OPTIONAL_$*) >/dev/null 2>&1 || \
	    echo "$(OPTIONAL_$*) could not be installed")
	touch $@

# And from Debian.
APT_debian := python3-venv python3-dev
APT_clang := clang libclang-rt-dev
APT_cross := qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross libstdc++6-arm64-cross
APT_TOOLS := $(TOOLS)/debian/ready $(TOOLS)/clang/ready $(TOOLS)/cross/ready
APT_INSTALL = dpkg -s $(1) >/dev/null 2>&1 || \
    { apt-get update -qq && apt-get install -qq -y --no-install-recommends $(1); }

$(APT_TOOLS): $(TOOLS)/%/ready:
	$(call APT_INSTALL,$(APT_$*))
	mkdir -p $(@D) && touch $@

.PHONY: apt-tools conda-tools

# Run these first when checks are to run side by side. Two installers cannot work at once, and apt
# may replace the C library and its headers under a running test or compiler.
apt-tools:
	$(call APT_INSTALL,$(APT_debian) $(APT_clang) $(APT_cross))

conda-tools:
	$(MAKE) -j1 $(patsubst %,$(TOOLS)/%/ready,$(filter-out debian,$(OTHER_PYTHONS)) $(CROSS_PYTHON) \
	    movable-$(OWN_PYTHON) aarch64 packaging)
