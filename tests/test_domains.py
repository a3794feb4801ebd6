import json
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from catalogue import DIMS, DOMAINS
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import ocofast as oco
from ocofast.reference.domains import twin

SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)
ANY_FLOAT = st.floats(allow_nan=False, allow_infinity=False)
RADII = st.sampled_from([1e-200, 1e-9, 1.0, 3.5, 1e9, 1e200])
SCALED = st.sampled_from([oco.Simplex, oco.Ball, oco.L1Ball])


def test_exact_cases(shared):
    kinds = {"simplex": oco.Simplex, "l1": oco.L1Ball, "l2": oco.Ball}
    for case in json.loads((shared / "expected" / "projections.json").read_text()):
        x = np.array([float(entry) for entry in case["x"]]).astype(case["dtype"])
        if case["expected"] == "error":
            with pytest.raises(ValueError, match=r"finite|radius"):
                kinds[case["set"]](len(x), case["radius"]).project(x)
            continue
        domain = kinds[case["set"]](len(x), case["radius"])
        tolerance = 1e-7 if case["dtype"] == "float32" else 1e-15
        assert_allclose(domain.project(x), case["expected"], rtol=tolerance, err_msg=str(case))
        assert_allclose(domain.project(np.tile(x, (9, 1)))[-1], case["expected"], rtol=tolerance)


@pytest.mark.parametrize("name", DOMAINS)
def test_projection_matches_reference(name, rng):
    for dim in (*DIMS, 128, 129, 300):
        domain = DOMAINS[name](dim)
        x = rng.standard_normal((19, dim)) * np.geomspace(1e-3, 10, 19)[:, None]
        expected = [twin(domain).project(row.tolist()) for row in x]
        assert_allclose(domain.project(x), expected, atol=1e-13)
        assert_allclose(domain.project(x[-1]), expected[-1], atol=1e-13)


def test_simplex_projection_matches_scipy(rng):
    x = rng.standard_normal(15) / 4
    found = minimize(
        lambda w: (np.square(w - x).sum(), 2 * (w - x)),
        np.zeros(15),
        jac=True,
        bounds=[(0, None)] * 15,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    )
    assert_allclose(oco.Simplex(15).project(x), found.x, atol=1e-7)  # as close as SLSQP gets


def exact_simplex_projection(x, radius):
    values = [Fraction(value) for value in x]
    total, threshold = -Fraction(radius), None
    for size, value in enumerate(sorted(values, reverse=True), 1):
        total += value
        threshold = total / size if threshold is None else max(threshold, total / size)
    return np.array([float(max(value - threshold, 0)) for value in values])


@SEEDED
@given(st.lists(ANY_FLOAT, min_size=1, max_size=20), RADII)
def test_simplex_projection_is_exact_to_rounding(x, radius):
    error = oco.Simplex(len(x), radius).project(x) - exact_simplex_projection(x, radius)
    assert np.abs(error).max() <= 4 * np.finfo(float).eps * radius


@pytest.mark.parametrize("dim", [10, 100, 5000])
def test_hard_simplex_inputs_are_exact_to_rounding(dim, rng):
    inputs = [
        1e12 + rng.random(dim) / dim,
        np.r_[1.0, rng.random(dim - 1) * 1e-7],
        -(0.99 ** np.arange(dim)),
        np.sort(rng.integers(0, 3, dim)) / 7,
        rng.dirichlet(np.ones(dim)),
    ]
    for x in inputs:
        projected = oco.Simplex(dim).project(x)
        assert (
            np.abs(projected - exact_simplex_projection(x, 1)).max()
            <= dim**0.5 * np.finfo(float).eps
        )
        assert oco.Simplex(dim).contains(projected)


@SEEDED
@given(SCALED, st.lists(ANY_FLOAT, min_size=1, max_size=20), RADII)
def test_projection_is_feasible_and_idempotent(kind, x, radius):
    domain = kind(len(x), radius)
    projected = domain.project(x)
    assert domain.contains(projected)
    assert_allclose(domain.project(projected), projected, rtol=0, atol=2e-15 * radius)


