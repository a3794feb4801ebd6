# Linux wheels: for the Python of .venv, and for conda-forge's Python of each supported version.

PYTHONS ?= 3.11 3.12 3.13 3.14 3.15

.PHONY: wheel test-wheel test-wheels test-versions test-oldest test-newest check-release

$(OUT)/python-venv/bin/python: | $(VENV)/created
	$(BIN)/python -m venv $(OUT)/python-venv

$(OUT)/python-%/bin/python:
	$(CONDA) -p $(OUT)/python-$* python=$* pip

$(OUT)/wheel-%/repaired: $(SDIST) | $(OUT)/python-%/bin/python
	rm -rf $(@D)
	$| -m pip wheel -q --no-deps --no-cache-dir --wheel-dir $(@D)/raw $(SDIST)
	PATH="$(TOOLS):$$PATH" auditwheel repair --strip --wheel-dir $(@D) $(@D)/raw/*.whl
	test $$(cat $(@D)/*.whl | wc -c) -lt 5000000
	touch $@

wheel: $(OUT)/wheel-venv/repaired
	mkdir -p wheelhouse && cp $(<D)/*.whl wheelhouse

# $(call install_wheel,group): in a new environment, the wheel of the first prerequisite.
define install_wheel
$(TOOLS)/uv venv -q --clear --python $(subst /wheel-,/python-,$(<D))/bin/python $(OUT)/$@
$(INSTALL) --python $(OUT)/$@ $(<D)/*.whl --group $(1)
cd $(OUT)/$@ && bin/python -c "import ocofast; ocofast.show_config()"
endef
TEST_WHEEL = cd $(OUT)/$@ && bin/python $(PYTEST) $(abspath $(TESTS))

test-wheel: test-wheel-venv
test-wheels: $(PYTHONS:%=test-wheel-%)
test-wheel-%: $(OUT)/wheel-%/repaired
	$(call install_wheel,test)
	$(TEST_WHEEL)

test-versions: test-oldest test-newest
test-oldest: $(OUT)/wheel-3.11/repaired
test-newest: $(OUT)/wheel-3.15/repaired
test-oldest test-newest:
	$(call install_wheel,$@)
	$(TEST_WHEEL)

# What can be known of the release workflow without running it.
RELEASE_PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 x86_64-apple-darwin \
	aarch64-apple-darwin x86_64-pc-windows-msvc

$(OUT)/actionlint/bin/actionlint:
	$(CONDA) -p $(OUT)/actionlint actionlint shellcheck

check-release: $(SDIST) $(OUT)/actionlint/bin/actionlint
	PATH="$(OUT)/actionlint/bin:$$PATH" actionlint .github/workflows/release.yml
	for system in linux macos windows; do \
		$(BIN)/cibuildwheel --print-build-identifiers --platform $$system $(SDIST) || exit; done
	for platform in $(RELEASE_PLATFORMS); do for version in $(PYTHONS); do \
		echo "Resolving the tests' packages to wheels for $$platform, Python $$version" && \
		MACOSX_DEPLOYMENT_TARGET=15.0 $(BIN)/uv pip compile -q --only-binary :all: --group test \
			--python $(BIN)/python --python-platform $$platform --python-version $$version \
			>/dev/null || exit; done; done
