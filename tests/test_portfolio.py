import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import ocofast as oco
from ocofast import reference
from ocofast.portfolio import backtest


@pytest.fixture
def prices(rng):
    paths = np.exp(rng.normal(0, 0.05, (30, 3)).cumsum(axis=0))
    return pd.DataFrame(paths, pd.date_range("2024-01-01", periods=30), ["ore", "oil", "tea"])


@pytest.mark.parametrize("market", ["nyse_o", "djia"])
def test_stored_results(shared, market):
    relatives = pd.read_csv(shared / "data" / f"{market}.csv")
    stored = json.loads((shared / "expected" / "portfolio.json").read_text())[market]
    result = backtest(oco.Hedge(relatives.shape[1], eta=0.05), relatives)
    found = pd.DataFrame({"eg": result.wealth, **result.baselines}).iloc[-1]
    assert_allclose(
        found, [stored[k] for k in ("eg", "market", "ucrp", "best_stock", "bcrp")], 1e-8
    )
    for asset, weight in stored["bcrp_weights_zero_based"].items():
        assert result.best_weights.iloc[int(asset)] == pytest.approx(weight, abs=1e-5)


def traded(portfolios, relatives, fee):
    """Wealth, by keeping the value of each holding."""
    holdings, wealth = np.zeros(relatives.shape[1]), [1.0]
    for w, x in zip(portfolios, relatives, strict=True):
        holdings = (wealth[-1] - fee / 2 * abs(wealth[-1] * w - holdings).sum()) * w * x
        wealth.append(holdings.sum())
    return wealth[1:]


@pytest.mark.parametrize("fee", [0, 0.02])
def test_wealth_and_baselines_pay_the_fee(prices, fee):
    p = prices.to_numpy()
    result, x = backtest(oco.ONS(oco.Simplex(3)), prices=p, fee=fee), p[1:] / p[:-1]
    growth = p / p[0]
    for wealth, portfolios in (
        (result.wealth, result.weights),
        (result.uniform, np.full(x.shape, 1 / 3)),
        (result.best_constant, [result.best_weights] * len(x)),
        (result.buy_and_hold, (growth / growth.sum(axis=1, keepdims=True))[:-1]),
        (result.best_asset, np.eye(3)[[growth[-1].argmax()] * len(x)]),
    ):
        assert_allclose(wealth, traded(portfolios, x, fee), 1e-12)


def test_pandas_and_polars(prices):
    learner = oco.Hedge(3, eta=1.0)
    result = backtest(learner, prices=prices)
    assert learner.rounds == 0
    assert result.wealth.index.equals(prices.index[1:])
    assert list(result.weights) == list(result.best_weights.index) == ["ore", "oil", "tea"]
    from_relatives = backtest(learner, (prices / prices.shift())[1:])
    pd.testing.assert_series_equal(from_relatives.wealth, result.wealth)
    assert_allclose(
        backtest(learner, prices=pl.DataFrame(prices.to_dict("list"))).wealth, result.wealth
    )
    first = backtest(learner, prices=prices[:10])
    second = backtest(first.learner, prices=prices[9:][["tea", "ore", "oil"]])
    pd.testing.assert_frame_equal(second.weights, result.weights[9:])


def test_a_batch_and_a_python_learner(prices):
    batch = backtest(oco.Hedge(3, eta=[0.1, 2.0]), prices=prices, fee=0.01)
    alone = backtest(reference.Hedge(3, eta=2.0), prices=prices, fee=0.01)
    assert_allclose(batch.wealth[1], alone.wealth)
    assert f"{alone.wealth.iloc[-1]:.6g}]" in repr(batch)


@pytest.mark.parametrize(("value", "words"), [(-1, "-1"), (np.nan, "missing"), (np.inf, "inf")])
@pytest.mark.parametrize("given", ["prices", "relatives"])
def test_a_bad_price_names_the_asset_and_the_date(prices, given, value, words):
    prices.loc["2024-01-09", "oil"] = value
    with pytest.raises(ValueError, match=rf"{given} .* 'oil' is {words}.* 2024-01-09"):
        backtest(oco.Hedge(3), **{given: prices})
    with pytest.raises(ValueError, match=r"asset 1 .* row 8"):
        backtest(oco.Hedge(3), **{given: prices.to_numpy()})


def test_an_asset_may_be_lost():
    result = backtest(oco.Constant([0.5, 0.5]), [[1, 0], [2, 1]], fee=0)
    assert_allclose([result.wealth, result.buy_and_hold], [[0.5, 0.75], [0.5, 1]])


def test_wealth_beyond_a_double_is_left_to_its_logarithm():
    result = backtest(oco.Hedge(2), np.full((400, 2), 10.0))
    assert result.log_wealth[-1] == pytest.approx(400 * np.log(10))
    with pytest.raises(ValueError, match="round 308"):
        _ = result.wealth


def test_baselines_outlive_the_input():
    relatives = np.array([[1.0, 3.0]])
    result = backtest(oco.Hedge(2), relatives)
    relatives[:] = 1
    assert_allclose(result.uniform, [2])


def test_one_date_makes_no_rounds():
    result = backtest(oco.Hedge(2), prices=[[1, 2]], fee=0.1)
    assert [len(each) for each in (result.wealth, *result.baselines.values())] == [0] * 5


@pytest.mark.parametrize(
    ("learner", "options", "words"),
    [
        (oco.Hedge(2), {}, "either"),
        (oco.Hedge(2), {"relatives": [[1, 1]], "prices": [[1, 1]]}, "either"),
        (oco.Hedge(2), {"relatives": [[1, 1]], "fee": -0.1}, "fee"),
        (oco.Hedge(2), {"prices": [[1, 0], [1, 1]]}, "positive"),
        (oco.Hedge(2), {"relatives": [[1, 1], [0, 0]]}, "round 1"),
        (oco.Hedge(3), {"relatives": [[1, 1]]}, r"\(1, 2\).*3"),
        (oco.OGD(oco.Ball(2)), {"relatives": [[1, 1]]}, "Simplex"),
        (oco.Exp3(2), {"relatives": [[1, 1]]}, "bandit"),
    ],
)
def test_bad_input_is_refused(learner, options, words):
    with pytest.raises(ValueError, match=words):
        backtest(learner, **options)
