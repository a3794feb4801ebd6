import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast import best_in_hindsight, curvature, gradient_descent
from ocofast.losses import (
    Absolute,
    Adversary,
    Function,
    Hinge,
    Logistic,
    LogWealth,
    Pinball,
    Squared,
    SquaredDistance,
)


@pytest.fixture
def data(rng):
    x = rng.normal(size=(80, 3)) * [1, 2, 3]
    return x, x @ [1.0, -0.5, 0.2] + rng.normal(size=80)


def test_curvature_is_the_range_of_the_hessian(data):
    x, y = data
    low, *_, high = np.linalg.eigvalsh(x.T @ x)
    assert_allclose(curvature(Squared(x, y)), [2 * low, 2 * high, low / high])
    assert_allclose(curvature(Logistic(x, y > 0)), [0, high / 4, 0])
    assert curvature(SquaredDistance(x)) == (80, 80, 1)
    assert curvature(x) == curvature(Squared(x[:0], y[:0])) == (0, 0, 0)
    assert curvature(Absolute(x, y)) == curvature(LogWealth(np.abs(x))) == (0, np.inf, 0)


def test_collinear_or_too_few_rows_are_not_strongly_convex(data, rng):
    x, y = data
    assert curvature(Squared(np.column_stack([x, x[:, 0] - x[:, 1]]), y)).strong_convexity == 0
    wide = rng.normal(size=(2, 100_000))
    assert_allclose(curvature(Squared(wide, y[:2])), [0, 2 * np.linalg.norm(wide, 2) ** 2, 0])


def test_the_curvature_of_a_function_is_unknown():
    with pytest.raises(ValueError, match="Function"):
        curvature(Function(lambda t, w: (0, w), 1))


@pytest.mark.parametrize("domain", [oco.Reals(3), oco.Ball(3, 0.5), oco.Simplex(3)], ids=repr)
def test_the_excess_loss_falls_at_the_rate_of_gamma(data, domain):
    losses = Squared(*data)
    excess = gradient_descent(losses, [5, 5, 5], steps=60, domain=domain).losses
    excess -= best_in_hindsight(domain, losses).loss
    rate = 1 - curvature(losses).gamma
    assert (excess[1:] <= rate * excess[:-1] + 1e-10).all()
    if isinstance(domain, oco.Reals):  # the distance falls at that very rate in the end
        assert excess[-1] / excess[-2] == pytest.approx(rate**2, rel=1e-3)


def test_steps_follow_the_schedule():
    result = gradient_descent(lambda w: (w[0], [1.0]), 0.0, eta=6.0, decay=1, steps=3)
    assert_allclose(result.losses, [0, -6, -9, -11])


def test_the_best_iterate_is_returned_and_not_the_last():
    result = gradient_descent(lambda w: (abs(w[0]), np.sign(w)), [1.25], eta=1.0, steps=2)
    assert (result.point[0], result.loss, result.losses[-1]) == (0.25, 0.25, 0.75)


def test_without_steps_the_start_is_only_projected():
    start = np.array([3.0, 4.0])
    result = gradient_descent([[1.0, 0.0]], start, steps=0, domain=oco.Ball(2))
    assert_allclose(result.point, [0.6, 0.8])
    assert_array_equal(start, [3, 4])


@pytest.mark.parametrize("unit", [1e-100, 1.0, 1e100])
def test_backtracking_finds_its_own_scale(data, unit):
    x, y = data
    result = gradient_descent(
        lambda w: (unit * np.sum((x @ w - y) ** 2), 2 * unit * (x @ w - y) @ x), np.zeros(3)
    )
    assert_allclose(result.point, np.linalg.lstsq(x, y, rcond=None)[0], atol=1e-7)


@pytest.mark.parametrize(
    ("make", "domain", "tolerance"),
    [
        (lambda x, y: Logistic(x, y > 0), oco.Reals(3), 1e-9),
        (lambda x, y: SquaredDistance(x), oco.L1Ball(3, 0.1), 1e-12),
        (
            lambda x, y: LogWealth(np.abs(x) * (np.arange(80)[:, None] % 3 == range(3))),
            oco.Simplex(3),
            1e-9,
        ),
        (lambda x, y: x, oco.Ball(3), 1e-12),
        (
            lambda x, y: Function(lambda t, w: (np.exp(w).sum() - w.sum(), np.expm1(w)), 2),
            oco.Reals(3),
            1e-9,
        ),
        (Absolute, oco.Reals(3), 1e-3),
        (lambda x, y: Pinball(x, y, 0.9), oco.Box([0, 0, 0], 1), 1e-3),
        (lambda x, y: Hinge(x, y > 0), oco.Ball(3), 1e-3),
    ],
)
def test_the_default_step_reaches_the_minimum(data, make, domain, tolerance):
    losses = make(*data)
    result = gradient_descent(losses, [0.5, 0.4, 0.3], domain=domain)
    assert domain.contains(result.point)
    assert result.loss == pytest.approx(best_in_hindsight(domain, losses).loss, rel=tolerance)


def test_a_start_at_a_kink_is_left():
    result = gradient_descent(Pinball(np.eye(2), [0.0, 1.0], 0.9), [0.0, 0.0])
    assert result.loss < 0.01


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"eta": 1.0}, ValueError, "eta too large"),
        ({"eta": 0}, ValueError, "eta"),
        ({"decay": 0.5}, ValueError, "decay needs an eta"),
        ({"steps": -1}, ValueError, "steps"),
        ({"start": [0, np.nan, 0]}, ValueError, "start"),
        ({"start": [0, 0]}, ValueError, "dimension 2"),
        ({"domain": oco.Ball(2)}, ValueError, "start"),
        ({"objective": lambda w: 1.0}, TypeError, r"\(value, gradient\)"),
        ({"objective": Adversary(lambda t, w: w, 2)}, ValueError, "Adversary"),
        ({"objective": LogWealth([[1, 1, 1]])}, ValueError, "positive"),
    ],
)
def test_bad_input_is_named(data, change, error, message):
    with pytest.raises(error, match=message):
        gradient_descent(**{"objective": Squared(*data), "start": np.zeros(3), **change})
