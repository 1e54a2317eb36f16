# Programs from conda-forge, for the checks that need more than Python and a C compiler.
TOOLS ?= $(HOME)/.cache/telo-abi

PACKAGES_packaging := actionlint patchelf
PACKAGES_3.13 := python=3.13 pip
PACKAGES_3.14 := python=3.14 pip
PACKAGES_3.14t := python-freethreading=3.14 pip

.PRECIOUS: $(TOOLS)/%/ready
$(TOOLS)/%/ready:
	rm -rf $(@D)
	micromamba create -y -q -p $(@D) -c conda-forge $(PACKAGES_$*)
	touch $@
