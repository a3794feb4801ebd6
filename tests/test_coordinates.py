"""FTRLProximal, AdaGrad and CoinBetting."""

import json
import math

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import load_svmlight_file

import ocofast as oco
from ocofast.losses import Absolute, Logistic, Squared

STORED = {
    "float64_ftrl_A": lambda p: oco.FTRLProximal(123, **p),
    "float64_ftrl_B": lambda p: oco.FTRLProximal(123, **p),
    "float64_ftrl_C": lambda p: oco.FTRLProximal(123, **p),
    "float64_adagrad": lambda p: oco.AdaGrad(oco.Reals(123), p["lr"], p["eps"]),
    "float64_ogd": lambda p: oco.OGD(oco.Reals(123), p["eta0"], p["power"]),
}
either_layout = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])


@pytest.fixture(scope="module")
def a9a(shared):
    runs = json.loads((shared / "expected" / "a9a.json").read_text())["runs"]
    return *load_svmlight_file(shared / "data" / "a9a.svm"), runs


@pytest.mark.parametrize("name", STORED)
@pytest.mark.parametrize("dense", [False, True])
def test_the_stored_runs_on_a9a(name, dense, a9a):
    x, y, runs = a9a
    stored, learner = runs[name], STORED[name](runs[name]["params"])
    result = oco.run(learner, Logistic(x.toarray() if dense else x, y))
    assert result.losses.mean() == pytest.approx(stored["progressive_logloss"], rel=1e-12)
    assert_allclose(expit(result.predictions[:20]), stored["first20_prob"], rtol=1e-12)
    assert np.count_nonzero(learner.weights) == stored["nonzero_weights"]


def test_coin_betting_beats_the_stored_one_on_a9a(a9a):
    x, y, runs = a9a
    loss = oco.run(oco.CoinBetting(123), Logistic(x, y)).losses.mean()
    assert loss < runs["float64_coin"]["progressive_logloss"]


@either_layout
def test_the_first_probabilities_of_ftrl_proximal(layout):
    result = oco.run(oco.FTRLProximal(1, 1.0, 1.0), Logistic(layout(np.ones((3, 1))), np.ones(3)))
    assert_allclose(expit(result.predictions), [0.5, 0.5825702064623147, 0.6424733301579697], 1e-15)


@either_layout
def test_weights_reproduce_the_next_prediction(layout, rng):
    x = rng.normal(size=(60, 9)) * (rng.random((60, 9)) < 0.5)
    losses, learner = Logistic(layout(x), x[:, 0] > 0), oco.FTRLProximal(9, l1=2.5)
    oco.run(learner, losses[:59])
    weights = learner.weights
    assert 0 < np.count_nonzero(weights) < 9
    assert oco.run(learner, losses[59]).predictions[0] == pytest.approx(weights @ x[59])


@either_layout
@pytest.mark.parametrize("size", [1e-200, 1e-12, 1e12, 1e150])
@pytest.mark.parametrize("learner", [oco.FTRLProximal(3), oco.AdaGrad(oco.Reals(3))], ids=repr)
def test_an_extreme_feature_leaves_predictions_finite(layout, size, learner, rng):
    losses = Logistic(layout(rng.normal(size=(500, 3)) * [1, size, 1]), rng.random(500) < 0.5)
    assert np.isfinite(oco.run(learner.copy(), losses).predictions).all()


@either_layout
@pytest.mark.parametrize("kind", [Logistic, Absolute, Squared])
@pytest.mark.parametrize("size", [1e-150, 1e-12, -3.0, 1e12, 1e150])
def test_coin_betting_is_indifferent_to_the_scale_of_a_feature(layout, kind, size, rng):
    x = rng.normal(size=(300, 5)) * (rng.random((300, 5)) < 0.5)
    y = np.sign(x.sum(axis=1) + rng.normal(size=300))
    plain = oco.run(oco.CoinBetting(5), kind(x, y))
    scaled = oco.run(oco.CoinBetting(5), kind(layout(x * [1, size, 1, 1 / size, 1]), y))
    assert_allclose(scaled.predictions, plain.predictions, rtol=1e-8, atol=1e-10)


@either_layout
@pytest.mark.parametrize("size", [5e-324, 1e-300, 1.0, 1e300, 1e304])
def test_coin_betting_never_overflows(layout, size):
    learner = oco.CoinBetting(2)
    gradients = np.repeat([[-size, 0.0], [size, 0.0], [-size, size]], 5000, axis=0)
    result = oco.run(learner, layout(gradients), record="weights")
    assert np.isfinite(result.weights).all()
    assert result.weights[5000, 0] > 0 > learner.weights[1]
    assert result.total_loss < 0


def test_coin_betting_survives_gradients_whose_sum_overflows():
    learner = oco.CoinBetting(1)
    for _ in range(200):
        learner.update([-1e308])
    assert 0 < learner.weights[0] < math.inf


@pytest.mark.parametrize("flipped", [0, 0.002])
@pytest.mark.parametrize("fields", [3, 30])
def test_coin_betting_is_safe_on_separable_data_with_rare_features(flipped, fields, rng):
    """Rare features first appear when slopes are tiny, and must not take that for their scale."""
    rounds, dim = 50_000, 20_000
    y = np.sign(rng.normal(size=rounds))
    rare = (np.arange(rounds).repeat(fields), rng.zipf(1.2, rounds * fields) % dim)
    x = sp.hstack([y[:, None], sp.coo_array((np.ones(rounds * fields), rare), (rounds, dim))])
    y[rng.random(rounds) < flipped] *= -1
    losses = oco.run(oco.CoinBetting(dim + 1), Logistic(x, y)).losses
    assert losses.max() < 50
    assert losses.mean() < (0.03 if flipped else 0.005)