@SEEDED
@given(st.sampled_from(list(DOMAINS)), st.lists(st.floats(-50, 50), min_size=1, max_size=40))
def test_projection_is_optimal(name, x):
    """No point of the domain makes an acute angle with x at its projection."""
    domain = DOMAINS[name](len(x))
    others = domain.project(np.random.default_rng(0).standard_normal((50, len(x))) * 5)
    projected = domain.project(x)
    assert ((others - projected) @ (x - projected)).max() <= 1e-11


def test_many_rows_give_the_same_bits_on_any_threads(rng, monkeypatch):
    x = rng.standard_normal((30_001, 11))
    results = []
    for threads in "125":
        monkeypatch.setenv("OCOFAST_NUM_THREADS", threads)
        results.append(oco.Simplex(11).project(x))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("name", DOMAINS)
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("dim", [3, 200])
def test_a_bad_row_is_named(name, poison, dim):
    x = np.zeros((50, dim))
    x[41, -1] = poison
    with pytest.raises(ValueError, match="row 41"):
        DOMAINS[name](dim).project(x)
    assert_array_equal(np.flatnonzero(~DOMAINS[name](dim).contains(x))[-1:] >= 41, [True])


def test_only_the_simplex_takes_minus_infinity():
    x = np.r_[0.9, 0.6, np.full(200, -np.inf)]
    assert_allclose(oco.Simplex(202).project(x)[:3], [0.65, 0.35, 0])
    with pytest.raises(ValueError, match="finite"):
        oco.Box(np.zeros(202), 1).project(x)


def test_contains_works_at_the_domains_own_scale():
    assert not oco.Ball(2, 1e-20).contains([2e-20, 0])
    assert oco.Ball(2, 1e20).contains([1e20 + 1e5, 0])
    assert not oco.Simplex(2).contains([0.5, 0.5 + 1e-9])
    assert not oco.Box(0, 1e-12).contains(2e-12)
    assert_array_equal(oco.L1Ball(2).contains([[0.5, -0.5], [0.6, -0.5]]), [True, False])


def test_diameters_and_boxes():
    assert oco.Simplex(4, 2).diameter == pytest.approx(8**0.5)
    assert oco.Simplex(1).diameter == 0
    assert oco.Box([0, 0], [3e200, 4e200]).diameter == pytest.approx(5e200)
    assert oco.Box(0, math.inf).diameter == oco.Reals(2).diameter == math.inf
    assert oco.Box(-1, 1).dim == 1
    assert_array_equal(oco.Box(0, [1, math.inf]).project([5, 5]), [1, 5])


@pytest.mark.parametrize("name", DOMAINS)
def test_domains_pickle_and_compare(name):
    domain = DOMAINS[name](4)
    assert pickle.loads(pickle.dumps(domain)) == domain != DOMAINS[name](5)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: oco.Simplex(0), ValueError, "dim"),
        (lambda: oco.Ball(2.5), TypeError, "dim"),
        (lambda: oco.Ball(2, math.nan), ValueError, "radius"),
        (lambda: oco.Reals(10**12), ValueError, "limit"),
        (lambda: oco.Box(1, 0), ValueError, "lower"),
        (lambda: oco.Box(math.nan, 0), ValueError, "lower"),
        (lambda: oco.Box([0, 0], [1, 1, 1]), ValueError, r"\(2,\) and \(3,\)"),
        (lambda: oco.ConvexSet(None, 2), TypeError, "project"),
        (
            lambda: oco.ConvexSet(lambda x: x[:1], 2).project([1, 2]),
            ValueError,
            "result of project",
        ),
        (lambda: oco.ConvexSet(lambda x: 1 / 0, 2).project([1, 2]), ZeroDivisionError, "zero"),
        (lambda: oco.Simplex(3).project([1, 2]), ValueError, r"\(3,\).*\(2,\)"),
    ],
)
def test_bad_arguments(make, error, words):
    with pytest.raises(error, match=words):
        make()


@pytest.mark.parametrize("kind", [oco.Simplex, oco.Ball, oco.L1Ball])
@pytest.mark.parametrize("dim", DIMS)
def test_a_radius_of_zero_leaves_the_origin(kind, dim, rng):
    rows = rng.normal(size=(9, dim))
    assert_array_equal(kind(dim, 0).project(rows), 0)
    assert_array_equal(kind(dim, 0).project(rows[0]), 0)
