"""Inputs that have broken other libraries, for every learner that they can break."""

import math

import numpy as np
import pytest
from catalogue import BANDITS, BATCHES, DOMAINS, LEARNERS, SCALE_FREE, pairs
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco

EXPONENTIAL = {
    "Hedge": lambda eta: oco.Hedge(2, eta=eta),
    "batch": lambda eta: oco.Hedge(2, eta=[eta] * 9),
    "FTRL": lambda eta: oco.FTRL(oco.Simplex(2), "entropy", eta),
    "FixedShare": lambda eta: oco.FixedShare(2, eta, 0.0),
}


def by_run(learner, rows):
    oco.run(learner, rows, record="totals")
    return np.atleast_2d(learner.weights)[-1]


def by_update(learner, rows):
    for row in np.asarray(rows, dtype=float):
        learner.update(row)
    return np.atleast_2d(learner.weights)[-1]


@pytest.mark.parametrize("play", [by_run, by_update])
@pytest.mark.parametrize("make", EXPONENTIAL.values(), ids=EXPONENTIAL)
def test_exponential_weights_at_the_extremes(make, play):
    assert_allclose(play(make(1.0), [[1e4, 1e4 + 1]]), np.array([math.e, 1]) / (math.e + 1))
    assert_array_equal(play(make(1.0), [[-1000, 0]]), [1, 0])
    for eta in (1.0, 0.5):  # on either side of the step at which the weights come from the sums
        assert_allclose(play(make(eta), [[0, 1]] * 2000 + [[1, 0]] * 2000), [0.5, 0.5], rtol=1e-14)


def test_one_huge_loss_spares_the_other_experts():
    assert_allclose(by_run(oco.Hedge(3, eta=math.log(3)), [[1e300, 0, 1]]), [0, 0.75, 0.25])


@pytest.mark.parametrize("make", EXPONENTIAL.values(), ids=EXPONENTIAL)
def test_a_million_rounds_of_a_common_offset(make):
    gap = np.broadcast_to([0, 2.0**-10], (10**6, 2))
    expected = 1 / (1 + math.exp(1e-3 * 10**6 * 2.0**-10))
    assert by_run(make(1e-3), gap + 1e9)[1] == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize(
    "name",
    # An ensemble's master is told its members' losses, which the offset has rounded.
    [name for name, domain in pairs(LEARNERS) if domain == "simplex" and name != "Ensemble"],
)
@pytest.mark.parametrize("play", [by_run, by_update])
def test_a_common_offset_changes_nothing(name, play, rng):
    x = rng.integers(0, 64, (1500, 3)) * 2.0**-10
    plain, shifted = (play(LEARNERS[name][0](oco, oco.Simplex(3)), x + c) for c in (0, 1e9))
    assert_allclose(shifted, plain, atol=1e-9)


