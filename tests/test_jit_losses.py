"""Users' compiled losses, beside the built-in ones and other people's solvers."""

import math
import pickle

import numpy as np
import pytest
from catalogue import DOMAINS
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import ocofast as oco
from ocofast import losses

pytest.importorskip("numba")
jit = oco.jit


@jit.loss
def Squared(p, y):
    return (p - y) ** 2, 2 * (p - y)


@jit.loss
def Absolute(p, y):
    return abs(p - y), np.sign(p - y)


@jit.loss
def Hinge(p, y):
    return (1 - y * p, -y) if y * p < 1 else (0.0, 0.0)


@jit.loss
def Logistic(p, y):
    return math.log1p(math.exp(-y * p)), -y / (1 + math.exp(y * p))


@jit.loss
def Huber(p, y):
    r = p - y
    return (r * r / 2, r) if abs(r) <= 1 else (abs(r) - 0.5, np.sign(r))


@jit.loss
def Poisson(p, y):
    if y < 0:
        raise ValueError("a negative count")
    return math.exp(p) - y * p, math.exp(p) - y


@jit.loss
def Elastic(p, y):
    return abs(p - y) + (p - y) ** 2, np.sign(p - y) + 2 * (p - y)


def data(rng, rounds=200, dim=4, labels=False):
    x = rng.standard_normal((rounds, dim))
    y = x @ rng.standard_normal(dim) + rng.standard_normal(rounds)
    return x, np.sign(y) if labels else y


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("ours", [Squared, Absolute, Hinge, Logistic])
def test_regret_is_that_of_the_built_in_twin(ours, domain, rng):
    (x, y), space = data(rng, labels=ours in (Hinge, Logistic)), DOMAINS[domain](4)
    twins = ours(x, y), getattr(losses, ours.__name__)(x, y)
    found, expected = (oco.run(oco.OGD(space, 0.05), each) for each in twins)
    assert_allclose(found.losses, expected.losses, atol=1e-11)
    assert abs(found.regret - expected.regret) <= found.best.gap + expected.best.gap + 1e-11
    assert found.best.gap <= max(1e-8 * found.best.loss, 100 * expected.best.gap)


def test_every_way_of_playing_takes_it(rng):
    (x, y), ball = data(rng, 30), oco.Ball(4)
    for learner, table in [
        (oco.OGD(ball, np.linspace(0.01, 0.1, 11)), x),
        (oco.AdaGrad(oco.Reals(4), 0.1), sparse.csr_array(x)),
        (oco.Ensemble([oco.OGD(ball), oco.FTRL(ball)]), x),
        (oco.Delayed(oco.FTL(ball), 2), x),
        (oco.BanditGD(ball, loss_range=(0, 200)), x),
    ]:
        expected = oco.run(learner.copy(), losses.Squared(table, y), rng=0).losses
        assert_allclose(oco.run(learner, Squared(table, y), rng=0).losses, expected, atol=1e-6)

    live, whole, rounds = oco.OGD(ball), oco.OGD(ball), pickle.loads(pickle.dumps(Huber(x, y)))
    for t in range(30):
        live.update(rounds[t])
    oco.run(whole, Huber(x, y))
    assert_allclose(live.weights, whole.weights)


def test_a_study_takes_it():
    class Stream:
        def __init__(self, kind):
            self.kind = kind

        def draw(self, rng, start, shape):
            return self.kind(*data(rng, *shape))

    options = {"rounds": 50, "replicas": 9, "checkpoints": [20, 50], "rng": 0}
    found, expected = (
        oco.simulate(oco.OGD(oco.Ball(3)), Stream(kind), **options).regret_curve
        for kind in (Squared, losses.Squared)
    )
    assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-6, 1, 30, 1e5])
def test_huber_agrees_with_scipy_in_any_unit(unit, rng):
    x, y = data(rng)
    best = oco.best_in_hindsight(oco.Reals(4), Huber(x, unit * y))
    start = np.linalg.lstsq(x, unit * y, rcond=None)[0]
    theirs = optimize.least_squares(lambda w: x @ w - unit * y, start, loss="huber").cost
    assert theirs * (1 - 1e-2) <= best.loss <= theirs * (1 + 1e-12)
    assert best.gap <= 1e-8 * best.loss


