# Windows and macOS. Zig cross-compiles against conda-forge's Python for each, and Wine runs Windows'.

WINDOWS_GROUP ?= test-required
# Later versions call functions that Wine 8 lacks.
CROSS_PYTHON := 3.11
ZIG := $(TOOLS)/python -m ziglang cc

.PHONY: test-windows build-macos

# Python for a conda platform, and in its folder `site` the wheels for the same system.
$(OUT)/conda-%/created:
	CONDA_OVERRIDE_OSX=11.0 $(CONDA) -p $(@D) --platform $* python=$(CROSS_PYTHON) $(CONDA_FLAGS)
	touch $@

$(OUT)/conda-%/has-numpy: $(OUT)/conda-%/created | $(VENV)/has-package $(VENV)/has-zig
	$(INSTALL_FOR_TARGET) --target $(@D)/headers numpy
	touch $@

INSTALL_FOR_TARGET = $(INSTALL) --python $(BIN)/python --python-version $(CROSS_PYTHON) \
	--python-platform $(WHEEL_PLATFORM)

# $(call zig,target,conda platform,flags of the linker,flags of the compiler)
zig = CC="$(ZIG) -target $(1)" LDSHARED="$(ZIG) -target $(1) -shared $(3)" \
	CFLAGS="-DNDEBUG $(4) $(addprefix -I$(OUT)/conda-$(2)/,$(HEADERS))"
HEADERS := include include/python$(CROSS_PYTHON) headers/numpy/_core/include

WINDOWS := $(OUT)/conda-win-64
# The prefix links to the root directory, which setuptools would search if it lay in the checkout.
WINE := WINEPREFIX=$(HOME)/.ocofast-wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe=d" wine

# Wine's pipes mishandle empty messages, on which any ProcessPoolExecutor relies. And Dask waits
# for the coarse ticks of Windows' clock.
HANGS_IN_WINE := tests/test_simulate.py::test_pools_give_the_same_bits_even_if_a_worker_dies \
	tests/test_simulate.py::test_a_dask_cluster_gives_the_same_bits_even_if_a_worker_dies \
	tests/test_studies.py::test_threads_and_processes_change_no_bit

test-windows $(WINDOWS)/has-numpy: WHEEL_PLATFORM = x86_64-pc-windows-msvc
$(OUT)/windows/built: $(WINDOWS)/has-numpy
$(OUT)/windows/built: SETTINGS = SETUPTOOLS_EXT_SUFFIX=.pyd \
	$(call zig,x86_64-windows-gnu,win-64,-L$(WINDOWS)/libs -lpython$(subst .,,$(CROSS_PYTHON)),-DMS_WIN64)

# Polars and River do not load under Wine. Python there starts only if its streams are pipes, and a
# crash can end with the status 0.
test-windows: SHELL = bash -o pipefail
test-windows: $(OUT)/windows/built
	$(call debian,wine wine64)
	$(INSTALL_FOR_TARGET) --target $(WINDOWS)/Lib/site-packages --exact --group $(WINDOWS_GROUP) numba
	cd $(<D) && true | PYTHONPATH=Z:$(<D) $(WINE) $(WINDOWS)/python.exe $(PYTEST) \
		$(addprefix --deselect=,$(HANGS_IN_WINE)) $(abspath $(TESTS)) 2>&1 | tee pytest.log
	tail -1 $(<D)/pytest.log | grep -q passed

MACOS = _PYTHON_HOST_PLATFORM=macosx-11.0-$(1) $(call zig,$(2)-macos.11.0,$(3),-undefined dynamic_lookup)

$(OUT)/conda-osx-%/created: CONDA_FLAGS = --no-deps
$(OUT)/conda-osx-64/has-numpy: WHEEL_PLATFORM = x86_64-apple-darwin
$(OUT)/conda-osx-arm64/has-numpy: WHEEL_PLATFORM = aarch64-apple-darwin
$(OUT)/macos-intel/built: $(OUT)/conda-osx-64/has-numpy
$(OUT)/macos-intel/built: SETTINGS = $(call MACOS,x86_64,x86_64,osx-64)
$(OUT)/macos-arm/built: $(OUT)/conda-osx-arm64/has-numpy
$(OUT)/macos-arm/built: SETTINGS = $(call MACOS,arm64,aarch64,osx-arm64)

build-macos: $(OUT)/macos-intel/built $(OUT)/macos-arm/built
	ls $(addsuffix ocofast/_compiled/*.so,$(dir $^))
