"""Every example in the README, the manual and `examples/` runs."""

import importlib.util
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import pytest
from matplotlib import pyplot

import ocofast

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PANEL = ROOT / "examples" / "statsforecast_panel.py"

mpl.use("Agg")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_page(page):
    Path("page.py").write_text("\n".join(code_of(page)), encoding="utf-8")
    assert runpy.run_path("page.py", run_name="__main__")


@pytest.mark.parametrize(
    "script", sorted({*ROOT.glob("examples/*.py")} - {PANEL}), ids=lambda path: path.name
)
def test_example(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_the_example_of_statsforecast():
    """It needs an older pandas, so `make test` installs it in a folder of its own."""
    folder = Path(sys.prefix, "statsforecast")
    if not (folder.exists() or importlib.util.find_spec("statsforecast")):
        pytest.skip("statsforecast is not installed")
    paths = [folder, Path(ocofast.__file__).parents[1]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    output = subprocess.check_output([sys.executable, PANEL], env=environment, text=True)
    combined, *others = map(float, re.findall(r" 5,040 +(\S+)", output))
    assert combined < min(others)
    assert "shop 9" in output
    assert "NaN" not in output


@pytest.mark.parametrize("index", ["README.md", "mkdocs.yml"])
def test_every_page_is_listed(index):
    listed = set(re.findall(r"\w+\.md", (ROOT / index).read_text(encoding="utf-8")))
    assert {page.name for page in ROOT.glob("docs/*.md")} - listed <= {"api.md"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