def test_poisson_agrees_with_scikit_learn(rng):
    from sklearn.linear_model import PoissonRegressor

    x, y = data(rng)
    y = rng.poisson(np.exp(y / 2))
    best = oco.best_in_hindsight(oco.Reals(4), Poisson(x, y))
    model = PoissonRegressor(alpha=0, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    assert_allclose(best.point, model.fit(x, y).coef_, rtol=1e-7)
    assert best.gap <= 1e-9 * abs(best.loss)


@pytest.mark.parametrize("domain", [oco.Reals(4), oco.Simplex(4)])
def test_a_loss_with_kinks_and_curvature_is_the_sum_of_its_parts(domain, rng):
    x, y = data(rng)
    best = oco.best_in_hindsight(domain, Elastic(x, y))
    expected = oco.best_in_hindsight(domain, [losses.Absolute(x, y), losses.Squared(x, y)])
    assert best.loss - best.gap - 1e-11 <= expected.loss <= best.loss + 1e-11
    assert best.gap <= 1e-8 * best.loss


@pytest.mark.parametrize("kind", [Huber, Absolute, Hinge, Logistic])
def test_an_exact_fit_has_a_regret(kind, rng):
    x = rng.standard_normal((50, 3))
    y = x @ [1, -2, 0.5]
    result = oco.run(
        oco.OGD(oco.Reals(3), 0.1), kind(x, np.sign(y) if kind in (Hinge, Logistic) else y)
    )
    assert result.regret == pytest.approx(result.total_loss, abs=1e-9)


def test_a_loss_may_have_no_value_at_the_origin(rng):
    Growth, x = jit.loss(lambda p, y: (-math.log(p), -1 / p)), 0.5 + rng.random((50, 3))
    found, expected = (
        oco.best_in_hindsight(oco.Ball(3), each).loss
        for each in (Growth(x, np.zeros(50)), losses.LogWealth(x))
    )
    assert found == pytest.approx(expected, rel=1e-9)
    with pytest.raises(ValueError, match=r"no point of .* has a finite value"):
        oco.best_in_hindsight(oco.Ball(1), Growth([1, -1], [0, 0]))


def test_a_distant_kink_is_found_and_an_endless_fall_is_refused():
    Distant = jit.loss(lambda p, y: (abs(p - 1e4), np.sign(p - 1e4) if y else 1.0))
    assert oco.best_in_hindsight(oco.Reals(1), Distant([1], [1])).point == pytest.approx(1e4)
    with pytest.raises(ValueError, match="unbounded"):
        oco.best_in_hindsight(oco.Reals(1), jit.loss(lambda p, y: (p * y, y))([1], [1]))


@pytest.mark.parametrize(
    "function",
    [
        lambda p, y: (math.log(1 + (p - y) ** 2), 2 * (p - y) / (1 + (p - y) ** 2)),
        lambda p, y: ((p - y) ** 2 / 2, 2 * (p - y)),
        lambda p, y: ((p - y) ** 2, p - y),
    ],
)
def test_no_regret_is_reported_without_convexity_or_the_true_slope(function, rng):
    result = oco.run(oco.OGD(oco.Ball(4)), jit.loss(function)(*data(rng)))
    with pytest.raises(ValueError, match="must be convex in p and return its true slope"):
        _ = result.regret


def test_faults_name_the_function_and_the_round():
    x, y = np.ones((9, 1)), np.arange(9.0)
    for learner in (oco.OGD(oco.Ball(1)), oco.OGD(oco.Ball(1), [0.1] * 9)):
        with pytest.raises(ValueError, match=r"Poisson \(.*a negative count.*y=-1 in round 5"):
            oco.run(learner, Poisson(x, 4 - y))
        assert learner.rounds == 0
    with pytest.raises(ValueError, match="y of the losses must be finite, but round 2"):
        oco.run(learner, Hinge(x, np.where(y == 2, np.nan, y)))
    with pytest.raises(ValueError, match=r"Poisson .* range error"):
        Poisson(x, y).total([1e4])
    with pytest.raises(TypeError, match=r"must take \(p, y\)"):
        jit.loss(lambda p: (p, 1))
    with pytest.raises(TypeError, match=r"must return \(value, slope\)"):
        jit.loss(lambda p, y: p)(x, y)
