"""The estimators on wild values, heavy tails and uneven weights."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from ocofast.sklearn import OnlineClassifier, OnlineRegressor

SLOPES = np.array([1.0, -2.0, 0.5])
learners = pytest.mark.parametrize("learner", ["adagrad", "ftrl", "ogd", "coin"])
methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])
PLACES = [0, 1, 5, 700, -3, slice(4), [10, 500, 900]]


@pytest.fixture
def line(rng):
    x = rng.normal(size=(2000, 3))
    return x, x @ SLOPES + rng.normal(0, 0.1, 2000)


@learners
@methods
def test_wild_values_and_targets_leave_the_slopes(learner, method, line):
    x, y = line
    for place, wild in zip(PLACES, [1e300, -9999, 1e6, 300, 1e12, -9999, 1e5], strict=True):
        for column in (1, 3):
            table = np.c_[x, y]
            table[place, column] = wild
            model = getattr(OnlineRegressor(learner), method)(table[:, :3], table[:, 3])
            assert_allclose(model.coef_, SLOPES, atol=0.1, err_msg=f"{place}, {column}")


@methods
def test_a_code_for_missing_mutes_no_feature(method, line):
    x, y = line[0], line[1] > 0
    coded = x.copy()
    coded[50::100, 1] = -999
    assert getattr(OnlineClassifier(), method)(coded, y).score(x, y) > 0.96


@methods
def test_a_wild_value_among_rare_flags(method, rng):
    x = 1.0 * (rng.random((4000, 3)) < 0.1)
    y = x @ SLOPES
    x[2000, 0] = 1e8
    model = getattr(OnlineRegressor(), method)(sp.csr_array(x), y)
    assert_allclose(model.coef_, SLOPES, atol=0.02)


@methods
def test_stray_zeros_mute_no_feature(method, line):
    x, y = line[0] + 5000, line[1]
    x[[0, 1200], 0] = 0
    assert_allclose(getattr(OnlineRegressor(), method)(x, y).coef_, SLOPES, atol=0.05)


@learners
def test_heavy_tails(learner, rng):
    for x in (rng.standard_cauchy((2000, 3)), rng.lognormal(0, 2.5, (2000, 3))):
        for table in (x, sp.csr_array(x * (rng.random(x.shape) < 0.3))):
            model = OnlineRegressor(learner).fit(table, table @ SLOPES)
            assert_allclose(model.coef_, SLOPES, atol=0.05)


@pytest.mark.parametrize("usual", [0, 1])
def test_rare_events_that_recur_are_no_outliers(usual, line, rng):
    x, y = line
    event = rng.random(2000) < 0.015
    model = OnlineRegressor(max_iter=100)
    model.fit(np.c_[x, np.where(event, 500, usual)], y + 1000 * event)
    assert model.coef_[3] == pytest.approx(2, rel=0.05)  # it would be near 0 for outliers


def test_a_new_regime_is_followed(line):
    x, y = line
    model = OnlineRegressor().partial_fit(x, y).partial_fit(1e6 * x, -1e6 * y)
    assert_allclose(model.coef_, -SLOPES, atol=0.1)


@learners
@methods
@pytest.mark.parametrize("light", [slice(300), slice(0, None, 2), slice(-300, None)])
def test_rows_of_negligible_weight_are_negligible(learner, method, light, line, rng):
    (x, y), weights = line, np.full(2000, 1e3)
    x[light], y[light], weights[light] = 1e4 * x[light] + 1e6, -1e7, 1e-10
    model = getattr(OnlineRegressor(learner), method)(x, y, weights)
    assert_allclose(model.coef_, SLOPES, atol=0.1)


def test_chunks_agree_on_wild_data(line, rng):
    (x, y), weights = line, rng.choice([0, 1e-9, 1, 2], 2000)
    x[:, 2] += 100
    x[[2, 40, 900], 0], x[[30, 800], 2], y[[25, 600]], weights[:2] = 1e9, 0, -1e5, 1e-20
    whole, chunked = OnlineRegressor().partial_fit(x, y, weights), OnlineRegressor()
    for rows in np.split(np.arange(2000), [1, 3, 4, 41, 700]):
        chunked.partial_fit(sp.csr_array(x[rows]), y[rows], weights[rows])
        chunked = pickle.loads(pickle.dumps(chunked))
    assert_array_equal(chunked.coef_, whole.coef_)
    assert chunked.intercept_ == whole.intercept_
