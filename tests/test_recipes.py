"""The recipes of docs/architecture.md are followed in a copy of the project, and pass its tests."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
STEP = re.compile(r"^( *)```\w+\n\1# (add to |in )?(\S+/\S+)\n(.*?)^\1```", re.M | re.S)


def python(*arguments, cwd):
    unoptimized = {"OCOFAST_BUILD_ISAS": "baseline", "OCOFAST_CFLAGS": "-O0 -UCYTHON_INLINE"}
    environment = {**os.environ, **unoptimized, "OCOFAST_ISA": "baseline"}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def patched(text, diff):
    old, new = (re.sub(f"(?m)^(\\{other}.*\n|.)", "", diff) for other in "+-")
    assert text.count(old) == 1, old
    return text.replace(old, new)


@pytest.fixture(scope="module")
def project(tmp_path_factory, compiler):
    copy = tmp_path_factory.mktemp("project")
    for folder in ("src", "ocofast", "tests"):
        shutil.copytree(
            ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("*.so", "*.pyd")
        )
    for file in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, copy)
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    for indent, action, path, code in STEP.findall(page):
        assert (copy / path).exists() == bool(action), path
        text = (copy / path).read_text(encoding="utf-8") if action else ""
        code = re.sub(f"(?m)^{indent}", "", code)
        text = patched(text, code) if action == "in " else text + code
        (copy / path).write_text(text, encoding="utf-8")
    python("setup.py", "build_ext", "--inplace", cwd=copy)
    return copy


@pytest.mark.parametrize(
    ("name", "suites"),
    [
        ("MomentumGD", ["conformance"]),
        ("shifted_ball", ["conformance", "domains", "interfaces"]),
        ("SquaredHinge", ["losses", "interfaces"]),
    ],
)
def test_what_a_recipe_adds_conforms(project, name, suites):
    files = [f"tests/test_{suite}.py" for suite in suites]
    report = python("-m", "pytest", "-v", *files, "-k", f"{name} or escapes", cwd=project)
    assert re.search(f"{name}.* PASSED", report)
