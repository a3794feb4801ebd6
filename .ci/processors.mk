# Other processors, under QEMU.

QEMU_TESTS ?= tests/test_conformance.py
ARM := $(OUT)/arm64

.PHONY: test-qemu test-nehalem test-aarch64

test-qemu: test-nehalem test-aarch64

test-nehalem: $(OUT)/wheel-venv/repaired
	$(call debian,qemu-user)
	$(call install_wheel,test-required)
	cd $(OUT)/$@ && qemu-x86_64 -cpu Nehalem bin/python $(PYTEST) $(abspath $(QEMU_TESTS))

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
