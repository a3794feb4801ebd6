import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optional import pl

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


@pytest.mark.parametrize(("value", "words"), [(-1, "-1"), (np.inf, "inf")])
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
        (oco.Hedge(2), {"relatives": [[1, np.nan]]}, "gaps, give prices.* missing"),
        (oco.Hedge(2), {"relatives": [[1, 1]], "fee": [0, 0, 0]}, r"fee .*\(2,\)"),
        (oco.Hedge(2), {"relatives": [[1, 1]], "holdings": [30, 70]}, "shares of wealth"),
        (oco.Hedge(2), {"relatives": [[1, 1]], "holdings": [1]}, r"holdings .*\(2,\)"),
        (oco.Exp3(2), {"relatives": [[1, 1]]}, "bandit"),
    ],
)
def test_bad_input_is_refused(learner, options, words):
    with pytest.raises(ValueError, match=words):
        backtest(learner, **options)


FEES = np.array([0.01, 0.0, 0.03])
LEARNERS = {
    "Hedge": lambda: oco.Hedge(3, eta=3.0),
    "capped": lambda: oco.OGD(oco.CappedSimplex(3, [0.4, 0.5, 0.45]), eta=2.0),
    "Ensemble": lambda: oco.Ensemble([oco.Hedge(3), oco.ONS(oco.Simplex(3))]),
    "Python": lambda: reference.Hedge(3, eta=3.0),
    "exact": lambda: oco.FTRL(oco.Simplex(3), eta=5.0, exact=True),
}


@pytest.fixture
def gaps(prices):
    """A late listing, a suspension, a day without any price, and a delisting."""
    prices.iloc[:6, 0] = prices.iloc[9:14, 1] = prices.iloc[17] = prices.iloc[25:, 2] = np.nan
    return prices


def placed(wealth, wanted, caps):
    """In proportion to what is wanted, by bisection. Then equally where nothing is."""
    point = np.zeros(len(caps))
    for shares in (wanted, 1.0 * (wanted == 0)):
        low, high, left = -80, 80, wealth - point.sum()
        for _ in range(70):
            part = np.minimum(np.exp(middle := (low + high) / 2) * shares, caps)
            low, high = (middle, high) if part.sum() < left else (low, middle)
        point += part
    return point


def ledger(learner, prices, caps):
    """The weights and the wealth, one day after another."""
    held, last, wealth, days = np.zeros(3), prices[0], 1.0, []
    for today, tomorrow in itertools.pairwise(prices):
        priced, frozen = ~np.isnan(today), held * np.isnan(today)
        w = frozen + placed(1 - frozen.sum(), learner.weights * priced, caps * priced)
        x = np.nan_to_num(tomorrow / last, nan=1)
        growth = w @ x + 1 - w.sum()
        wealth *= growth * (1 - FEES / 2 @ abs(w - held))
        learner.update(oco.losses.LogWealth([np.nan_to_num(tomorrow / today, nan=growth)]))
        held, last = w * x / growth, np.where(np.isnan(tomorrow), last, tomorrow)
        days.append([*w, wealth])
    return np.array(days)


@pytest.mark.parametrize("name", ["Hedge", "capped", "Ensemble"])
def test_gaps_match_a_ledger(gaps, name):
    learner = LEARNERS[name]()
    caps = getattr(learner.domain, "cap", np.ones(3))
    result = backtest(learner, prices=gaps, fee=pd.Series(FEES, gaps.columns)[::-1])
    expected = ledger(learner, gaps.to_numpy(), caps)
    assert_allclose(np.column_stack([result.weights, result.wealth]), expected, atol=1e-11)
    assert_allclose(result.learner.weights, learner.weights, atol=1e-11)
    for wealth, point in (
        (result.uniform, [1 / 3] * 3),
        (result.best_constant, result.best_weights),
    ):
        assert_allclose(wealth, ledger(oco.Constant(point), gaps.to_numpy(), caps)[:, -1])


@pytest.mark.parametrize("seed", [5, 7, 9])
def test_no_constant_portfolio_beats_the_best_through_gaps(seed):
    """On these markets the best weights of the convex approximation end 5 to 7% poorer."""
    rng = np.random.default_rng(seed)
    prices = np.exp(rng.normal(0, 0.03, (500, 3)).cumsum(axis=0))
    prices[:200, 2] = prices[250:330, 1] = prices[400:, 0] = np.nan
    rivals = [backtest(oco.Constant(w), prices=prices) for w in rng.dirichlet([0.4] * 3, 300)]
    assert rivals[0].best_constant[-1] >= max(each.wealth[-1] for each in rivals)


def test_baselines_that_hold_through_gaps():
    prices = [[1, 2, np.nan], [np.nan, 2, 1], [3, 1, 5], [3, np.nan, np.nan]]
    result = backtest(oco.Hedge(3), prices=prices, fee=0.2)
    assert_allclose(result.buy_and_hold, 0.9 * np.array([1, 1.75, 1.75]))
    assert_allclose(result.best_asset, [1, 4.5, 4.5])


