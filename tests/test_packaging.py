"""What an installed ocofast loads, ships and shows to a type checker."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ocofast as oco
from ocofast._compiled import engine

PACKAGE = Path(oco.__file__).parent


def python(code, **environment):
    command, environment = [sys.executable, "-c", code], {**os.environ, **environment}
    return subprocess.run(
        command, cwd=PACKAGE.parent, env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("module", ["ocofast", "ocofast.capi"])
def test_import_loads_nothing_but_numpy(module):
    code = f"import sys, numpy; old = {{*sys.modules}}; import {module}\n"
    code += "print(*sys.modules.keys() - old)"
    loaded = set(python(code).stdout.split())
    outside = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert {name for name in outside if "cython" not in name} <= {"ocofast", "numpy"}
    assert f"ocofast._compiled.{engine.ISA}" in loaded
    assert module != "ocofast" or not loaded & {"ocofast._solvers", "numpy.random"}


def test_every_public_name_is_there():
    assert all(hasattr(oco, name) for name in dir(oco))
    assert set(oco.__all__) <= set(dir(oco))
    with pytest.raises(AttributeError, match="Hedg"):
        _ = oco.Hedg


def test_stubs_and_headers_are_shipped():
    for name in ("py.typed", "_compiled/engine.pyi", "capi.pxd", "include/ocofast.h"):
        assert (PACKAGE / name).is_file()


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512", "sse9"])
def test_an_instruction_set_is_used_or_clearly_refused(isa):
    found = python("import ocofast; ocofast.show_config()", OCOFAST_ISA=isa)
    if isa in engine.AVAILABLE_ISAS:
        assert f"instruction set: {isa}" in found.stdout
    else:
        assert f"ValueError: OCOFAST_ISA is '{isa}'" in found.stderr
        with pytest.raises(ImportError):  # and not an illegal instruction
            importlib.import_module(f"ocofast._compiled.{isa}")


def test_linear_regret_does_not_import_scipy():
    code = "import sys, ocofast as o; o.run(o.Hedge(2), [[0, 1]]).regret"
    code += "; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
