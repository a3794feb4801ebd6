# The wheels, and the tests on other Pythons, compilers and processors. Each build starts from the
# sdist, and is tested from a folder in which `ocofast` can only be that build.

PYTHONS ?= 3.11 3.12 3.13
TESTS ?= tests
QEMU_TESTS ?= tests/test_conformance.py

OUT := $(CURDIR)/build/checks
SDIST := $(OUT)/ocofast.tar.gz
TOOLS := $(abspath $(BIN))
PYTEST = -m pytest -q -p no:cacheprovider -c $(CURDIR)/pyproject.toml $(PYTEST_FLAGS)
SOURCES := $(COMPILED) $(shell find ocofast -name '*.py' -o -name '*.pyi' -o -name '*.h')

.PHONY: wheel test-wheels test-clang test-qemu test-nehalem test-aarch64 test-avx512 test-sanitizers
.DELETE_ON_ERROR:
.SECONDARY:

# $(call debian,packages): install those that are missing.
debian = dpkg -s $(1) >/dev/null 2>&1 || { apt-get update -qq && apt-get install -qqy $(1); }

$(SDIST): pyproject.toml setup.py MANIFEST.in $(SOURCES) | $(VENV)/has-package
	rm -rf dist *.egg-info
	$(BIN)/python -m build --quiet --sdist --no-isolation
	mkdir -p $(OUT) && cp dist/*.tar.gz $@

# Wheels

# $(call python,3.12): that interpreter, from pyenv or else from the PATH.
python = $(firstword $(wildcard $(HOME)/.pyenv/versions/$(1).*/bin/python) python$(1))

wheel: $(OUT)/wheel-$(firstword $(PYTHONS))/installed
test-wheels: $(PYTHONS:%=test-wheel-%)

$(OUT)/wheel-%/installed: $(SDIST)
	rm -rf $(@D) && $(call python,$*) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --upgrade "pip>=25.1"
	$(@D)/bin/python -m pip wheel -q --no-deps --no-cache-dir -w $(@D)/raw $(SDIST)
	PATH="$(TOOLS):$$PATH" auditwheel repair --strip -w $(@D)/repaired $(@D)/raw/*.whl
	test $$(cat $(@D)/repaired/*.whl | wc -c) -lt 5000000
	mkdir -p wheelhouse && cp $(@D)/repaired/*.whl wheelhouse
	$(@D)/bin/python -m pip install -q $(@D)/repaired/*.whl
	cd $(@D) && bin/python -c "import ocofast; ocofast.show_config()"
	touch $@

test-wheel-%: $(OUT)/wheel-%/installed
	$(<D)/bin/python -m pip install -q --group test
	cd $(<D) && bin/python $(PYTEST) $(abspath $(TESTS))

# Other builds. Without forced inlining the same kernels compile in a fraction of the time.

QUICK := -O1 -UCYTHON_INLINE
EMULATED := -include $(CURDIR)/tests/emulated_avx512.h -Wno-psabi
SANITIZED := $(QUICK) -g1 -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all
ARM := $(OUT)/arm64

$(OUT)/%/built: $(SDIST) | $(VENV)/has-test
	$(call debian,gcc $(PACKAGES))
	rm -rf $(@D)
	$(SETTINGS) $(BIN)/python -m pip install -q --no-deps --no-cache-dir --no-build-isolation \
		--target $(@D) $(SDIST)
	touch $@

# $(call on_each_isa,command): run it once for each set that this processor and build have.
on_each_isa = for isa in $$($(2) $(TOOLS)/python -c \
		"from ocofast._compiled import engine; print(*engine.AVAILABLE_ISAS)" || echo none); \
	do echo $$isa && OCOFAST_ISA=$$isa $(2) $(TOOLS)/python $(1) || exit; done

$(OUT)/clang/built: PACKAGES = clang
$(OUT)/clang/built: SETTINGS = CC=clang LDSHARED="clang -shared"
test-clang: $(OUT)/clang/built
	cd $(<D) && $(call on_each_isa,$(PYTEST) $(abspath $(TESTS)),PYTHONPATH=$(<D))

$(OUT)/avx512/built: PACKAGES = libsimde-dev
$(OUT)/avx512/built: SETTINGS = OCOFAST_BUILD_ISAS=baseline OCOFAST_CFLAGS="$(SANITIZED) $(EMULATED)"
$(OUT)/avx512/built: tests/emulated_avx512.h
$(OUT)/sanitizers/built: SETTINGS = OCOFAST_CFLAGS="$(SANITIZED)"

# CPython frees little at exit, so leaks are left to the suite. Reports must bypass pytest's capture.
SANITIZING = PYTHONPATH=$(<D) ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$(foreach name,asan ubsan stdc++,$(shell gcc -print-file-name=lib$(name).so))"
sanitize-%: $(OUT)/%/built
	cd $(<D) && $(call on_each_isa,$(PYTEST) --capture=sys $(abspath $(TESTS)),$(SANITIZING))

test-avx512: sanitize-avx512
test-sanitizers: sanitize-sanitizers test-avx512

# Other processors

test-qemu: test-nehalem test-aarch64

test-nehalem: $(OUT)/wheel-$(firstword $(PYTHONS))/installed
	$(call debian,qemu-user)
	$(<D)/bin/python -m pip install -q pytest
	cd $(<D) && qemu-x86_64 -cpu Nehalem bin/python $(PYTEST) $(abspath $(QEMU_TESTS))

# Debian's Python for Arm, unpacked beside the system and not into it.
ARM_APT = apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
	-o Dir::State=$(ARM)/apt -o Dir::State::status=/dev/null -o Dir::Cache=$(ARM)/apt
ARM_VERSION = $(patsubst $(ARM)/usr/include/python%,%,$(wildcard $(ARM)/usr/include/python3.*))

$(ARM)/unpacked:
	mkdir -p $(ARM)/apt/lists/partial $(ARM)/apt/archives/partial
	$(ARM_APT) update
	$(ARM_APT) install -y --download-only --no-install-recommends python3 libpython3-dev libstdc++6
	for package in $(ARM)/apt/archives/*.deb; do dpkg -x $$package $(ARM) || exit; done
	touch $@

$(ARM)/installed: $(ARM)/unpacked | $(VENV)/created
	$(BIN)/python -m pip install -q --target $(ARM)/site --only-binary :all: --no-compile \
		--platform manylinux_2_28_aarch64 --python-version $(ARM_VERSION) numpy scipy pytest
	touch $@

$(OUT)/aarch64/built: $(ARM)/installed
$(OUT)/aarch64/built: PACKAGES = gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
$(OUT)/aarch64/built: SETTINGS = OCOFAST_BUILD_ISAS=baseline SETUPTOOLS_EXT_SUFFIX=.so \
	CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
	CFLAGS="-I$(ARM)/usr/include/python$(ARM_VERSION) -idirafter $(ARM)/usr/include"
test-aarch64: $(OUT)/aarch64/built
	cd $(<D) && PYTHONPATH=$(<D):$(ARM)/site qemu-aarch64 -L $(ARM) -cpu cortex-a72 \
		$(ARM)/usr/bin/python3 $(PYTEST) $(abspath $(QEMU_TESTS))
