import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from optional import skipping_without_optional_packages

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with skipping_without_optional_packages():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with skipping_without_optional_packages():
        return (yield)


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(scope="session")
def shared():
    """Other people's data and results, which the project does not ship."""
    if not SHARED.is_dir():
        pytest.skip("the folder of outside data is absent")
    return SHARED


@pytest.fixture(scope="session")
def compiler(tmp_path_factory):
    """Skips the test unless setuptools can build an extension here."""
    folder = tmp_path_factory.mktemp("compiler")
    (folder / "empty.c").write_text("#include <Python.h>\nvoid PyInit_empty(void) {}\n")
    setup = "from setuptools import *; setup(ext_modules=[Extension('empty', ['empty.c'])])"
    if subprocess.run([sys.executable, "-c", setup, "build_ext"], cwd=folder).returncode:
        pytest.skip("there is no C compiler")
