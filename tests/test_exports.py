"""Every public exception is exported and documented, and every learner cites a paper."""

import ast
import builtins
import inspect
import pickle
import re
from pathlib import Path

import pytest

import ocofast as oco

ERRORS = Path(__file__).parents[1] / "docs" / "errors.md"
INTERNAL = {"Conflict", "Refused"}  # a Panel catches these itself, and raises a ValueError


def defined_exceptions():
    """Read from the source, because some modules need optional packages."""
    bases = {
        node.name: {ast.unparse(base) for base in node.bases}
        for path in Path(oco.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ClassDef)
    }
    known = {
        name
        for name, kind in vars(builtins).items()
        if isinstance(kind, type) and issubclass(kind, BaseException)
    }
    while more := {name for name in bases.keys() - known if bases[name] & known}:
        known |= more
    return known & bases.keys()


def test_every_exception_is_exported_and_documented():
    public = defined_exceptions() - INTERNAL
    assert "Unbounded" in public
    for name in public:
        assert name in oco.__all__
        assert issubclass(getattr(oco, name), ValueError)
        assert f"\n| `{name}` |" in ERRORS.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (oco.Unbounded, lambda: oco.best_in_hindsight(oco.Reals(1), [[1.0]])),
        (oco.Ruin, lambda: oco.run(oco.Hedge(2), oco.losses.LogWealth([[0.0, 0.0]]))),
    ],
    ids=["Unbounded", "Ruin"],
)
def test_it_is_caught_by_its_exported_name_and_can_leave_a_worker(kind, call):
    with pytest.raises(kind) as caught:
        call()
    restored = pickle.loads(pickle.dumps(caught.value))
    assert (type(restored), str(restored)) == (kind, str(caught.value))


LEARNERS = [
    kind
    for kind in (getattr(oco, name) for name in oco.__all__)
    if inspect.isclass(kind) and issubclass(kind, oco.Learner) and kind is not oco.Learner
]


@pytest.mark.parametrize("kind", LEARNERS, ids=lambda kind: kind.__name__)
def test_every_learner_cites_authors_a_year_and_a_title(kind):
    text = " ".join(kind.__doc__.split())
    assert re.search(r"References: - [^()]+ \((19|20)\d\d\)\. \*[^*]+\*\.", text)
