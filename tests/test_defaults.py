"""Default learners on awkward but ordinary data: offsets, small targets, and flat directions."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from catalogue import DOMAINS
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco
from ocofast import reference
from ocofast.losses import Absolute, Function, Linear, Pinball, Squared
from ocofast.reference.domains import twin

ADAPTIVE = {
    "OGD": lambda lib, domain: lib.OGD(domain),
    "FTRL": lambda lib, domain: lib.FTRL(domain),
    "ONS": lambda lib, domain: lib.ONS(domain),
}


def dyadic(rng, rounds, dim):
    """Losses to which an offset can be added without rounding. The first expert is best."""
    return (rng.integers(0, 64, (rounds, dim)) + 16 * (np.arange(dim) > 0)) / 64


@pytest.mark.parametrize("name", ADAPTIVE)
@pytest.mark.parametrize("dim", [2, 5, 19])
@pytest.mark.parametrize("size", [1e3, 1e9])
def test_an_offset_that_varies_changes_neither_play_nor_bound(name, dim, size, rng):
    x, offsets = dyadic(rng, 400, dim), np.round(size * rng.normal(size=(400, 1)))
    plain, shifted = (
        oco.run(ADAPTIVE[name](oco, oco.Simplex(dim, 2.0)), table, record="weights")
        for table in (x, x + offsets)
    )
    assert_allclose(shifted.weights, plain.weights, atol=1e-12)
    assert shifted.bound == pytest.approx(plain.bound, abs=1e-3)
    assert shifted.regret == pytest.approx(plain.regret, abs=1e-3)
    assert shifted.regret <= shifted.bound


@pytest.mark.parametrize("name", ADAPTIVE)
@pytest.mark.parametrize("lib", [oco, reference])
def test_equal_losses_teach_nothing(name, lib):
    learner, fresh = (ADAPTIVE[name](lib, oco.Simplex(3)) for _ in range(2))
    learner.update([0.1] * 3)
    fresh.update([0.0] * 3)
    assert_allclose(learner.weights, 1 / 3)
    for each in (learner, fresh):
        each.update([1e-30, 0, 0])
    assert_allclose(learner.weights, fresh.weights)


def test_the_bound_of_descent_is_in_the_centred_gradients(rng):
    x = dyadic(rng, 100, 4)
    expected = 2 * np.linalg.norm(x - x.mean(axis=1, keepdims=True))
    assert oco.run(oco.OGD(oco.Simplex(4)), x + 1e6).bound == pytest.approx(expected)


@pytest.mark.parametrize("regularizer", ["euclidean", "entropy"])
@pytest.mark.parametrize("kind", ["Squared", "Function", "Linear"])
def test_an_exact_leader_ignores_an_offset(regularizer, kind, rng):
    x, y = dyadic(rng, 12, 3), rng.integers(0, 64, 12) / 64

    def weights(offset):
        learner = oco.FTRL(oco.Simplex(3), regularizer, exact=True)
        learner.update(Squared(x[:1], y[:1]))
        losses = {
            "Squared": Squared(x + offset, y + offset),
            "Function": Function(lambda t, w: (w @ (x[t] + offset), x[t] + offset), 12),
            "Linear": Linear(x + offset),
        }
        return oco.run(learner, losses[kind], record="weights").weights

    assert_allclose(weights(1e12 if kind == "Linear" else 1e3), weights(0), atol=1e-5)


def nearly_parallel(rng, rounds, dim):
    """Gradients after a small first one, which make the matrix of ONS ill conditioned."""
    x = np.outer(rng.normal(0.3, 1, rounds), rng.normal(size=dim))
    x += 1e-3 * rng.normal(size=x.shape)
    x[0] = 2e-3 * x[1] / np.abs(x[1]).max()
    return x


@pytest.mark.parametrize("domain", ["wide_simplex", "ball", "l1_ball", "box", "positive_box"])
@pytest.mark.parametrize("dim", [2, 7, 30])
def test_ons_projects_exactly_in_an_ill_conditioned_metric(domain, dim, rng):
    x, space = nearly_parallel(rng, 150, dim), DOMAINS[domain](dim)
    if domain == "wide_simplex":
        x -= x.mean(axis=1, keepdims=True)
    points = oco.run(oco.ONS(space, eta=2.0), x, record="weights").weights
    assert space.contains(points).all()
    metric, plain = 4 * x[0] @ x[0] * np.eye(dim), twin(space)
    for g, w, after in zip(x, points, points[1:], strict=False):
        metric += np.outer(g, g)
        slope = 2.0 * g + metric @ (after - w)
        rounding = 1e-14 * (np.linalg.cond(metric) * np.linalg.norm(g) + metric.trace())
        assert slope @ (after - plain.leader(slope.tolist())) < rounding  # no point is better


@pytest.mark.parametrize("domain", ["simplex", "ball", "l1_ball", "box"])
@pytest.mark.parametrize("eta", [1e14, 1e20, 1e200])
def test_ons_at_a_vast_rate_follows_the_last_gradient(domain, eta, rng):
    x, space = rng.normal(size=(30, 3)), DOMAINS[domain](3)
    points = oco.run(oco.ONS(space, eta), x, record="weights").weights
    assert_allclose(points[1:], [twin(space).leader(g.tolist()) for g in x[:-1]], atol=1e-9)


def test_ons_bounds_its_work_on_a_set_of_the_users(rng):
    calls, counts = [], []
    cube = oco.ConvexSet(lambda w: calls.append(1) or w.clip(-1, 1), 6, diameter=2 * 6**0.5)
    x, learner, exact = nearly_parallel(rng, 40, 6), oco.ONS(cube, 5.0), oco.Box([-1] * 6, 1)
    result = oco.run(learner.copy(), x)
    for g in x:
        calls.clear()
        learner.update(g)
        counts.append(len(calls))
    assert max(counts) == 1001
    regret = result.total_loss + np.abs(x.sum(axis=0)).sum()
    assert regret <= result.bound
    assert regret == pytest.approx(oco.run(oco.ONS(exact, 5.0), x).regret, rel=0.05)


def test_the_reference_ons_solves_an_ill_conditioned_round():
    x = np.array([[0.0, 2e-3], [1.0, -2.0]])
    plain, metric, expected = reference.ONS(oco.Reals(2), 0.1), 16e-6 * np.eye(2), np.zeros(2)
    for g in x:
        plain.update(g)
        metric += np.outer(g, g)
        expected -= 0.1 * np.linalg.solve(metric, g)
    assert_allclose(plain.weights, expected, rtol=1e-8)


@pytest.mark.parametrize("size", [3e-2, 1e-3, 1e-8, 1e-100])
@pytest.mark.parametrize(("dim", "density"), [(1, 1.0), (8, 1.0), (200, 0.03)])
def test_coin_betting_learns_small_targets(size, dim, density, rng):
    x = rng.normal(size=(20_000, dim)) * (rng.random((20_000, dim)) < density)
    y = size * (x @ rng.normal(size=dim)) / (dim * density) ** 0.5
    rows = x if density == 1 else sp.csr_array(x)
    losses = oco.run(oco.CoinBetting(dim), Squared(rows, y)).losses
    assert losses[15_000:].mean() < 0.05 * y.var()


@pytest.mark.parametrize("kind", [Absolute, partial(Pinball, quantile=0.8)])
@pytest.mark.parametrize("size", [1e-4, 1e-30])
@pytest.mark.parametrize(("dim", "density"), [(1, 1.0), (8, 1.0), (50, 0.1)])
def test_coin_betting_learns_small_targets_from_bounded_slopes(kind, size, dim, density, rng):
    x = rng.normal(size=(20_000, dim)) * (rng.random((20_000, dim)) < density)
    y = size * (x @ rng.normal(size=dim))
    rows = x if density == 1 else sp.csr_array(x)
    predictions = oco.run(oco.CoinBetting(dim), kind(rows, y)).predictions
    assert np.abs(predictions - y)[15_000:].mean() < 0.1 * np.abs(y).mean()


@pytest.mark.parametrize("dim", [6, 2**17])
def test_lowered_stakes_are_the_same_by_every_route(dim, rng):
    x = rng.normal(size=(150, 6)) * (rng.random((150, 6)) < 0.5)
    y = 1e-5 * x.sum(axis=1)
    expected = reference.run(reference.CoinBetting(6), reference.losses.Squared(x, y)).losses
    assert max(expected) > 1 > 1e8 * max(expected[50:])
    rows = sp.csr_array(x * [1, 1e9, 1, -1e-9, 1, 1])
    rows.resize(150, dim)
    learner, losses = oco.CoinBetting(dim), Squared(rows, y)
    chunks = [oco.run(learner, losses[t : t + 5]).losses for t in range(0, 150, 5)]
    assert_allclose(np.concatenate(chunks), expected, rtol=1e-6)
    assert_allclose(oco.run(oco.CoinBetting(6), Squared(x, y)).losses, expected, rtol=1e-6)
    stepped = oco.CoinBetting(6)
    for row, target in zip(x, y, strict=True):
        stepped.update(2 * (stepped.weights @ row - target) * row)
    assert_allclose(stepped.weights, learner.weights[:6] * [1, 1e9, 1, -1e-9, 1, 1], rtol=1e-6)


def test_halved_stakes_are_the_same_by_every_route(rng):
    x = rng.normal(size=(600, 4)) * (rng.random((600, 4)) < 0.7)
    y, plain = 1e-8 * x.sum(axis=1), reference.CoinBetting(4)
    expected = reference.run(plain, reference.losses.Absolute(x, y)).losses
    assert plain.scale < 1e-3
    for rows in (x, sp.csr_array(x)):
        chunks = (Absolute(rows[t : t + 3], y[t : t + 3]) for t in range(0, 600, 3))
        assert_allclose(oco.run(oco.CoinBetting(4), chunks).losses, expected, rtol=1e-6)


def test_a_late_surge_leaves_other_features_their_stakes():
    learner = oco.CoinBetting(2)
    oco.run(learner, -np.ones((40, 2)))
    before = learner.weights
    learner.update([1e6, 0.0])
    assert_array_equal(learner.weights[1], before[1])


@pytest.mark.parametrize("dim", [2, 3, 4])
def test_the_reference_finds_the_leader_on_a_simplex(dim):
    for seed in range(12):
        x, space = np.random.default_rng(seed).normal(size=(4, dim)), oco.Simplex(dim)
        losses = list(reference.losses.SquaredDistance(x))
        found = reference.exact.leader(reference.Simplex(dim), losses)
        assert_allclose(found, space.project(x.mean(axis=0)), atol=1e-6)