@pytest.mark.parametrize("learner", [oco.Hedge(2, eta=0.1), oco.OGD(oco.Simplex(2), 0.1)], ids=repr)
def test_long_sums_do_not_drift(learner):
    rounds = 2 * 10**7
    x = np.broadcast_to(0.1, (rounds, 2))
    result = oco.run(learner, x, record="totals", checkpoints=[rounds // 2])
    assert result.total_loss == pytest.approx(rounds / 10, rel=2e-14)
    assert max(abs(result.regret), abs(result.regret_curve[0])) <= 2e-14 * result.total_loss


def test_a_forgotten_expert_returns():
    result = oco.run(oco.Hedge(2), [[0, 1]] * 2000 + [[1e4, 0]])
    assert 8000 <= result.regret <= result.bound


@pytest.mark.parametrize(("name", "domain"), pairs({key: LEARNERS[key] for key in SCALE_FREE}))
def test_units_do_not_matter(name, domain, rng):
    x = rng.standard_normal((300, 6))
    results = [
        oco.run(LEARNERS[name][0](oco, DOMAINS[domain](6)), x * unit, record="weights")
        for unit in (1, 1e-150, 1e150, 1e-250, 1e250)
    ]
    for result, unit in zip(results[1:3], (1e-150, 1e150), strict=True):
        if domain in ("simplex", "ball") and results[0].bound is not None:
            assert result.bound == pytest.approx(results[0].bound * unit, rel=1e-8, abs=0)
    for result in results[1:]:
        assert_allclose(result.weights, results[0].weights, atol=1e-9)


@pytest.mark.parametrize("name", [name for name in SCALE_FREE if name != "FTL"])
def test_losses_may_grow_by_any_factor(name, rng):
    x = rng.random((60, 4)) * np.repeat([1e-200, 1.0, 1e200], 20)[:, None]
    make, domains = LEARNERS[name]
    domain = DOMAINS[domains[0]](4)
    result = oco.run(make(oco, domain), x, record="weights")
    assert domain.contains(result.weights).all()
    assert result.bound is None or result.regret <= result.bound


def test_the_order_of_rounds_cannot_break_a_tie(rng):
    column = rng.random(3000)
    assert_array_equal(by_run(oco.FTL(oco.Simplex(2)), np.c_[column, column[::-1]]), [0.5, 0.5])


@pytest.mark.parametrize(("name", "domain"), pairs({**LEARNERS, **BANDITS}))
def test_huge_and_tiny_features_give_finite_predictions(name, domain, rng):
    make = {**LEARNERS, **BANDITS}[name][0]
    for factor in (1e-12,) if name in BANDITS else (1e-12, 1e12):
        x, y = rng.standard_normal((8, 3)) * [1, factor, 1], rng.random(8) < 0.5
        result = oco.run(make(oco, DOMAINS[domain](3)), oco.losses.Logistic(x, y), rng=0)
        assert np.isfinite(result.predictions).all()


@pytest.mark.parametrize("eta", [1.0, [1e-3, 1.0]])
def test_divergence_is_an_error_that_names_the_rate(eta, rng):
    learner = oco.OGD(oco.Reals(3), eta=eta)
    with pytest.raises(ValueError, match=r"round \d+.*eta"):
        oco.run(learner, oco.losses.Squared(10 * rng.standard_normal((500, 3)), np.ones(500)))
    assert not learner.weights.any()


@pytest.mark.parametrize("domain", ["reals", "ball", "l1_ball", "convex_set"])
def test_a_last_step_that_overflows_is_undone(domain):
    learner = oco.OGD(DOMAINS[domain](2), eta=1e10)
    learner.update(np.array([1e-12, 0]))
    before = learner.weights
    with pytest.raises(ValueError, match="overflow"):
        learner.update(np.array([1e300, 0]))
    assert_array_equal(learner.weights, before)
    assert learner.rounds == 1


def test_a_total_that_overflows_is_an_error():
    with pytest.raises(ValueError, match="overflow"):
        oco.run(oco.Hedge(2), np.full((3, 2), 1e308))


@pytest.mark.parametrize(("name", "domain"), pairs(LEARNERS))
def test_a_bad_update_changes_nothing(name, domain):
    learner = LEARNERS[name][0](oco, DOMAINS[domain](3))
    learner.update([0.1, 0.2, 0.4])
    before = learner.weights
    for gradient in (np.array([0, np.nan, 0]), [0, 0, -np.inf], np.ones(4), np.ones((2, 3)), 1.0):
        with pytest.raises(ValueError, match="gradient"):
            learner.update(gradient)
    assert_array_equal(learner.weights, before)
    assert learner.rounds == 1


@pytest.mark.parametrize("name", BATCHES)
@pytest.mark.parametrize("rate", [-1.0, math.nan, math.inf, [], [[0.1]], [0.1, -0.1]], ids=str)
def test_senseless_rates(name, rate):
    make, domains = BATCHES[name]
    if name == "FixedShare":
        make = lambda domain, rate: oco.FixedShare(domain.dim, 0.5, rate)  # noqa: E731
    with pytest.raises(ValueError, match=r"eta|decay|alpha|l1|eps"):
        make(DOMAINS[domains[0]](3), rate)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: oco.Hedge(3, eta=0), ValueError, "eta"),
        (lambda: oco.Hedge(3, eta="0.1"), TypeError, "eta"),
        (lambda: oco.Hedge(0), ValueError, "n must"),
        (lambda: oco.Hedge(3.0), TypeError, "n must"),
        (lambda: oco.Hedge(3, eta=0.1, horizon=10), ValueError, "not both"),
        (lambda: oco.Hedge(3, horizon=0), ValueError, "horizon"),
        (lambda: oco.Hedge(3, prior=[1, -1, 1]), ValueError, "prior"),
        (lambda: oco.Hedge(3, prior=[1, 1]), ValueError, "prior"),
        (lambda: oco.OGD(3), TypeError, "domain"),
        (lambda: oco.OGD(oco.Reals(3)), ValueError, "needs an eta"),
        (lambda: oco.OGD(oco.Ball(3), decay=0.5), ValueError, "decay"),
        (lambda: oco.OGD(oco.Ball(3), [1, 2], decay=[0, 1, 1]), ValueError, "one length"),
        (lambda: oco.FTRL(oco.Ball(3), "entropy"), ValueError, "entropy"),
        (lambda: oco.FTRL(oco.Ball(3), "l2"), ValueError, "regularizer"),
        (lambda: oco.FTL(oco.Reals(2)).update([1, 0]), ValueError, "no leader"),
        (lambda: oco.Hedge(10**12), ValueError, "limit"),
        (lambda: oco.Hedge(10**9, eta=np.ones(10**4)), ValueError, "memory"),
        (lambda: oco.ONS(oco.Ball(10**5)), ValueError, "limit"),
        (
            lambda: oco.run(
                oco.Hedge(1000), np.broadcast_to(0.0, (10**11, 1000)), record="weights"
            ),
            ValueError,
            "memory",
        ),
        (lambda: setattr(oco.Hedge(2, eta=0.1), "eta", 0.2), AttributeError, "fixed"),
    ],
)
def test_senseless_parameters(make, error, words):
    with pytest.raises(error, match=words):
        make()


@pytest.mark.parametrize("eta", [None, 1.0])
def test_an_expert_with_no_prior_gets_no_weight(eta):
    result = oco.run(oco.Hedge(3, eta, prior=[0, 1, 3]), [[0, 1, 1]] * 2000, record="weights")
    assert_allclose(result.weights, np.broadcast_to([0, 0.25, 0.75], (2000, 3)))
    assert result.bound is None
