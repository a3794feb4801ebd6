# Every target sets up what it needs, in .venv. docs/building.md lists them.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
COMPILED := $(shell find src -type f) ocofast/capi.pxd

.PHONY: demo test lint bench docs clean

demo: $(VENV)/built $(VENV)/has-demo
	mkdir -p build
	cd build && $(abspath $(BIN))/python ../examples/demo.py

test: $(VENV)/built $(VENV)/has-test $(VENV)/statsforecast
	$(BIN)/python -m pytest -q

lint: $(VENV)/built $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pyx %.pxd %.pxi,$(COMPILED))
	$(BIN)/lint-imports --no-cache
	$(BIN)/python .ci/check_cimports.py
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml ocofast._compiled.engine

# One suite: make bench ONLY=core
bench: $(VENV)/built $(VENV)/has-bench
	$(BIN)/python bench $(ONLY)

docs: $(VENV)/built $(VENV)/has-docs $(VENV)/statsforecast
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

clean:
	rm -rf $(VENV) build dist wheelhouse *.egg-info ocofast/_compiled/*.so

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q --upgrade "pip>=25.1"
	touch $@

$(VENV)/has-%: pyproject.toml $(VENV)/created
	$(BIN)/python -m pip install -q --group $*
	touch $@

# It needs an older pandas than the other tests, so it has a folder of its own.
$(VENV)/statsforecast: | $(VENV)/created
	$(BIN)/python -m pip install -q --group statsforecast --target $@

$(VENV)/built: pyproject.toml setup.py $(COMPILED) $(VENV)/created
	@echo "Compiling the kernels, which takes a few minutes."
	$(BIN)/python -m pip install -q --editable .
	touch $@

include .ci/builds.mk
