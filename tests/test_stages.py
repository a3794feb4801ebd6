"""In a long run an ensemble's members play ahead of its master. It must not show."""

import numpy as np
import pytest
from catalogue import loss_arguments
from numpy.testing import assert_allclose, assert_array_equal

import ocofast as oco

ROUNDS = 2300  # more than one stage, and a short one at the end
CLOSE = {"rtol": 1e-9, "atol": 1e-11}


def pool(domain):
    return oco.Ensemble(oco.OGD(domain, eta=np.geomspace(1e-4, 1e-2, 11)))


def medley(domain):
    members = [oco.FTRL(domain, eta=[0.01, 0.02]), pool(domain), oco.Delayed(oco.OGD(domain), 3)]
    return oco.Ensemble(members, oco.FixedShare(4, 0.1, 0.01))


@pytest.mark.parametrize("make", [pool, medley])
@pytest.mark.parametrize("domain", [oco.Ball(3), oco.Simplex(21)], ids=repr)
@pytest.mark.parametrize("kind", ["Linear", "Squared", "Logistic"])
def test_a_long_run_is_a_loop_of_updates(make, domain, kind, rng):
    losses = getattr(oco.losses, kind)(*loss_arguments(kind, ROUNDS, domain.dim, rng))
    ahead, in_turn = make(domain), make(domain)
    result = oco.run(ahead, losses, record="weights", threads=2)
    points, shares = [], []
    for t in range(ROUNDS):
        points.append(in_turn.weights)
        shares.append(in_turn.master.weights)
        in_turn.update(losses[t : t + 1])
    assert_allclose(result.weights, points, **CLOSE)
    assert_allclose(result.master_weights, shares, **CLOSE)
    assert_allclose(ahead.weights, in_turn.weights, **CLOSE)
    assert ahead.rounds == ahead.master.rounds == ROUNDS
    predictions = np.einsum("ti,ti->t", points, losses.x)
    assert_allclose(result.losses if kind == "Linear" else result.predictions, predictions, **CLOSE)
    assert result.total_loss == pytest.approx(result.losses.sum(), rel=1e-12)
    assert result.regret <= (result.bound or np.inf)

    plain = make(domain)
    assert oco.run(plain, losses, record="totals", threads=1).total_loss == result.total_loss
    assert_array_equal(plain.weights, ahead.weights)


@pytest.mark.parametrize("t", [5, 700, 2080, ROUNDS - 1])
def test_a_bad_round_is_named_and_changes_nothing(t, rng):
    x, y = rng.normal(size=(ROUNDS, 4)), rng.normal(size=ROUNDS)
    learner = medley(oco.Ball(4))
    oco.run(learner, oco.losses.Squared(x[:50], y[:50]))
    twin, bad = learner.copy(), x.copy()
    bad[t, 2] = np.nan
    with pytest.raises(ValueError, match=f"round {t}\\b"):
        oco.run(learner, oco.losses.Squared(bad, y))
    assert_array_equal(
        *(oco.run(each, oco.losses.Squared(x, y)).losses for each in (learner, twin))
    )


def test_the_master_of_equal_members_never_hears_their_rounding(rng):
    domain = oco.Simplex(19)
    learner = oco.Ensemble([oco.OGD(domain, eta=[1, 2, 3, 4, 5]), oco.Hedge(19)])
    oco.run(learner, rng.normal(size=(ROUNDS, 1)).repeat(19, axis=1))  # so nobody moves
    assert_allclose(learner.master.weights, 1 / 6)
