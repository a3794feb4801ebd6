# What the wheels and the other builds share. Each starts from the sdist, and is tested from a
# folder in which `ocofast` can only be that build.

TESTS ?= tests

OUT := $(CURDIR)/build/checks
SDIST := $(OUT)/ocofast.tar.gz
TOOLS := $(abspath $(BIN))
SOURCES := $(COMPILED) $(shell find ocofast -name '*.py' -o -name '*.pyi' -o -name '*.h')
PYTEST = -m pytest -q -p no:cacheprovider -c $(CURDIR)/pyproject.toml $(PYTEST_FLAGS)
INSTALL := $(TOOLS)/uv pip install -q --only-binary :all:
CONDA := micromamba create -qy --override-channels -c conda-forge

# Without forced inlining the same kernels compile in a fraction of the time.
QUICK := -O1 -UCYTHON_INLINE

.DELETE_ON_ERROR:
.SECONDARY:

# $(call debian,packages): install those that are missing.
debian = dpkg -s $(1) >/dev/null 2>&1 || { apt-get update -qq && apt-get install -qqy $(1); }

$(SDIST): pyproject.toml setup.py MANIFEST.in $(SOURCES) | $(VENV)/has-package
	rm -rf dist *.egg-info
	$(BIN)/python -m build --quiet --sdist --no-isolation
	mkdir -p $(OUT) && cp dist/*.tar.gz $@

# The package, built with the variables in SETTINGS and the Debian packages in PACKAGES.
$(OUT)/%/built: $(SDIST)
	$(call debian,gcc $(PACKAGES))
	rm -rf $(@D)
	$(SETTINGS) $(BIN)/python -m pip wheel -q --no-deps --no-cache-dir --no-build-isolation \
		--wheel-dir $(@D) $(SDIST)
	$(BIN)/python -m zipfile --extract $(@D)/*.whl $(@D)
	touch $@

include .ci/wheels.mk .ci/compilers.mk .ci/processors.mk .ci/systems.mk
