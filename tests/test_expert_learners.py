"""What FixedShare, MLPoly, BOA, ONS and Ensemble promise, beyond the conformance suite."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import ocofast as oco
from ocofast import losses, reference

N = 4
BOUNDED = {
    "FixedShare": lambda: oco.FixedShare(N, 0.1, 0.01),
    "MLPoly": lambda: oco.MLPoly(N),
    "ONS": lambda: oco.ONS(oco.Simplex(N)),
    "ONS-fixed": lambda: oco.ONS(oco.Simplex(N), eta=3.0),
    "Ensemble": lambda: oco.Ensemble([oco.Hedge(N, [0.01, 1]), oco.MLPoly(N)]),
}
ATTACKS = {
    "hit the favourite": lambda t, w: 1.0 * (np.arange(N) == w.argmax()),
    "spare the forgotten": lambda t, w: 1.0 * (np.arange(N) != w.argmin()),
    "grow": lambda t, w: 1.1**t * (np.arange(N) == w.argmax()),
    "ambush": lambda t, w: (1e4 if t % 100 == 99 else 1) * (np.arange(N) == (t % 100 == 99)),
    "reward": lambda t, w: -1.0 * (np.arange(N) == w.argmin()),
}


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize("name", BOUNDED)
def test_bounds_hold_under_attack(name, attack):
    result = oco.run(BOUNDED[name](), losses.Adversary(ATTACKS[attack], 300))
    assert result.regret <= result.bound


@pytest.mark.parametrize("learner", [oco.MLPoly(N), oco.BOA(N), oco.ONS(oco.Simplex(N))], ids=repr)
@pytest.mark.parametrize("attack", ["hit the favourite", "spare the forgotten"])
def test_regret_is_sublinear_on_linear_losses(learner, attack):
    result = oco.run(learner.copy(), losses.Adversary(ATTACKS[attack], 4000))
    assert result.regret < 2 * math.sqrt(4000 * math.log(4000))


@pytest.mark.parametrize(
    "learner", [oco.FixedShare(N, eta=1.0, alpha=0.005), oco.BOA(N, forget=1 / 16)], ids=repr
)
def test_a_switching_expert_is_tracked(rng, learner):
    table, t = rng.uniform(0.5, 1, (2000, N)), np.arange(2000)
    table[t, t // 200 % N] = 0
    assert oco.run(learner.copy(), table).total_loss < 250
    assert oco.run(oco.Hedge(N, eta=1.0), table).total_loss > 750


def test_fixed_share_has_its_bound_against_the_best_sequence():
    t = np.arange(2000)
    table, alpha, eta = 1.0 * (np.arange(N) != (t // 200 % N)[:, None]), 0.005, 2.0
    cost = math.log(N) + 9 * math.log(N / alpha) - 1990 * math.log1p(-alpha)
    assert oco.run(oco.FixedShare(N, eta, alpha), table).total_loss <= cost / -math.expm1(-eta)


def test_forgetful_boa_follows_the_reference(rng):
    table = rng.random((200, N))
    table[:100, 0] = 0  # a clear leader reaches the floor of V
    found = oco.run(oco.BOA(N, [0.01, 0.25]), table, record="weights").weights
    for weights, forget in zip(found, (0.01, 0.25), strict=True):
        assert_allclose(weights, reference.run(reference.BOA(N, forget), table).weights, 0, 1e-8)


@pytest.mark.parametrize("offset", [0, 1000])
def test_boa_does_not_take_rounding_for_regret(offset):
    learner, exact = oco.BOA(3), oco.BOA(3)
    learner.update(offset + np.array([0.1, 0.2, 0.3]))
    exact.update([1.0, 2.0, 3.0])
    assert_allclose(learner.weights, exact.weights)


def test_ons_stops_regretting_on_the_constant_market():
    market = losses.LogWealth(np.tile([1.01, 1.0], (100_000, 1)))
    early, late = oco.run(oco.ONS(oco.Simplex(2)), market, checkpoints=[2000, 100_000]).regret_curve
    assert late == pytest.approx(early)
    assert early < math.log(2000)


def test_ons_has_logarithmic_regret_on_exp_concave_losses(rng):
    x = rng.uniform(-1, 1, (40_000, 3))
    noisy = losses.Squared(x, x @ [0.3, -0.2, 0.1] + rng.uniform(-0.5, 0.5, len(x)))
    market = losses.LogWealth(np.exp(0.5 * x))
    for domain, sequence in ((oco.Ball(3), noisy), (oco.Simplex(3), market)):
        checkpoints = np.array([400, 4000, 40_000])
        curve = oco.run(oco.ONS(domain), sequence, checkpoints=checkpoints).regret_curve
        assert (curve < 3 * np.log(checkpoints)).all()


@pytest.mark.parametrize(
    ("domain", "constraints"),
    [
        (oco.Simplex(N), [("eq", lambda u: u.sum() - 1), ("ineq", lambda u: u)]),
        (oco.Ball(N), [("ineq", lambda u: 1 - u @ u)]),
        (oco.Box([-1] * N, [0.5] * N), [("ineq", lambda u: u + 1), ("ineq", lambda u: 0.5 - u)]),
    ],
    ids=["simplex", "ball", "box"],
)
def test_ons_projects_in_the_norm_of_its_matrix(rng, domain, constraints):
    gradients = rng.normal(0.5, 1, (25, N)) * [3, 1, 1, 0.3]
    if isinstance(domain, oco.Simplex):
        gradients -= gradients.mean(axis=1, keepdims=True)
    learner, metric = oco.ONS(domain, eta=30.0), 4 * gradients[0] @ gradients[0] * np.eye(N)
    for g in gradients:
        w, metric = learner.weights, metric + np.outer(g, g)
        learner.update(g)

        def model(u, w=w, g=g, metric=metric):
            return (30 * g @ u + (u - w) @ metric @ (u - w) / 2) / metric.trace()

        limits = [{"type": kind, "fun": function} for kind, function in constraints]
        best = minimize(model, w, jac="3-point", method="SLSQP", constraints=limits, tol=1e-14)
        assert_allclose(learner.weights, best.x, 0, 1e-5)


def test_an_ensemble_finds_the_rate_of_a_sweep(rng):
    x = rng.normal(size=(3000, 3))
    sequence = losses.Squared(x, x @ [0.5, -0.3, 0.2] + 0.3 * rng.normal(size=3000))
    sweep = oco.OGD(oco.Ball(3), eta=[1e-5, 1e-3, 1e-2, 1.0])
    together, apart = oco.run(oco.Ensemble(sweep), sequence), oco.run(sweep, sequence)
    assert together.total_loss < 1.05 * apart.total_loss.min() < 0.5 * apart.total_loss.max()


def test_an_ensemble_of_vertices_is_its_master(rng):
    table, master = rng.random((100, N)), oco.FixedShare(N, 0.5, 0.1)
    ensemble = oco.Ensemble([oco.Constant(vertex) for vertex in np.eye(N)], master)
    assert_allclose(oco.run(ensemble, table).losses, oco.run(master, table).losses)
