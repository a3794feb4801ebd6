"""Gaps hold, and are small, for long rows, inexact projections and ill-conditioned functions."""

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

import ocofast as oco
from ocofast import best_in_hindsight
from ocofast._solvers.certificate import certify
from ocofast._solvers.problem import Problem
from ocofast.losses import Absolute, Function, Hinge, Logistic, Pinball, Squared
from ocofast.losses._terms import Term

ROOMY = [oco.Reals(3), oco.Ball(3, 50), oco.L1Ball(3, 50), oco.Box([-50] * 3, 50)]


@pytest.mark.parametrize("length", [1e6, 1e12, 1e15])
@pytest.mark.parametrize("domain", ROOMY, ids=repr)
@pytest.mark.parametrize("loss", [Hinge, Logistic])
def test_a_long_row_on_its_right_side_changes_nothing(rng, loss, domain, length):
    x = rng.normal(size=(40, 3))
    y = x.sum(axis=1) + rng.normal(size=40) > 0
    without = best_in_hindsight(domain, loss(x, y))
    best = best_in_hindsight(domain, loss(np.vstack([x, length * without.point]), [*y, True]))
    assert best.loss == pytest.approx(without.loss, rel=1e-9)
    assert best.gap < 1e-7


@pytest.mark.parametrize("domain", ROOMY, ids=repr)
@pytest.mark.parametrize("loss", [Absolute, Squared, lambda x, y: Pinball(x, y, 0.3)])
def test_a_long_row_of_a_regression_is_a_constraint(rng, loss, domain):
    x, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    tied = best_in_hindsight(oco.Reals(2), loss(x @ [[1, 0], [1, 0], [0, 1]], y))
    best = best_in_hindsight(domain, loss(np.vstack([x, [1e9, -1e9, 0]]), [*y, 0]))
    assert best.loss == pytest.approx(tied.loss, rel=1e-7)
    assert best.gap < 1e-5


def test_the_leader_learns_past_a_long_row():
    losses, learner = Hinge([[0.5], [1e8], [0.25]], [1, 1, 1]), oco.FTL(oco.Box(-9, 9))
    result = oco.run(learner, losses)
    assert learner.weights == pytest.approx(4)
    assert result.regret == pytest.approx(1.5)


@pytest.mark.parametrize("seed", range(6))
def test_a_kinked_function_of_nearly_equal_columns(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(5, 1)) + 1e-5 * rng.normal(size=(5, 4)), rng.normal(size=5)
    function = Function(lambda t, w: (np.abs(x @ w - y).sum(), np.sign(x @ w - y) @ x), 1)
    best, exact = (best_in_hindsight(oco.Reals(4), each) for each in (function, Absolute(x, y)))
    assert best.loss - best.gap <= exact.loss + exact.gap
    assert best.gap < 1e-6


def nearby(fault):
    """The simplex, by a projection that goes wrong beyond a distance of 30."""
    return oco.ConvexSet(
        lambda w: oco.Simplex(4).project(w) if np.abs(w).max() < 30 else fault(w), 4, 2
    )


@pytest.mark.parametrize("fault", [np.zeros_like, np.copy, lambda w: np.eye(4)[1], lambda w: None])
def test_far_projections_prove_nothing(rng, fault):
    x, y = rng.normal(size=(20, 4)), 100 * rng.normal(size=20)
    function = Function(lambda t, w: (np.abs(x @ w - y).sum(), np.sign(x @ w - y) @ x), 1)
    level = [[1.0, 1.000001, 1.000002, 3.0]]
    for losses in (
        level,
        Squared(x, y),
        Hinge(x, y > 0),
        oco.losses.SquaredDistance(x + 99),
        function,
    ):
        best, exact = (best_in_hindsight(each, losses) for each in (nearby(fault), oco.Simplex(4)))
        assert best.loss == pytest.approx(exact.loss, rel=1e-8)
        assert best.gap < 1e-7 * exact.loss


