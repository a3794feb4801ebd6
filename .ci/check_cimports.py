"""Check that no cimport under src/ runs up the layers or in a circle, as import-linter does for
the Python package."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src"
LAYERS = (
    "abi",
    "kernels.simd",
    "kernels.domains",
    "kernels.losses",
    "kernels.rule",
    "kernels.fields",
    "kernels.feedback",
    "kernels.formulas",
    "kernels.rules",
    "kernels.passes",
    "kernels.loops",
    "kernels.registry",
)
CIMPORT = re.compile(r"^from ((?:abi|kernels)\S*) cimport (\([^)]*|.*)", re.M)
PYTHON_IMPORT = re.compile(r"^\s*(from ocofast\S* import|import ocofast)", re.M)


def layer_of(module: str) -> int:
    for rank, layer in enumerate(LAYERS):
        if f"{module}.".startswith(f"{layer}."):
            return rank
    sys.exit(f"{module} belongs to none of the LAYERS in {__file__}")


def cimports(path: Path) -> Iterator[str]:
    for module, names in CIMPORT.findall(path.read_text(encoding="utf-8")):
        if SOURCE.joinpath(*module.split(".")).is_dir():
            yield from (f"{module}.{name}" for name in re.findall(r"(?<!as )\b(?!as )\w+", names))
        else:
            yield module


def faults() -> Iterator[str]:
    graph = {}
    for path in sorted(SOURCE.rglob("[!_]*.p[xy][dix]")):
        module = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        graph[module] = set(cimports(path))
        # The engine reaches the kernels only through their table.
        own = layer_of("abi" if module.startswith("engine.") else module)
        yield from (f"{module} cimports {used}" for used in graph[module] if layer_of(used) > own)
        if PYTHON_IMPORT.search(path.read_text(encoding="utf-8")):
            yield f"{module} imports from the package"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"these cimport each other: {', '.join(error.args[1])}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
