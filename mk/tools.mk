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

$(TOOLS)/debian/ready $(TOOLS)/clang/ready: $(TOOLS)/%/ready:
	dpkg -s $(APT_$*) >/dev/null 2>&1 || { apt-get update -qq && apt-get install -qq -y $(APT_$*); }
	mkdir -p $(@D) && touch $@
