"""What the compiled engine promises to the Python around it."""

import numpy as np
import pytest
from catalogue import loss_arguments
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast._compiled import engine
from ocofast.forecast.default import NO_PAST

CLOSE = {"rtol": 1e-8, "atol": 1e-10}

# Tuned loops

RATES = np.geomspace(0.003, 1, 19)
TUNED = {
    "Hedge": (lambda dim: oco.Hedge(dim, 0.1), ["Linear"]),
    "Hedge-sweep": (lambda dim: oco.Hedge(dim, RATES), ["Linear"]),
    "AdaHedge": (lambda dim: oco.Hedge(dim), ["Linear"]),
    "AdaHedge-copies": (lambda dim: oco.Hedge(dim).repeat(19), ["Linear"]),
    "FTRL-sweep": (lambda dim: oco.FTRL(oco.Simplex(dim), eta=RATES), ["Linear"]),
    "OGD-sweep": (lambda dim: oco.OGD(oco.Simplex(dim), RATES), ["Linear"]),
    "OGD-simplex": (lambda dim: oco.OGD(oco.Simplex(dim), 0.1), ["Linear"]),
    "OGD-ball": (lambda dim: oco.OGD(oco.Ball(dim, 0.5), 0.1), ["Squared", "Logistic", "Hinge"]),
    "OGD-default": (lambda dim: oco.OGD(oco.Ball(dim, 0.5)), ["Logistic", "Squared"]),
    "OGD-ball-sweep": (lambda dim: oco.OGD(oco.Ball(dim, 0.5), RATES / dim), ["Squared"]),
    "OGD-reals": (lambda dim: oco.OGD(oco.Reals(dim), 0.1), ["Squared", "Absolute", "Pinball"]),
    "ridge": (lambda dim: oco.FTRL(oco.Reals(dim), eta=1.0, exact=True), ["Squared"]),
}


@pytest.mark.parametrize("name", TUNED)
@pytest.mark.parametrize("record", ["losses", "weights"])
def test_tuned_loops_equal_the_shared_ones(name, record, rng):
    """The dimensions reach each loop, and each size that it holds in registers, at any width."""
    make, kinds = TUNED[name]
    for dim in (2, 3, 4, 5, 6, 7, 10, 12, 13, 20, 30, 49, 300):
        for kind in kinds:
            losses = getattr(oco.losses, kind)(*loss_arguments(kind, 70, dim, rng))
            first, second = make(dim), make(dim)
            tuned = oco.run(first, losses, record=record)
            engine.use_tuned_loops(False)
            try:
                shared = oco.run(second, losses, record=record)
            finally:
                engine.use_tuned_loops(True)
            assert_allclose(first.weights, second.weights, **CLOSE)
            assert_allclose(tuned.losses, shared.losses, **CLOSE)
            assert_allclose(first._tree.bound_sums, second._tree.bound_sums, **CLOSE)
            if record == "weights":
                assert_allclose(tuned.weights, shared.weights, **CLOSE)


# Trees that are put together wrongly

SPACE = oco.Reals(3)._projector
DESCENT = {"eta": 0.1, "decay": 0.0}


def fields_of(tree):
    return {name: tree[name][0] if tree[name].ndim > 1 else 1.0 for name in tree.names}


@pytest.mark.parametrize(
    ("rule", "fields", "error", "message"),
    [
        ("nesterov", DESCENT, ValueError, "nesterov"),
        ("ogd", {"decay": 0.0}, TypeError, "needs a first value for 'eta'"),
        ("ogd", {**DESCENT, "eta": None}, TypeError, "needs a first value for 'eta'"),
        ("ogd", {**DESCENT, "beta": 0.9}, TypeError, "has no field 'beta'"),
        ("ogd", {**DESCENT, "point": np.zeros(4)}, ValueError, "shape"),
        ("ogd", {**DESCENT, "eta": np.ones(2)}, ValueError, "shape"),
        ("ogd", {**DESCENT, "point": np.nan}, ValueError, "first point"),
        ("ftl", {"sums": 0.0, "residues": np.zeros((2, 3))}, ValueError, "shape|domain"),
        ("foreign", {}, TypeError, "wrong parts"),
    ],
)
def test_a_bad_field_is_an_error(rule, fields, error, message):
    with pytest.raises(error, match=message):
        engine.Tree(rule, SPACE, fields)


