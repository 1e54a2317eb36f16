# Programs from conda-forge, for the checks that need more than Python and a C compiler.
TOOLS ?= $(HOME)/.cache/telo-abi

PACKAGES_packaging := actionlint patchelf
PACKAGES_3.14t := python-freethreading=3.14 pip

.PRECIOUS: $(TOOLS)/%/ready
$(TOOLS)/%/ready:
	rm -rf $(@D)
	micromamba create -y -q -p $(@D) -c conda-forge $(or $(PACKAGES_$*),python=$* pip)
	touch $@

# And from Debian.
APT_debian := python3-venv python3-dev
APT_clang := clang libclang-rt-dev

$(TOOLS)/debian/ready $(TOOLS)/clang/ready: $(TOOLS)/%/ready:
	dpkg -s $(APT_$*) >/dev/null 2>&1 || { apt-get update -qq && apt-get install -qq -y $(APT_$*); }
	mkdir -p $(@D) && touch $@