@pytest.mark.parametrize("diameter", [2.0, 1e6, np.inf])
def test_a_polytope_that_slsqp_projects_on(rng, diameter):
    rows, costs = rng.random((2, 4)), -rng.random(4)

    def project(v):
        limits = {"type": "ineq", "fun": lambda w: 0.5 - rows @ w, "jac": lambda w: -rows}
        options = {"jac": True, "bounds": [(0, 1)] * 4, "constraints": limits}
        return minimize(lambda w: (np.sum((w - v) ** 2) / 2, w - v), np.zeros(4), **options).x

    result = oco.run(oco.OGD(oco.ConvexSet(project, 4, diameter), 0.1), [costs] * 3)
    least = 3 * linprog(costs, rows, [0.5, 0.5], bounds=(0, 1)).fun
    assert result.regret == pytest.approx(result.total_loss - least, rel=1e-7)


@pytest.mark.parametrize("inner", [oco.Ball(3), oco.Box([0] * 3, np.inf)], ids=repr)
@pytest.mark.parametrize("loss", [Logistic, Hinge])
def test_a_set_needs_no_diameter_for_its_regret(rng, loss, inner):
    x = rng.normal(size=(30, 3))
    losses = loss(x, x @ [3, -3, 1] + 2 * rng.normal(size=30) > 0)
    mine, ours = (
        oco.run(oco.OGD(d, 0.1), losses) for d in (oco.ConvexSet(inner.project, 3), inner)
    )
    assert mine.regret == pytest.approx(ours.regret, abs=1e-5)


def test_a_function_of_hundreds_of_free_coordinates(rng):
    x = rng.normal(size=(3, 210))
    function = Function(lambda t, w: (np.cosh(w - x[t]).sum(), np.sinh(w - x[t])), 3)
    best = best_in_hindsight(oco.Reals(210), function)
    assert best.loss == pytest.approx(np.sqrt(np.exp(x).sum(axis=0) * np.exp(-x).sum(axis=0)).sum())
    assert best.gap < 1e-6


def test_chunks_are_joined_once(rng, monkeypatch):
    copied, join = [], Term.joined

    def counted(*terms):
        copied.append(sum(len(term.x) for term in terms))
        return join(*terms)

    monkeypatch.setattr(Term, "joined", counted)
    x, y = rng.normal(size=(200, 3)), rng.random(200) < 0.5
    chunks = (Logistic(x[t : t + 2], y[t : t + 2]) for t in range(0, 200, 2))
    whole = best_in_hindsight(oco.Ball(3), Logistic(x, y))
    assert best_in_hindsight(oco.Ball(3), chunks).loss == whole.loss
    assert copied == [200]


@pytest.mark.parametrize("seed", range(4))
def test_functions_whose_tangents_repeat_or_dwarf_their_set(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(4, 6)), rng.normal(size=4)
    hinge = Function(lambda t, w: (max(1 - x[t] @ w, 0.0), -x[t] * (x[t] @ w < 1)), 4)
    steep = Function(
        lambda t, w: (abs(1e4 * x[t] @ w - y[t]), 1e4 * np.sign(1e4 * x[t] @ w - y[t]) * x[t]), 4
    )
    simplex = oco.ConvexSet(oco.Simplex(6).project, 6, 2)
    for best, exact in [
        (
            best_in_hindsight(oco.Ball(6), hinge),
            best_in_hindsight(oco.Ball(6), Hinge(x, np.ones(4))),
        ),
        (
            best_in_hindsight(simplex, steep),
            best_in_hindsight(oco.Simplex(6), Absolute(1e4 * x, y)),
        ),
    ]:
        assert best.loss - best.gap <= exact.loss + exact.gap
        assert best.gap <= 1e-7 * (1 + best.loss)


def test_entropy_on_a_box_proves_nothing_of_a_point_with_the_wrong_sum():
    """The loss `sum w ln w` is least at 1 / e, though its gradient is level wherever `w` is."""
    problem = Problem((), np.zeros(3), np.zeros(3), prior=np.ones(3), entropy=1.0)
    found = certify(problem, oco.Box(np.zeros(3), 2.0), np.ones(3), ())
    assert found.floor == pytest.approx(-3 / np.e)
