"""Rebalance a portfolio with a learner, and compare its wealth with the usual baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ocofast._data import tables
from ocofast._data.dates import require_time_order
from ocofast._data.labels import Names, by_name, index_of, labelled, match_names, names_of
from ocofast._data.prices import GAP, refuse, relatives_of, require_prices, require_relatives
from ocofast._run.play import run
from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast._util.summary import figure, summary
from ocofast.domains import CappedSimplex, Simplex
from ocofast.hindsight import proven_point
from ocofast.learners.base import Learner
from ocofast.learners.constant import Constant
from ocofast.learners.custom import AnyLearner, as_learner
from ocofast.learners.trader import Trader
from ocofast.losses import LogWealth, Ruin

__all__ = ["Backtest", "Holdings", "backtest"]

BASELINES = ("buy_and_hold", "uniform", "best_asset", "best_constant")
# With gaps, the search for the best constant portfolio stops after so many backtests, or once they
# have read so many price relatives.
MAX_TRIALS, MAX_SEARCHED = 1000, 10**8
LEAST_WEIGHT = 1e-9  # it still decides where wealth goes while the heavy assets have no price


@dataclass(frozen=True, eq=False, repr=False)
class Holdings:
    """Where a backtest ended, for the next to begin. As an array it is `weights`."""

    _shares: Floats
    _priced: Any = True  # whether each asset had a price on the last date
    _prices: Floats | None = None
    _names: Names | None = None
    _date: Any = None  # a pandas index of one entry
    _baselines: Mapping[str, Floats] = field(
        default_factory=dict
    )  # the shares of each that goes on

    @property
    def weights(self) -> Any:
        """Each asset's share of wealth, after prices moved."""
        return self._by_asset(self._shares, "weight")

    @property
    def cash(self) -> PerMember:
        """The share of wealth that is in no asset."""
        return _cash(self._shares)

    @property
    def prices(self) -> Any:
        """Each asset's last price, which is NaN if it never had one. None after `relatives`."""
        return None if self._prices is None else self._by_asset(self._prices, "price")

    def _by_asset(self, values: Floats, name: str) -> Any:
        is_labelled = self._date is not None and values.ndim == 1
        return labelled(values.copy(), self._names if is_labelled else None, name=name)

    def _matched(self, names: Names | None) -> "Holdings":
        """With the assets in this order."""
        names, order = match_names(self._names, names, "holdings")

        def moved(values: Any) -> Any:
            return np.take(values, order, axis=-1) if order and np.ndim(values) else values

        baselines = {name: moved(shares) for name, shares in self._baselines.items()}
        arrays = map(moved, (self._shares, self._priced, self._prices))
        return Holdings(*arrays, names, self._date, baselines)  # type: ignore[call-arg]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self._shares, dtype)

    def __repr__(self) -> str:
        title = (
            "Holdings"
            if self._date is None or not len(self._date)
            else f"Holdings on {self._date[0]}"
        )
        rows = {"weights": figure(self._shares)} if self._shares.ndim == 1 else {}
        return summary(title, rows | {"cash": figure(self.cash)})


class _Path(NamedTuple):
    """What a strategy made of a market."""

    log_wealth: Floats
    holdings: Floats  # the shares of wealth at the end


