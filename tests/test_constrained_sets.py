"""Caps and linear inequalities, against exact fractions, SciPy and stored answers."""

import itertools
import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from catalogue import DOMAINS, loss_arguments
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog, minimize, nnls
from scipy.special import xlogy

import ocofast as oco

SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)
ANY_FLOAT = st.floats(allow_nan=False, allow_infinity=False)
EPSILON = np.finfo(float).eps
CURVED = ["Squared", "Absolute", "Pinball", "Logistic", "Hinge", "LogWealth", "SquaredDistance"]


def exact_capped_projection(x, caps, radius):
    pairs = [(Fraction(value), Fraction(cap)) for value, cap in zip(x, caps, strict=True)]

    def point(threshold):
        return [min(max(value - threshold, 0), cap) for value, cap in pairs]

    kinks = sorted({end for value, cap in pairs for end in (value, value - cap)})
    excesses = [sum(point(kink)) - Fraction(radius) for kink in kinks]
    for (s, above), (t, below) in itertools.pairwise(zip(kinks, excesses, strict=True)):
        if below < 0:
            return np.array(point(s + (t - s) * above / (above - below)), float)


def as_polytope(capped):
    ones = np.ones(capped.dim)
    return oco.Polytope([ones, -ones], [capped.radius, -capped.radius], 0, capped.cap)


def test_stored_answers(shared):
    folder = shared / "expected" / "research"
    case = json.loads((folder / "capped_simplex.json").read_text())
    capped = oco.CappedSimplex(len(case["points"][0]), 1, case["k"])
    for domain in (capped, as_polytope(capped)):
        assert_allclose(domain.project(case["points"]), case["projections"], atol=1e-9)
    for case in json.loads((folder / "polytope_lp.json").read_text()):
        domain = oco.Polytope(case["A"], case["b"], 0, 1)
        assert_allclose(domain.project(case["points"]), case["projections"], atol=1e-8)
        best = oco.best_in_hindsight(domain, [case["summed_linear_loss"]])
        assert_allclose([best.loss, *best.point], [case["optimum"], *case["argmin"]], atol=1e-8)


@SEEDED
@given(
    st.lists(ANY_FLOAT, min_size=2, max_size=20),
    st.sampled_from([1e-200, 1e-9, 1.0, 3.5, 1e200]),
    st.floats(1.01, 4),
)
def test_any_point_is_projected_onto_caps_exactly(x, radius, room):
    caps = radius * room / len(x) * np.linspace(0.5, 1.5, len(x))
    domain = oco.CappedSimplex(len(x), caps, radius)
    error = domain.project(x) - exact_capped_projection(x, caps, radius)
    assert np.abs(error).max() <= 20 * EPSILON * radius
    assert as_polytope(domain).contains(as_polytope(domain).project(x))


