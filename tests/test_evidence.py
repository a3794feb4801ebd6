"""What a run shows to be false is refused, and what only rounding disturbs is not."""

import pickle

import numpy as np
import pytest

import ocofast as oco
from ocofast._solvers import interior, linear
from ocofast.losses import Absolute, Function, Squared


@pytest.mark.parametrize("dim", [2, 200])
def test_an_understated_diameter_is_refused(rng, dim):
    learner = oco.OGD(oco.ConvexSet(oco.Ball(dim).project, dim, diameter=1.5))
    there_and_back = np.repeat([1.0, -1.0], 50)[:, None] * rng.random(dim)
    with pytest.raises(ValueError, match=r"diameter is 1\.5, but .* apart"):
        oco.run(learner, there_and_back)
    assert not learner.weights.any()


def test_an_exact_diameter_survives_single_precision(rng):
    def project(w):
        return (1e5 + oco.Ball(2).project(w - 1e5)).astype(np.float32)

    points = oco.ConvexSet(project, 2, diameter=2).project(1e5 + 9 * rng.normal(size=(500, 2)))
    assert np.linalg.norm(points - points[:, None], axis=2).max() > 2.002


class Drifting:
    """Gradient descent that forgets to project."""

    def __init__(self, domain):
        self.domain, self.weights = domain, domain.project(np.zeros(domain.dim))

    def update(self, gradient):
        self.weights = self.weights - 0.3 * gradient


@pytest.mark.parametrize(
    "domain",
    [oco.Ball(2), oco.Box([-1, 0], [1, 1e9]), oco.ConvexSet(oco.L1Ball(2).project, 2)],
    ids=lambda domain: type(domain).__name__,
)
@pytest.mark.parametrize("losses", [[[1.0, 0]] * 9, Function(lambda t, w: (w[0], [1, 0]), 9)])
def test_a_learner_outside_its_domain_has_no_regret(domain, losses):
    result = oco.run(Drifting(domain), losses, checkpoints=[9])
    for each in (result, pickle.loads(pickle.dumps(result))):
        assert each.best.loss == pytest.approx(-9)
        assert "round 4 lie outside" in repr(each)
        for name in ("regret", "regret_curve"):
            with pytest.raises(ValueError, match="Drifting in round 4 lie outside"):
                getattr(each, name)


def test_nor_has_it_in_an_ensemble_or_a_simulation():
    ball = oco.Ball(2)
    result = oco.run(oco.Ensemble([Drifting(ball), oco.OGD(ball)]), np.ones((9, 2)))
    with pytest.raises(ValueError, match="outside"):
        _ = result.regret
    with pytest.raises(ValueError, match="outside"):
        oco.simulate(Drifting(ball), oco.streams.Uniform(), rounds=30, replicas=2, rng=0)


@pytest.mark.parametrize(
    "domain", [oco.Simplex(500), oco.Ball(3, 1e-9), oco.L1Ball(3, 1e9), oco.Box([0.1, 0], 0.7)]
)
def test_single_precision_is_not_outside(rng, domain):
    class Rounded(Drifting):
        def update(self, gradient):
            step = domain.diameter * gradient
            self.weights = domain.project(self.weights - step).astype(np.float32)

    result = oco.run(Rounded(domain), rng.normal(size=(200, domain.dim)))
    assert result.regret == result.total_loss - result.best.loss


@pytest.mark.parametrize("slope", [0.0, 1.0])
def test_a_false_gradient_is_refuted_by_the_recorded_losses(slope):
    function = Function(lambda t, w: (np.sum((w - 0.3) ** 2), np.full(3, slope)), 200)
    bandit = oco.BanditGD(oco.Ball(3), loss_range=(0, 5))
    result = oco.run(bandit, function, rng=1, checkpoints=[100])
    for each in (result, pickle.loads(pickle.dumps(result))):
        assert "total_loss" in repr(each)
        for name in ("best", "regret", "regret_curve"):
            with pytest.raises(ValueError, match="true gradient"):
                getattr(each, name)


def test_a_false_projection_is_refuted_by_the_point_that_was_played():
    def project(w):
        """Onto two intervals, which together are not convex."""
        return np.clip(w, -1, 1) if w[0] > -50 else np.clip(w, -100, -99)

    result = oco.run(oco.OGD(oco.ConvexSet(project, 1), eta=200.0), [[1.0]] * 3)
    with pytest.raises(ValueError, match=r"summed loss -300, below the -3 "):
        _ = result.regret


def squared_error(y):
    return lambda t, w: ((w[0] - y) ** 2, 2 * (w - y))


@pytest.mark.parametrize("make", [oco.FTL, lambda domain: oco.FTRL(domain, eta=1.0, exact=True)])
def test_a_leader_notices_that_an_earlier_function_has_changed(make):
    learner, target = make(oco.Box(-5, 5)), [2.0]
    learner.update(Function(lambda t, w: squared_error(target[0])(t, w), 1))
    before, target[0] = learner.weights, -2.0  # the value at the origin stays the same
    for later in (Function(squared_error(1.0), 1), Squared([1.0], 1.0)):
        with pytest.raises(ValueError, match="another answer"):
            learner.update(later)
    assert (learner.weights, learner.rounds) == (before, 1)


def test_so_does_the_best_point_of_a_generator():
    bound = (Function(squared_error(y), 1) for y in (1.0, 5.0))
    assert oco.best_in_hindsight(oco.Reals(1), bound).point == pytest.approx(3)
    late = (Function(lambda t, w: squared_error(y)(t, w), 1) for y in (1.0, 5.0))  # noqa: B023
    with pytest.raises(ValueError, match="another answer"):
        oco.best_in_hindsight(oco.Reals(1), late)


@pytest.fixture
def failing(monkeypatch):
    """Solvers that have no time to finish."""
    monkeypatch.setattr(interior, "MAX_STEPS", 1)
    monkeypatch.setattr(linear, "MAX_STEPS", 0)


def test_a_failed_solve_leaves_only_its_bracket(rng, failing):
    losses = Absolute(rng.normal(size=(30, 3)), rng.normal(size=30))
    result = oco.run(oco.OGD(oco.Reals(3), 0.1), losses, checkpoints=[20])
    for each in (result, pickle.loads(pickle.dumps(result))):
        with pytest.raises(ValueError, match=r"lies in \[.*result\.best"):
            _ = each.regret
        with pytest.raises(ValueError, match="at a checkpoint"):
            _ = each.regret_curve
        assert each.best.gap > 0.01
        assert each.bound is None
        assert "no regret" in repr(each)


def test_nothing_else_uses_a_failed_solve(rng, failing):
    leader = oco.FTL(oco.Ball(3))
    with pytest.raises(ValueError, match="could not prove a leader after round"):
        oco.run(leader, Absolute(rng.normal(size=(9, 3)), rng.normal(size=9)))
    assert leader.rounds == 0
    learner = oco.OGD(oco.ConvexSet(oco.Simplex(3).project, 3, 2))
    result = oco.run(learner.copy(), rng.random((9, 3)), checkpoints=[5])
    study = oco.simulate(learner, oco.streams.Uniform(), rounds=5, replicas=2, rng=0)
    for read in (lambda: result.regret, lambda: result.regret_curve, lambda: study.regret):
        with pytest.raises(ValueError, match="the solver"):
            read()