@pytest.mark.parametrize("matrix", [0.0, np.zeros(3), (2, 3), (3, 2), (-3, 3), (3,), np.eye(4)])
def test_a_misshapen_matrix_is_an_error(matrix):
    ridge = oco.FTRL(oco.Reals(3), eta=1.0, exact=True)
    ridge.update(oco.losses.Squared([[1.0, 2.0, 3.0]], [1.0]))
    for tree, names in [
        (oco.ONS(oco.Reals(3), 1.0)._tree, ("metric", "inverse")),
        (ridge._tree, ("upper", "null")),
    ]:
        engine.Tree(tree.rule, SPACE, fields_of(tree))
        for name in names:
            with pytest.raises(ValueError, match="shape"):
                engine.Tree(tree.rule, SPACE, {**fields_of(tree), name: matrix})


def descent(dim=3, eta=0.1):
    return oco.OGD(oco.Reals(dim), eta)._tree


def master(n, eta=None):
    return oco.Hedge(n, eta)._tree


def stack():
    return engine.Tree("stack", SPACE, STACK, children=[master(1), master(3)])


QUEUE = {"queue": oco.Delayed(oco.Hedge(3), 2)._tree["queue"].shape[1:]}
STACK = {"prior": 1.0, "by_row": 0.0}
ERRORS = {"learns_mean": 0.0, "summed_errors": 0.0, "error_count": 0.0}
WRONG_CHILDREN = {
    "a leaf has one": ("ogd", DESCENT, lambda: [descent()]),
    "none": ("mixture", {}, list),
    "only a master": ("mixture", {}, lambda: [master(1)]),
    "None": ("mixture", {}, lambda: [master(1), None]),
    "a learner": ("mixture", {}, lambda: [master(1), oco.Hedge(3)]),
    "a blank tree": ("mixture", {}, lambda: [master(1), engine.Tree.__new__(engine.Tree)]),
    "a narrow master": ("mixture", {}, lambda: [master(2), descent(eta=[1, 2, 3])]),
    "a wide master": ("shared_gradient", {}, lambda: [master(40), descent()]),
    "two masters": ("mixture", {}, lambda: [master(1, [1, 2]), descent()]),
    "a wide member": ("stack", STACK, lambda: [master(1), descent(40)]),
    "a member without a point": ("mixture", {}, lambda: [master(1), stack()]),
    "two to screen": (
        "screen",
        {"far": 3.0, "wild": 3.0, **NO_PAST},
        lambda: [descent(), descent()],
    ),
    "a narrow fit": ("correction", ERRORS, lambda: [descent()]),
    "a batch behind one queue": ("delay", QUEUE, lambda: [descent(eta=[1, 2])]),
    "a wide learner behind a queue": ("delay", QUEUE, lambda: [descent(40)]),
    "a queue for a mixture": ("delay", QUEUE, lambda: [oco.Ensemble([oco.Hedge(3)])._tree]),
    "an empty queue": ("delay", {"queue": (0, QUEUE["queue"][1])}, lambda: [descent()]),
    "a narrow queue": ("delay", {"queue": (2, 3)}, lambda: [descent()]),
}


@pytest.mark.parametrize("case", WRONG_CHILDREN)
def test_wrong_children_are_an_error(case):
    rule, fields, children = WRONG_CHILDREN[case]
    with pytest.raises((TypeError, ValueError), match=r"rule|Tree"):
        engine.Tree(rule, SPACE, fields, children=children())


def test_a_tree_keeps_its_children_if_new_ones_do_not_fit():
    learner, twin = (oco.Ensemble([oco.Hedge(3), oco.MLPoly(3)]) for _ in range(2))
    with pytest.raises(ValueError, match="wrong kind or shape"):
        learner._tree.replace_children([master(1), descent(40)])
    assert_array_equal(oco.run(learner, np.eye(3)).losses, oco.run(twin, np.eye(3)).losses)