@pytest.mark.parametrize("dim", [3, 10, 60])
@pytest.mark.parametrize("kind", [lambda capped: capped, as_polytope])
def test_hard_inputs_are_exact_to_rounding(dim, kind, rng):
    inputs = [
        np.full(dim, 1e16),
        np.full(dim, -3e200),
        1e16 + 2 * rng.integers(0, 3, dim),
        1e12 + rng.random(dim) / dim,
        np.r_[1e300, rng.random(dim - 2) / dim, -1e300],
        -(0.5 ** np.arange(dim)),
        np.sort(rng.integers(0, 3, dim)) / 7,
    ]
    for x, cap in itertools.product(inputs, (1.5 / dim, 0.5, 1.0)):
        expected = exact_capped_projection(x, [cap] * dim, 1)
        assert_allclose(kind(oco.CappedSimplex(dim, cap)).project(x), expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize(("dim", "cap"), [(49, 1 / 49), (10, 0.1), (10**6, 3e-6)])
def test_many_equal_caps_still_sum_to_the_radius(dim, cap, rng):
    domain, x = oco.CappedSimplex(dim, cap), rng.standard_normal(dim)
    learner = oco.FTRL(domain, "entropy", eta=50.0)
    learner.update(x)
    best = oco.best_in_hindsight(domain, [x]).point
    assert domain.contains([domain.project(x), learner.weights, best]).all()


def random_polytope(rng):
    """It may be flat, unbounded or degenerate, and have rows twice."""
    dim, rows = rng.integers(1, 14), rng.integers(1, 25)
    whole = rng.random() < 0.5
    A = 1.0 * rng.integers(-1, 2, (rows, dim)) if whole else rng.standard_normal((rows, dim))
    inner = rng.integers(0, 2, dim) * (1.0 if whole else rng.random(dim))
    b = A @ inner + (rng.random(rows) < rng.random()) * rng.integers(1, 3, rows)
    equal = rng.integers(0, min(rows, 3) + 1)
    A, b = np.r_[A, -A[:equal], A[:1]], np.r_[b, -A[:equal] @ inner, b[:1]]
    lower, upper = rng.choice([0, -1, -np.inf], dim), rng.choice([1, 2, np.inf], dim)
    return A, b, lower, upper


def check_random_polytope(rng):
    A, b, lower, upper = random_polytope(rng)
    units = 2.0 ** rng.choice([0, 0, -500, 40, 500], len(b))
    domain, axes = oco.Polytope(A * units[:, None], b * units, lower, upper), np.eye(len(lower))
    for x in rng.standard_normal((4, domain.dim)) * [[0.1], [3], [1e5], [1e100]]:
        w = domain.project(x)
        assert domain.contains(w)
        slack, length = np.r_[b - A @ w, upper - w, w - lower], np.abs(x).max() + 1
        binds = slack <= 1e-10 * (1 + np.abs(w).max())
        normals = np.r_[A, axes, -axes, 0 * axes[:1]][np.append(binds, True)]
        assert nnls(normals.T, (x - w) / length)[1] <= 1e-10
    for g in (rng.standard_normal(domain.dim), -A[0], 1.0 * rng.integers(-1, 2, domain.dim)):
        found = linprog(g, A, b, bounds=np.c_[lower, upper], options={"presolve": False})
        if found.status:
            with pytest.raises(ValueError, match="unbounded"):
                oco.best_in_hindsight(domain, [g])
            continue
        best = oco.best_in_hindsight(domain, [g])
        assert domain.contains(best.point)
        assert best.loss == pytest.approx(found.fun, abs=1e-8)
        assert np.linalg.norm(best.point) <= np.linalg.norm(found.x) + 1e-8
    with pytest.raises(ValueError, match="empty"):
        oco.Polytope(
            np.r_[A, -A[:2].sum(axis=0)[None]], np.r_[b, -b[:2].sum() - 1e-6], lower, upper
        )


def test_random_polytopes_meet_the_conditions_of_optimality(rng):
    for _ in range(100):
        check_random_polytope(rng)


def test_a_far_target_among_many_dense_rows(rng):
    A = rng.random((80, 180))
    domain, g = oco.Polytope(A, 0.3 * A.sum(axis=1), 0, 1), -np.ones(180)
    found = linprog(g, A, domain.b, bounds=(0, 1))
    assert_allclose(oco.best_in_hindsight(domain, [g]).point, found.x, atol=1e-7)
    assert_allclose(domain.project(-1e100 * g), found.x, atol=1e-7)


@pytest.mark.parametrize("unit", [1.0, 1e12])
def test_least_squares_is_certified_on_open_and_flat_polytopes(unit, rng):
    x = rng.standard_normal((200, 30))
    losses = oco.losses.Squared(x * np.r_[unit, np.ones(29)], x @ rng.standard_normal(30))
    flat = as_polytope(oco.CappedSimplex(30, 0.1))
    for domain in (oco.Polytope(rng.standard_normal((20, 30)), rng.random(20)), flat):
        best = oco.best_in_hindsight(domain, losses)
        assert domain.contains(best.point)
        assert best.gap <= 1e-8 * best.loss


def test_a_column_in_other_units():
    domain = oco.Polytope([[1e12, 1]], 1, lower=0)
    assert_allclose(domain.project([0, 1.001]), [0, 1], rtol=1e-15)
    assert not domain.contains([0, 1.001])
    assert_allclose(oco.best_in_hindsight(domain, [[-2e12, -1]]).point, [1e-12, 0], rtol=1e-14)
    long = oco.Polytope([[1e-12, 1]], 1, lower=0)
    assert_allclose(oco.best_in_hindsight(long, [[-2e-12, -1]]).point, [1e12, 0], rtol=1e-14)


def test_diameters(rng):
    assert oco.CappedSimplex(4, 0.5).diameter == pytest.approx(1)
    assert oco.CappedSimplex(4, 0.25).diameter == 0
    assert oco.Polytope([[1, 1, 1]], 1, lower=0).diameter == pytest.approx(2**0.5)
    assert oco.Polytope([[1, 1, 1]], 1).diameter == np.inf
    for name, dim in itertools.product(("capped_simplex", "polytope"), (2, 3, 6)):
        domain = DOMAINS[name](dim)
        points = domain.project(1e3 * rng.standard_normal((200, dim)))
        widest = np.linalg.norm(points[:, None] - points, axis=-1).max()
        assert widest <= domain.diameter * (1 + 1e-12) <= 2 * widest


def by_slsqp(domain, loss):
    sides = {"type": "ineq", "fun": lambda w: domain.b - domain.A @ w}
    start, ends = domain.project(np.ones(domain.dim)), np.c_[domain.lower, domain.upper]
    return minimize(loss, start, bounds=ends, constraints=sides, method="SLSQP", tol=1e-13).fun


def summed_loss(kind, arguments):
    losses = getattr(oco.reference.losses, kind)(*arguments)
    return lambda w: sum(loss(list(w))[0] for loss in losses)


@pytest.mark.parametrize("kind", [*CURVED, "Function"])
def test_three_descriptions_of_one_set_have_one_certified_best(kind, rng):
    capped, arguments = DOMAINS["capped_simplex"](4), loss_arguments(kind, 25, 4, rng)
    lowest = lambda g: oco.best_in_hindsight(capped, [g]).point  # noqa: E731
    domains = [
        capped,
        as_polytope(capped),
        oco.ConvexSet(capped.project, 4, minimize_linear=lowest),
    ]
    found = [oco.best_in_hindsight(each, getattr(oco.losses, kind)(*arguments)) for each in domains]
    rival = by_slsqp(domains[1], summed_loss(kind, arguments))
    for best in found:
        assert capped.contains(best.point)
        assert best.gap <= 1e-8
        assert best.loss == pytest.approx(found[0].loss, abs=1e-8)
        assert rival - 1e-3 <= best.loss <= rival + 1e-8


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_an_unbounded_polytope_with_a_column_in_other_units(unit, rng):
    """Rising weights that are not negative are sums of such weights."""
    x, y = rng.standard_normal((40, 4)) * [1, 1, 1, unit], rng.standard_normal(40)
    cone = oco.Polytope([[1, -1, 0, 0], [0, 1, -1, 0]], 0, lower=0)
    y += x @ [0.5, 0.2, 1, 1 / unit]
    best = oco.best_in_hindsight(cone, oco.losses.Squared(x, y))
    steps = np.c_[x[:, :3] @ np.tri(3), x[:, 3] / unit]
    assert best.loss == pytest.approx(nnls(steps, y)[1] ** 2, rel=1e-9)
    assert best.gap <= 1e-8 * best.loss


def test_entropy_under_caps(rng):
    domain, g = oco.CappedSimplex(5, 0.3), rng.standard_normal(5)
    learner = oco.FTRL(domain, "entropy", eta=2.0)
    learner.update(g)

    def objective(w):
        return g @ w + xlogy(w, w).sum() / 2

    assert objective(learner.weights) == pytest.approx(by_slsqp(as_polytope(domain), objective))
    # Those behind a capped leader underflow together, and still share the rest.
    learner = oco.FTRL(oco.CappedSimplex(4, 0.5), "entropy", eta=1.0, start=[1, 1, 1, 0])
    learner.update([0, 1e4, 1e4 + 1, -5])
    assert_allclose(learner.weights, [0.5, 0.5 / (1 + np.exp(-1)), 0.5 / (1 + np.e), 0])


@pytest.mark.parametrize("name", ["capped_simplex", "polytope"])
def test_regret_is_within_each_bound(name, rng):
    domain, x = DOMAINS[name](5), rng.standard_normal((300, 5)) + np.linspace(0, 0.3, 5)
    learners = [kind(domain) for kind in (oco.OGD, oco.FTL, oco.FTRL, oco.ONS)]
    if name == "capped_simplex":
        learners += [oco.FTRL(domain, "entropy", eta) for eta in (None, 0.01, 30.0)]
    for learner in learners:
        result = oco.run(learner, x, record="weights")
        assert domain.contains(result.weights).all()
        assert result.regret <= result.bound + 1e-9


@pytest.mark.parametrize("kind", ["Squared", "Absolute"])
def test_exact_leaders_are_the_best_so_far(kind, rng):
    capped, arguments = DOMAINS["capped_simplex"](3), loss_arguments(kind, 5, 3, rng)
    losses = getattr(oco.losses, kind)(*arguments)
    played = [oco.run(oco.FTL(d), losses, record="weights") for d in (capped, as_polytope(capped))]
    assert_allclose(played[0].weights, played[1].weights, atol=1e-6)
    learner, twin = (lib.FTRL(capped, "entropy", 2.0, exact=True) for lib in (oco, oco.reference))
    oco.run(learner, losses)
    oco.reference.run(twin, getattr(oco.reference.losses, kind)(*arguments))
    assert_allclose(learner.weights, twin.weights, atol=1e-5)


@pytest.mark.parametrize("eta", [0.3, 30.0])
def test_newton_steps_leave_the_vertices_of_equal_caps(eta, rng):
    """There no coordinate is free to tell the multiplier."""
    capped, x = oco.CappedSimplex(8, 0.25), rng.standard_normal((40, 8))
    sets = (capped, oco.ConvexSet(capped.project, 8))
    ours, iterated = (
        oco.run(oco.ONS(each, eta), x - x.mean(axis=1, keepdims=True), record="weights").weights
        for each in sets
    )
    assert_allclose(ours, iterated, atol=1e-9)


def test_ties_go_to_the_least_norm():
    capped = oco.CappedSimplex(4, [0.5, 0.1, 0.6, 0.6])
    for domain in (capped, as_polytope(capped)):
        assert_allclose(oco.best_in_hindsight(domain, [[1, 2, 2, 2]]).point, [0.5, 0.1, 0.2, 0.2])


def test_a_bandit_leaves_alone_what_cannot_move(rng):
    for domain in (
        oco.CappedSimplex(4, [0.6, 0, 0.6, 0.6]),
        oco.Polytope([[1] * 4], 1, 0, [1, 0, 1, 1]),
    ):
        result = oco.run(oco.BanditGD(domain), rng.random((200, 4)), rng=0)
        assert domain.contains(result.actions).all()


def test_labels_and_containers():
    A = pd.DataFrame([[1, 2], [3, 0]], ["risk", "size"], ["ore", "oil"])
    b, upper = pd.Series({"size": 1.5, "risk": 2}), pd.Series({"oil": 0.9, "ore": 5})
    domain = pickle.loads(pickle.dumps(oco.Polytope(A, b, upper=upper)))
    assert domain == oco.Polytope(sp.csr_array(A.to_numpy()), [[2], [1.5]], upper=[5, 0.9])
    assert_allclose(domain.project(pd.Series({"oil": 0.0, "ore": 4.0}))[["ore", "oil"]], [0.5, 0])
    learner = oco.OGD(oco.CappedSimplex(2, upper), eta=9.0)
    learner.update(pd.Series({"ore": 1.0, "oil": 0.0}))
    assert_allclose(learner.weights, [0.9, 0.1])
    assert_array_equal(oco.Polytope(np.empty((0, 2)), [], 0, 1).project([2, -1]), [1, 0])


def on_square(minimize_linear):
    square = oco.ConvexSet(lambda x: np.clip(x, -1, 1), 2, minimize_linear=minimize_linear)
    return oco.run(oco.OGD(square, eta=1.0), [[1.0, -2.0]]).regret


def test_a_users_linear_minimizer():
    assert on_square(lambda g: -np.sign(g)) == 3


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: oco.CappedSimplex(3, 0.3), ValueError, "caps sum to 0.899"),
        (lambda: oco.CappedSimplex(2, [2, -1]), ValueError, "cap must not be negative"),
        (lambda: oco.CappedSimplex(2, np.nan), ValueError, "NaN"),
        (lambda: oco.CappedSimplex(2, [1, 1, 1]), ValueError, r"\(2,\), not \(3,\)"),
        (lambda: oco.FTRL(oco.CappedSimplex(2, 0.6), "entropy", start=[1, 0]), ValueError, "start"),
        (lambda: oco.Polytope([[1, 1]], -1, lower=0), ValueError, "empty"),
        (lambda: oco.Polytope([[0, 0]], -1), ValueError, "empty"),
        (lambda: oco.Polytope([[1, 1]], -np.inf), ValueError, "empty"),
        (lambda: oco.Polytope([[1, 1], [1, np.inf]], 1), ValueError, "row 1"),
        (lambda: oco.Polytope([[1, 1]], np.nan), ValueError, "b must not be NaN"),
        (lambda: oco.Polytope([[1, 1]], [1, 1]), ValueError, r"b must .*\(1,\)"),
        (lambda: oco.Polytope([1, 1], 1), ValueError, "A must have shape"),
        (lambda: oco.Polytope(sp.eye_array(10**5), 1), ValueError, "limit"),
        (lambda: oco.BanditGD(as_polytope(oco.CappedSimplex(3, 0.5))), ValueError, "flat"),
        (lambda: on_square(3), TypeError, "minimize_linear"),
        (lambda: on_square(np.sign), ValueError, "lower point"),
        (lambda: on_square(lambda g: -2 * np.sign(g)), ValueError, "outside"),
    ],
)
def test_bad_arguments(make, error, words):
    with pytest.raises(error, match=words):
        make()