def test_no_weight_looks_ahead(gaps):
    whole = backtest(LEARNERS["capped"](), prices=gaps).weights.to_numpy()
    for t in range(1, len(gaps)):
        cut = gaps.copy()
        cut.iloc[t:] = np.nan
        assert_array_equal(backtest(LEARNERS["capped"](), prices=cut).weights[:t], whole[:t])


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("overlap", [0, 1])
@pytest.mark.parametrize("labelled", [False, True])
def test_pieces_multiply_to_one_call(gaps, name, overlap, labelled):
    table = (gaps if labelled else gaps.to_numpy())[: 13 if name == "exact" else None]
    whole = backtest(LEARNERS[name](), prices=table, fee=FEES)
    results = [backtest(LEARNERS[name](), prices=table[:1], fee=FEES)]
    cuts = [cut for cut in (1, 4, 10, 11, 15, 18, 19, 27) if cut < len(table)]
    for start, stop in zip(cuts, [*cuts[1:], None], strict=True):
        learner, holdings = pickle.loads(pickle.dumps((results[-1].learner, results[-1].holdings)))
        piece = table[start - overlap : stop]
        piece = piece[["tea", "ore", "oil"]] if labelled else piece
        results.append(backtest(learner, prices=piece, fee=FEES, holdings=holdings))
    for field in ("wealth", "uniform", "buy_and_hold"):
        ends = [np.asarray(getattr(result, field))[-1] for result in results[1:]]
        assert np.prod(ends) == pytest.approx(np.asarray(getattr(whole, field))[-1], rel=1e-9)
    assert_allclose(np.concatenate([each.weights for each in results]), whole.weights, atol=1e-9)
    assert_allclose(results[-1].holdings.prices, pd.DataFrame(table).ffill().iloc[-1])


def test_holdings_of_a_batch_and_of_ones_own(gaps):
    first = backtest(oco.Hedge(3, eta=[0.1, 3.0]), prices=gaps[:12], fee=FEES)
    second = backtest(first.learner, prices=gaps[11:], fee=FEES, holdings=first.holdings)
    alone = backtest(oco.Hedge(3, eta=3.0), prices=gaps, fee=FEES)
    assert first.wealth[1, -1] * second.wealth[1, -1] == pytest.approx(alone.wealth.iloc[-1])
    assert "2024-01-30" in repr(second.holdings)
    own = backtest(oco.Constant([0.5, 0.5]), [[1, 1]], fee=0.1, holdings=[0.9, 0.1])
    assert_allclose(own.wealth, [0.96])


def test_a_learner_that_sells_short_is_refused(gaps):
    class Short:
        weights = np.full(3, 1 / 3)

        def update(self, gradient):
            self.weights = np.array([1.2, -0.2, 0])

    with pytest.raises(ValueError, match="must play portfolios"):
        backtest(Short(), prices=gaps)


def test_dates_are_not_played_twice(prices):
    first = backtest(oco.Hedge(3), prices=prices[5:10])
    for again, words in ((prices[8:], "before the holdings"), (prices[:3], "backwards")):
        with pytest.raises(ValueError, match=words):
            backtest(first.learner, prices=again, holdings=first.holdings)


def test_stocks_that_were_listed_late(shared):
    prices = pd.read_csv(shared / "data" / "stock_prices_with_gaps.csv", index_col="date")
    result = backtest(oco.OGD(oco.CappedSimplex(20, 0.1)), prices=prices)
    returns = prices / prices.shift()
    assert_allclose(result.uniform, returns.mean(axis=1)[1:].cumprod())
    assert not result.weights.to_numpy()[prices[:-1].isna()].any()
    assert result.weights.max(axis=None) <= 0.1
    assert result.best_constant.iloc[-1] > result.uniform.iloc[-1]


@pytest.mark.parametrize("eta", [0.5, [0.1, 2.0]])
@pytest.mark.parametrize("domain", [oco.Simplex(3), oco.CappedSimplex(3, 0.45)])
def test_next_weights_are_those_held_through_the_next_round(prices, domain, eta):
    prices.iloc[:4, 2] = prices.iloc[8:11, 0] = np.nan
    learner = oco.OGD(domain, eta=eta)
    held = np.asarray(backtest(learner, prices=prices, fee=0.01).weights)
    for dates in range(1, 14):
        found = backtest(learner, prices=prices[:dates], fee=0.01).next_weights
        assert_allclose(found, held[..., dates - 1, :], atol=1e-14)
    assert np.ndim(eta) or list(found.index) == list(prices)


def test_a_series_of_prices_and_a_dictionary_of_fees_are_explained(prices):
    with pytest.raises(ValueError, match="a table of one row"):
        backtest(oco.Hedge(3), prices=prices.iloc[-1])
    with pytest.raises(TypeError, match=r"fee must.*as a pandas Series"):
        backtest(oco.Hedge(3), prices=prices, fee=dict.fromkeys(prices, 0.01))
