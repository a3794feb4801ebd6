"""Long runs are played in spans that begin from a guess. No guess may change a result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco

ROUNDS = 60_000
PIECE = 5_000  # too short for any guess


def regression(rng, dim=3):
    x = rng.standard_normal((ROUNDS, dim))
    return x, x @ np.linspace(1, -0.5, dim) + rng.standard_normal(ROUNDS)


def with_a_feature_that_falls_silent(rng):
    """The trial forgets quickly, and later spans never do."""
    x, y = regression(rng)
    x[ROUNDS // 3 :, 0] = 0
    return x, y


def in_other_units(rng):
    """The small coordinate is as important as the others, and is hardly ever forgotten."""
    x, y = regression(rng)
    x[:, 0] *= 1e-9
    return x, y


def with_a_leader(rng, dim=3):
    return (rng.random((ROUNDS, dim)) + np.linspace(0, 0.5, dim),)


def with_a_leader_who_falls(rng):
    (losses,) = with_a_leader(rng)
    losses[ROUNDS // 2 :, 0] += 1
    return (losses,)


def labelled(rng):
    x, y = regression(rng)
    return x, y > 0


CASES = {
    "ball": (lambda: oco.OGD(oco.Ball(3), 0.1), "Squared", regression),
    "decay": (lambda: oco.OGD(oco.Reals(3), 0.3, decay=0.2), "Squared", regression),
    "box": (lambda: oco.OGD(oco.Box(-0.5, [0.5] * 3), 1.0), "Logistic", labelled),
    "kinks": (lambda: oco.OGD(oco.Ball(3), 0.3), "Absolute", regression),
    "silent": (lambda: oco.OGD(oco.Reals(3), 0.1), "Squared", with_a_feature_that_falls_silent),
    "units": (lambda: oco.OGD(oco.Reals(3), 0.1), "Squared", in_other_units),
    "simplex": (lambda: oco.OGD(oco.Simplex(3), 0.5), "Linear", with_a_leader),
    "leader": (lambda: oco.Hedge(3), "Linear", with_a_leader),
    "prior": (lambda: oco.Hedge(3, prior=[0.1, 0.2, 0.7]), "Linear", with_a_leader),
    "many experts": (lambda: oco.Hedge(50), "Linear", lambda rng: with_a_leader(rng, 50)),
    "leader falls": (lambda: oco.Hedge(3), "Linear", with_a_leader_who_falls),
    "no leader": (lambda: oco.Hedge(3), "Linear", lambda rng: (rng.random((ROUNDS, 3)),)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_long_run_equals_short_ones(case, rng):
    make, kind, draw = CASES[case]
    data, loss = draw(rng), getattr(oco.losses, kind)
    learner, twin = make(), make()
    whole = oco.run(learner, loss(*data), record="weights", threads=2)
    cuts = [loss(*(part[t : t + PIECE] for part in data)) for t in range(0, ROUNDS, PIECE)]
    pieces = [oco.run(twin, cut, record="weights") for cut in cuts]

    weights = np.concatenate([piece.weights for piece in pieces])
    units = np.abs(weights).max(axis=0)
    assert_allclose(whole.weights / units, weights / units, rtol=0, atol=1e-10)
    assert_allclose(whole.losses, np.concatenate([piece.losses for piece in pieces]), atol=1e-9)
    assert_allclose(whole.total_loss, sum(piece.total_loss for piece in pieces), rtol=1e-12)
    assert_allclose(learner.weights, twin.weights, rtol=1e-9, atol=1e-300)
    assert learner.rounds == ROUNDS
    assert_array_equal(oco.run(make(), loss(*data), threads=1).losses, whole.losses)
    at_start = whole.regret_against(np.broadcast_to(weights[0], weights.shape))
    assert_allclose(at_start, whole.regret_against(weights[0]), rtol=1e-9)


def test_the_bound_has_each_round_once(rng):
    x, y = regression(rng)
    result = oco.run(oco.OGD(oco.Ball(3), 0.1), oco.losses.Squared(x, y), record="weights")
    slopes = 2 * ((result.weights * x).sum(axis=1) - y)
    squares = slopes**2 @ (x * x).sum(axis=1)
    assert_allclose(result.bound, 2**2 / (2 * 0.1) + 0.1 / 2 * squares, rtol=1e-9)


@pytest.mark.parametrize("case", ["ball", "leader"])
@pytest.mark.parametrize("t", [3, 700, 31_234, ROUNDS - 1])
def test_the_first_bad_round_is_named(case, t, rng):
    make, kind, draw = CASES[case]
    data, learner = draw(rng), make()
    data[0][[t, -1], 1] = np.nan
    with pytest.raises(ValueError, match=f"round {t} "):
        oco.run(learner, getattr(oco.losses, kind)(*data))
    assert learner.rounds == 0
