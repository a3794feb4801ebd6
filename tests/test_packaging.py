"""What is built for each platform, and what an installed ocofast loads and ships."""

import _osx_support
import importlib
import os
import re
import runpy
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

import ocofast as oco
from ocofast._compiled import engine

PACKAGE = Path(oco.__file__).parent
ROOT = Path(__file__).resolve().parents[1]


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


EVERY_SET = ["baseline", "avx2", "avx512"]
BOTH = ["-arch", "arm64", "-arch", "x86_64"]


def planned(platform, archflags, monkeypatch, folder):
    """The extensions that setup.py asks for."""
    (folder / "src/kernels").mkdir(parents=True)
    (folder / "src/kernels/registry.pyx").touch()
    monkeypatch.chdir(folder)
    found = {}
    monkeypatch.setattr("Cython.Build.cythonize", lambda extension, **_: [extension])
    monkeypatch.setattr("setuptools.setup", found.update)
    monkeypatch.setattr(sysconfig, "get_platform", lambda: platform)
    monkeypatch.delenv("OCOFAST_BUILD_ISAS", raising=False)
    monkeypatch.delenv("ARCHFLAGS", raising=False)
    if archflags:
        monkeypatch.setenv("ARCHFLAGS", archflags)
    runpy.run_path(str(ROOT / "setup.py"))
    return {each.name.rpartition(".")[2]: each for each in found["ext_modules"]}


@pytest.mark.parametrize(
    ("platform", "archflags", "isas"),
    [
        ("linux-x86_64", None, EVERY_SET),
        ("linux-aarch64", "-arch x86_64", ["baseline"]),
        ("win-amd64", None, EVERY_SET),
        ("macosx-11.0-x86_64", None, EVERY_SET),
        ("macosx-11.0-arm64", None, ["baseline"]),
        ("macosx-11.0-arm64", " ".join(BOTH), EVERY_SET),
        ("macosx-10.13-universal2", None, EVERY_SET),
        ("macosx-10.13-universal2", "-arch x86_64", EVERY_SET),
        ("macosx-10.13-universal2", "-arch arm64", ["baseline"]),
    ],
)
def test_a_platform_gets_its_kernels(platform, archflags, isas, monkeypatch, tmp_path):
    assert list(planned(platform, archflags, monkeypatch, tmp_path)) == [*isas, "engine"]


@pytest.mark.parametrize("archflags", [None, " ".join(BOTH)])
def test_a_universal_build_compiles_avx_for_intel_alone(archflags, monkeypatch, tmp_path):
    extensions = planned("macosx-10.13-universal2", archflags, monkeypatch, tmp_path)
    monkeypatch.setattr(_osx_support, "_get_system_version_tuple", lambda: (15, 0))
    for name, extension in extensions.items():
        for flags in (extension.extra_compile_args, extension.extra_link_args):
            # Setuptools forms its commands on macOS with this function.
            command = _osx_support.compiler_fixup(["clang", *BOTH], flags) + flags
            found = re.findall(r"-arch (\S+)", " ".join(command))
            assert found == (["x86_64"] if "avx" in name else ["arm64", "x86_64"])
    assert "-mavx2" in extensions["avx2"].extra_compile_args


def test_nothing_installs_the_project_by_name():
    """No package index has it, so the name would find nothing, or a stranger's package."""
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.py")]
    for path in [*pages, *PACKAGE.rglob("*.py")]:
        text = path.read_text(encoding="utf-8")
        assert not re.search(r"(pip install|uv add)( -\S+)* \W?ocofast|ocofast\[", text), path
    for path in ROOT.glob("examples/**/pyproject.toml"):
        settings = tomllib.loads(path.read_text(encoding="utf-8"))
        needed = settings["build-system"]["requires"] + settings["project"].get("dependencies", [])
        assert not any(name.startswith("ocofast") for name in needed), path
