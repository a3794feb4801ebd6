"""Attempts to find a run whose regret exceeds its bound."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import ocofast as oco
from ocofast.losses import Absolute, Adversary, Hinge, Logistic, Squared, SquaredDistance

DIM = 3
BOUNDED = [
    oco.Simplex(DIM),
    oco.Simplex(DIM, 4.0),
    oco.Ball(DIM, 2.0),
    oco.L1Ball(DIM, 0.5),
    oco.Box([-1, 0.5, 2], [3, 1, 2]),
    oco.ConvexSet(oco.Ball(DIM).project, DIM, 2.0),
]
UNBOUNDED = [oco.Reals(DIM), oco.Box([0, 1, -np.inf], [np.inf, 2, 0])]
NON_NEGATIVE = [*BOUNDED[:2], oco.Box([0, 0, 0.5], [1, 3, 2])]

attempts = settings(max_examples=150, deadline=None, derandomize=True, database=None)
entries = st.integers(-40, 40).map(lambda k: k / 8)  # ties and zeros are common
tables = st.integers(0, 12).flatmap(lambda rounds: arrays(float, (rounds, DIM), elements=entries))
rates = st.sampled_from([1e-3, 0.1, 1.0, 30.0])
starts = st.none() | arrays(float, DIM, elements=entries)
priors = st.none() | arrays(float, DIM, elements=st.sampled_from([1e-9, 0.1, 1.0, 7.0]))
domains, all_domains = st.sampled_from(BOUNDED), st.sampled_from(BOUNDED + UNBOUNDED)


def ftrl(exact):
    rate, exact = st.none() | rates, st.just(exact)
    return st.builds(oco.FTRL, all_domains, eta=rate, start=starts, exact=exact) | st.builds(
        oco.FTRL, st.sampled_from(NON_NEGATIVE), st.just("entropy"), rate, priors, exact
    )


LEARNERS = {
    "Hedge": st.builds(oco.Hedge, st.just(DIM), rates, prior=priors),
    "AdaHedge": st.builds(oco.Hedge, st.just(DIM), prior=priors),
    "OGD": st.builds(oco.OGD, domains, rates, st.sampled_from([0, 0.5, 1]), starts)
    | st.builds(oco.OGD, all_domains, rates, start=starts)
    | st.builds(oco.OGD, domains, start=starts),
    "FTL": st.builds(oco.FTL, domains),
    "FTRL": ftrl(exact=False),
    "exact FTRL": ftrl(exact=True),
}


def assert_bound_holds(result, promised=True):
    try:
        regret = result.regret
    except oco.hindsight.Unbounded:
        assert result.bound is None
        return
    assert result.bound is not None or not promised
    if result.bound is not None:
        assert regret <= result.bound + 1e-9 * (np.abs(result.losses).sum() + 1)


@pytest.mark.parametrize("name", LEARNERS)
@attempts
@given(st.data(), tables, st.sampled_from([0, -50, 50]), st.sampled_from([1e-3, 1, 100]))
def test_linear_losses_of_any_sign(name, data, x, offset, unit):
    assert_bound_holds(oco.run(data.draw(LEARNERS[name]), (x + offset) * unit))


@pytest.mark.parametrize("name", LEARNERS)
@attempts
@given(st.data(), tables, tables)
def test_a_second_run_has_a_true_bound_or_none(name, data, first, second):
    learner = data.draw(LEARNERS[name])
    oco.run(learner, 10 * first)
    assert_bound_holds(oco.run(learner, second), promised=not len(first))


@pytest.mark.parametrize("name", LEARNERS)
@settings(attempts, max_examples=40)
@given(st.data(), st.sampled_from([0.0, 1.0]), st.sampled_from([0.01, 1.0, 20.0]))
def test_an_adversary_who_hits_the_heaviest_coordinate(name, data, offset, unit):
    adversary = Adversary(lambda t, w: unit * ((np.arange(DIM) == w.argmax()) - offset), 40)
    assert_bound_holds(oco.run(data.draw(LEARNERS[name]), adversary))


@pytest.mark.parametrize("name", LEARNERS)
@settings(attempts, max_examples=40)
@given(st.data(), tables, st.sampled_from([Squared, Absolute, Logistic, Hinge, SquaredDistance]))
def test_curved_losses(name, data, x, loss):
    x = x[:6] / 4
    y = data.draw(arrays(float, len(x), elements=entries))
    losses = (
        loss(x) if loss is SquaredDistance else loss(x, y > 0 if loss in (Logistic, Hinge) else y)
    )
    assert_bound_holds(oco.run(data.draw(LEARNERS[name]), losses))


def test_a_forgotten_expert_returns():
    assert_bound_holds(oco.run(oco.Hedge(2), [[0, 1]] * 2000 + [[1e4, 0]]))


def test_the_rate_of_a_horizon_keeps_its_promise(rng):
    result = oco.run(oco.Hedge(10, horizon=500), rng.integers(0, 2, (500, 10)))
    assert result.regret <= result.bound <= math.sqrt(2 * 500 * math.log(10))


def test_the_stability_bound_sums_what_each_round_would_have_saved(rng):
    x, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    for learner in (oco.FTL(oco.Reals(2)), oco.FTRL(oco.Ball(2, 3), eta=0.5, exact=True)):
        result = oco.run(learner, Squared(x, y), record="weights")
        later = np.vstack([result.weights[1:], learner.weights])
        saved = result.total_loss - np.sum((np.sum(later * x, axis=1) - y) ** 2)
        assert result.bound == pytest.approx(saved + 9 * isinstance(learner, oco.FTRL))


def test_the_leader_is_always_too_late_on_alternating_losses():
    losses = np.append(0.5, np.resize([-1.0, 1.0], 99))
    assert oco.run(oco.FTL(oco.Box(-1, 1)), losses).regret == 99.5
    assert oco.run(oco.FTRL(oco.Box(-1, 1), eta=0.1), losses).bound < 15


def test_descent_has_logarithmic_regret_on_squared_distances(rng):
    ball, lengths = oco.Ball(DIM), 10 ** np.arange(1, 6)
    points = ball.project(10 * rng.normal(size=(100_000, DIM)))
    result = oco.run(oco.OGD(ball, eta=1, decay=1), SquaredDistance(points), checkpoints=lengths)
    assert (result.regret_curve <= ball.diameter**2 / 2 * (1 + np.log(lengths))).all()
    # Each tenfold adds half the points' variance, which is 1, times ln(10).
    assert np.diff(result.regret_curve)[1:] == pytest.approx(math.log(10) / 2, rel=0.05)