class Backtest:
    """What one unit of wealth became. After pandas input, the arrays are pandas objects.

    Each baseline is a wealth after each round too, pays the same fee, and is found on first use.
    For a batch of B learners, `wealth`, `log_wealth` and `weights` are arrays with a leading axis
    of B.

    Attributes:
        weights: rounds x assets, the portfolio that was held through each round. What it lacks of
            1 was cash.
        log_wealth: the logarithm of `wealth`, which cannot overflow.
        learner: the copy that played.
        names: the assets' names, if they have any.
    """

    _start = Holdings(np.zeros(()))  # by default cash, with a price for every asset

    def __init__(
        self,
        learner: Learner,
        relatives: Floats,
        fee: PerMember,
        index: Any,
        start: Holdings,
        end: Holdings,
    ) -> None:
        """`end` lacks the shares of wealth, which are found here."""
        self._relatives, self._fee, self._index, self._start = relatives, fee, index, start
        weights, (self._log_wealth, shares) = self._trade(learner, start._shares)
        self.learner, self.names = learner.copy(), learner._names
        self._end = replace(end, _shares=shares)
        self._next_weights = Trader(learner.copy(), shares, end._priced).weights
        self._own_index = None if learner._batch else index
        self.weights = labelled(weights, self._own_index, self.names)
        self.log_wealth = labelled(self._log_wealth.copy(), self._own_index, name="log_wealth")

    @cached_property
    def holdings(self) -> Holdings:
        """What is held on the last date. Give it and `learner` to `backtest` to go on."""
        baselines = {name: self._path(name).holdings for name in ("buy_and_hold", "uniform")}
        return replace(self._end, _baselines=baselines)

    @cached_property
    def next_weights(self) -> Any:
        """The portfolio to trade into on the last date, and to hold through the next round.

        It is the learner's `weights` after the last round, under the rules for missing prices.
        """
        return self._end._by_asset(self._next_weights, "weight")

    @cached_property
    def wealth(self) -> Any:
        """After each round, net of fees."""
        return labelled(_wealth(self._log_wealth), self._own_index, name="wealth")

    @cached_property
    def buy_and_hold(self) -> Any:
        """Buy equal amounts of the assets that have a price at the start, and never trade again."""
        return self._baseline("buy_and_hold")

    @cached_property
    def best_asset(self) -> Any:
        """Buy only the asset that gains most, as soon as it has a price. No cap applies."""
        return self._baseline("best_asset")

    @cached_property
    def uniform(self) -> Any:
        """Rebalance to equal weights in every round."""
        return self._baseline("uniform")

    @cached_property
    def best_constant(self) -> Any:
        """Rebalance to `best_weights` in every round."""
        return self._baseline("best_constant")

    @cached_property
    def best_weights(self) -> Any:
        """The constant portfolio that would have ended richest, were there no fees.

        With missing prices that problem is not convex. The result is then that of a local search,
        and is at least as good as equal weights.
        """
        names = None if self._index is None else self.names
        return labelled(self._best_point.copy(), names, name="weight")

    @property
    def baselines(self) -> dict[str, Any]:
        """All four by name. `pandas.DataFrame` makes a table of them."""
        return {name: self._baseline(name) for name in BASELINES}

    # The caller may edit what it was handed, so nothing is worked out from that.

    @cached_property
    def _tradable(self) -> Any:
        """Rounds x assets: whether there is a price at the start of the round."""
        first = np.broadcast_to(self._start._priced, (1, self._relatives.shape[1]))
        return np.concatenate([first, self._relatives != GAP])[:-1]

    @cached_property
    def _best_point(self) -> Floats:
        x, listed = np.abs(self._relatives), np.logical_or.accumulate(self._tradable)
        if not listed.all():
            count = listed.sum(axis=1, keepdims=True)
            mean = (x * listed).sum(axis=1, keepdims=True) / np.maximum(count, 1)
            x = np.where(listed | (count == 0), x, mean)
        point = proven_point(self.learner.domain, LogWealth(x))
        return point if self._tradable.all() else self._improved(point)

    def _improved(self, point: Floats) -> Floats:
        """Search under the true rules for gaps, by scaling one weight at a time."""
        domain, n = self.learner.domain, len(point)

        def growth(weights: Floats) -> float:
            trader = Trader(Constant(weights, domain), 0.0, self._start._priced)
            try:
                return -float(run(trader, LogWealth(self._relatives), record="totals").total_loss)
            except Ruin:
                return -np.inf

        uniform = domain.project(np.full(n, 1 / n))
        best, point = max(((growth(w), w) for w in (point, uniform)), key=lambda pair: pair[0])
        trials, factor, improves = min(MAX_TRIALS, MAX_SEARCHED // self._relatives.size), 1e8, False
        for trial in range(trials):
            asset, shrinks = divmod(trial % (2 * n), 2)
            moved = np.maximum(point, LEAST_WEIGHT)
            moved[asset] *= 1 / factor if shrinks else factor
            moved = domain.project(moved / moved.sum())
            if (value := growth(moved)) > best + 1e-7:
                best, point, improves = value, moved, True
            if trial % (2 * n) == 2 * n - 1:
                factor, improves = factor if improves else factor**0.5, False
                if factor < 1.01:
                    break
        return point

    @cached_property
    def _paths(self) -> dict[str, _Path]:
        return {}

    def _path(self, name: str) -> _Path:
        if name not in self._paths:
            self._paths[name] = self._follow(name)
        return self._paths[name]

    def _wealth_of(self, name: str) -> Floats:
        return _wealth(self._log_wealth if name == "wealth" else self._path(name).log_wealth)

    def _baseline(self, name: str) -> Any:
        return labelled(self._wealth_of(name), self._index, name=name)

    def _follow(self, name: str) -> _Path:
        n, domain, tradable = self._relatives.shape[1], self.learner.domain, self._tradable
        held = self._start._baselines.get(name, np.zeros(n))
        if name in ("uniform", "best_constant"):
            point = np.full(n, 1 / n) if name == "uniform" else self._best_point
            return self._trade(Constant(point, domain), held)[1]
        if held.any() or not tradable.any():
            return self._hold(held, 0, cost=0.0)
        if name == "best_asset":
            gains = np.where(tradable.any(axis=0), self._log_prices[-1], np.nan)
            best = int(np.nanargmax(gains))
            bought, first = np.eye(1, n, best)[0], tradable[:, best].argmax()
        else:
            first = tradable.any(axis=1).argmax()
            bought = Trader(Constant(np.full(n, 1 / n), domain), 0.0, tradable[first]).weights
        return self._hold(bought, first, cost=np.sum(self._fee * bought) / 2)

    @cached_property
    def _log_prices(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.abs(self._relatives)).cumsum(axis=0)

    def _hold(self, shares: Floats, first: int, cost: float) -> _Path:
        """Buy these in round `first`, before which none of them has moved."""
        if not len(self._relatives):
            return _Path(np.empty(0), shares)
        with np.errstate(divide="ignore", invalid="ignore"):
            values, log_cash = np.log(shares) + self._log_prices, np.log(_cash(shares))
            log_wealth = np.logaddexp.reduce(values, axis=1, initial=log_cash)
            holdings = np.nan_to_num(np.exp(values[-1] - log_wealth[-1]))
        log_wealth[first:] += np.log1p(-cost)
        return _Path(log_wealth, holdings)

    def _trade(self, learner: Learner, shares: Floats) -> tuple[Floats, _Path]:
        """Play the learner from these holdings. Also returns the portfolio of each round."""
        x, priced = self._relatives, self._start._priced
        is_free = isinstance(learner.domain, Simplex) and np.all(priced) and x.min(initial=0) != GAP
        player = learner if is_free else Trader(learner, shares, priced)
        try:
            played = run(player, LogWealth(x), record="weights")
        except Ruin as error:
            raise ValueError(f"the portfolio loses everything, and cannot go on: {error}") from None
        if stray := played._history.stray:
            raise ValueError(f"learner must play portfolios, but {stray}")
        weights, log_growth = played.weights, -played.losses

        def after(rounds: slice) -> Floats:
            values = weights[..., rounds, :] * np.abs(x[rounds])
            return values / np.exp(log_growth[..., rounds, None])

        last = after(slice(-1, None))[..., 0, :] if len(x) else shares
        if np.any(self._fee):
            held = np.empty(weights.shape)
            held[..., :1, :] = np.atleast_1d(shares)[..., None, :]
            held[..., 1:, :] = after(slice(-1))
            costs = np.abs(weights - held) @ np.full(weights.shape[-1], self._fee / 2)
            with np.errstate(divide="ignore"):
                log_growth = log_growth + np.log1p(-np.minimum(costs, 1))
        return weights, _Path(log_growth.cumsum(axis=-1), last)

    def __repr__(self) -> str:
        count, n = self._relatives.shape
        rows = {}
        for name in ("wealth", *BASELINES):
            try:
                rows[name] = figure(self._wealth_of(name)[..., -1] if count else 1.0)
            except ValueError:
                rows[name] = "overflows"
        least, most = np.min(self._fee), np.max(self._fee)
        fee = f"fee {least:g}" if least == most else f"fees from {least:g} to {most:g}"
        return summary(f"Backtest of {n:,} assets over {count:,} rounds, {fee}", rows)


def backtest(
    learner: AnyLearner,
    relatives: ArrayLike | None = None,
    *,
    prices: ArrayLike | None = None,
    fee: ArrayLike = 0,
    holdings: Holdings | ArrayLike | None = None,
) -> Backtest:
    """Start from one unit of wealth, and hold the learner's weights through each round.

    A round multiplies wealth by `w . x` plus any cash, and by `1 - sum fee / 2 * abs(w - h)`, where
    `x` holds the price relatives and `h` is the last round's portfolio after prices moved. The
    learner plays `LogWealth`, and does not know of the fee.

    An asset without a price cannot be traded. It keeps its holding and its value, and its move
    counts when a price returns. The other wealth goes to the priced assets in proportion to the
    learner's weights, within caps. The learner sees it as earning the portfolio's return.

    Args:
        learner: a learner on a unit `Simplex` or `CappedSimplex`, or a batch. It is copied.
        relatives: rounds x assets, each price over the one before.
        prices: dates x assets, in place of `relatives`, with NaN in gaps. T prices make T - 1
            rounds.
        fee: the cost of selling one asset and buying another, as a share of the amount. With one
            for each asset, each side of a trade pays half of its own.
        holdings: by default, cash. Give an earlier result's to go on from its last date, with which
            `prices` may begin or not. Or give each asset's share of wealth.

    >>> result = backtest(Constant([0.5, 0.5]), prices=[[1, 1], [1, 2], [1, 1]])
    >>> result.wealth, result.buy_and_hold
    (array([1.5  , 1.125]), array([1.5, 1. ]))
    >>> backtest(Constant([0.5, 0.5]), prices=[[1, np.nan], [2, 4], [2, 8]]).weights
    array([[1. , 0. ],
           [0.5, 0.5]])
    """
    if (relatives is None) == (prices is None):
        raise ValueError("give either relatives or prices, and not both")
    player = as_learner(learner).copy()
    _require_portfolios(player)
    if player._feedback != "full":
        raise ValueError(f"learner must see every asset's return, but {player!r} is a bandit")

    table, subject = (relatives, "relatives") if prices is None else (prices, "prices")
    table = checks.in_memory(table)
    x, names, index = _read(table, subject, player), names_of(table), index_of(table)
    require_time_order(index, subject)
    (require_relatives if prices is None else require_prices)(x, names, index)
    names, order = match_names(names, player._names, subject)
    x = x.take(order, axis=1) if order else x
    start = _first_holdings(holdings, player, names)
    names, fee = _fees(fee, player.domain.dim, start._names)
    player._names, last_prices, date = names, None, None if index is None else index[-1:]
    if prices is None:
        x = x.copy()  # the baselines read it later
    else:
        start, x, index = _from_first_date(start, x, index)
        assert start._prices is not None
        x, last_prices = relatives_of(x, start._prices)
        refuse(np.isinf(x), x, "the ratios of prices must be finite", names, index)
    priced = x[-1] != GAP if len(x) else start._priced
    date = date if date is not None and len(date) else start._date
    return Backtest(
        player, x, fee, index, start, Holdings(start._shares, priced, last_prices, names, date)
    )


def _first_holdings(given: Any, learner: Learner, names: Names | None) -> Holdings:
    n = learner.domain.dim
    if not isinstance(given, Holdings):
        names, shares = by_name(np.zeros(n) if given is None else given, names, "holdings")
        given = Holdings(checks.floats(shares, "holdings").copy(), _names=names)
    if (shares := given._shares).shape not in ((n,), (learner._batch, n)):
        batch = f" or ({learner._batch}, {n})" if learner._batch else ""
        raise ValueError(f"holdings must have shape ({n},){batch}, not {shares.shape}")
    if not (shares.min() >= 0 and shares.sum(axis=-1).max() <= 1 + 1e-6):
        raise ValueError(
            "holdings must be shares of wealth, which are not negative and sum to at most 1, but "
            f"they sum to {shares.sum(axis=-1).max():.7g} and the least is {shares.min():.7g}"
        )
    return given._matched(names)


def _fees(fee: Any, assets: int, names: Names | None) -> tuple[Names | None, PerMember]:
    names, fee = by_name(fee, names, "fee")
    if (shape := checks.real_array(fee, "fee").shape) not in ((), (assets,)):
        raise ValueError(f"fee must be a number or have shape ({assets},), not {shape}")
    return names, checks.rates(fee, "fee", zero=True, most=1)


def _from_first_date(start: Holdings, prices: Floats, index: Any) -> tuple[Holdings, Floats, Any]:
    """The holdings with the prices of their own date, and the rows and the dates after that."""
    if start._prices is None:
        first = prices[0] if len(prices) else np.full(prices.shape[1], np.nan)
        start = replace(start, _priced=~np.isnan(first), _prices=first.copy())
    elif len(prices) and _begins_on_last_date(start, prices[0], index):
        # A new download may have adjusted them for dividends.
        adjusted = np.where(start._priced & ~np.isnan(prices[0]), prices[0], start._prices)
        start = replace(start, _prices=adjusted)
    else:
        return start, prices, index
    return start, prices[1:], None if index is None else index[1:]


def _begins_on_last_date(start: Holdings, first: Floats, index: Any) -> bool:
    """Dates tell, if both have them. Otherwise the prices do."""
    if any(each is None or type(each).__name__ == "RangeIndex" for each in (start._date, index)):
        assert start._prices is not None
        last = np.where(start._priced, start._prices, np.nan)
        return np.array_equal(first, last, equal_nan=True)
    if index[0] == start._date[0]:
        return True
    if start._date[0] in index:
        raise ValueError(
            f"prices begin on {index[0]}, before the holdings of {start._date[0]}: leave out the "
            "dates that have been played"
        )
    require_time_order(start._date.append(index[:1]), "holdings and then prices")
    return False


def _require_portfolios(learner: Learner) -> None:
    """A learner that names no domain is given one by its first weights, so those come first."""
    rule = "learner must play portfolios, whose weights are not negative and sum to 1"
    domain, first = learner.domain, np.atleast_2d(learner.weights)[0]
    if first.any() and not (first.min() >= 0 and abs(first.sum() - 1) < 1e-6):
        raise ValueError(
            f"{rule} as on a unit Simplex, but its weights sum to {first.sum():.7g} "
            f"and the least is {first.min():.7g}"
        )
    if not (isinstance(domain, Simplex | CappedSimplex) and domain.radius == 1):
        raise ValueError(f"{rule}: it needs a unit Simplex or CappedSimplex, not {domain!r}")


def _read(value: Any, name: str, learner: Learner) -> Floats:
    table, assets = tables.as_table(value, name), learner.domain.dim
    if len(table.shape) != 2 or table.shape[1] != assets:
        tables.require_numbers(table, name)
        hint = f". For one date, pass a table of one row, such as {name}.iloc[[-1]]"
        raise ValueError(
            f"{name} has shape {table.shape}, but a learner over {assets} assets needs shape "
            f"(dates, {assets}){hint * (table.shape == (assets,))}"
        )
    entries = table.shape[0] * assets * (2 + (learner._batch or 1))
    checks.fits_in_memory(entries, "a backtest of this size")
    return tables.rows_of(table, 0, table.shape[0], name)


def _cash(shares: Floats) -> Any:
    """What they lack of 1, beyond rounding."""
    rest = 1 - shares.sum(axis=-1)
    return abs(rest) * (rest > 1e-14)


def _wealth(log_wealth: Floats) -> Floats:
    with np.errstate(over="ignore"):
        wealth = np.exp(log_wealth)
    if (overflows := np.isinf(wealth)).any():
        t = np.argwhere(overflows)[:, -1].min()
        raise ValueError(f"wealth overflows in round {t}: read log_wealth, or check the relatives")
    return wealth
