"""Rebalance a portfolio with a learner, and compare its wealth with the usual baselines."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._data import tables
from ocofast._data.dates import require_time_order
from ocofast._data.labels import Names, index_of, labelled, match_names, names_of
from ocofast._run.play import run
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.summary import figure, summary
from ocofast.domains import Simplex
from ocofast.hindsight import proven_point
from ocofast.learners.base import Learner
from ocofast.learners.custom import AnyLearner, as_learner
from ocofast.losses import LogWealth, Ruin

__all__ = ["Backtest", "backtest"]

BASELINES = ("buy_and_hold", "uniform", "best_asset", "best_constant")


class Backtest:
    """What one unit of cash became. After pandas input, the arrays are pandas objects.

    Each baseline is a wealth after each round too, pays the same fee, and is found on first use.
    For a batch of B learners, `wealth`, `log_wealth` and `weights` are arrays with a leading axis
    of B.

    Attributes:
        weights: rounds x assets, the portfolio that was held through each round.
        log_wealth: the logarithm of `wealth`, which cannot overflow.
        learner: the copy that played. Its `weights` are the portfolio for the next round.
        names: the assets' names, if they have any.
    """

    def __init__(
        self, learner: Learner, weights: Floats, relatives: Floats, fee: float, index: Any
    ) -> None:
        self.learner, self.names = learner, learner._names
        self._relatives, self._fee, self._index = relatives, fee, index
        self._own_index = None if learner._batch else index
        self._log_wealth = _log_wealth(weights, relatives, fee)
        self.weights = labelled(weights, self._own_index, self.names)
        self.log_wealth = labelled(self._log_wealth.copy(), self._own_index, name="log_wealth")

    @cached_property
    def wealth(self) -> Any:
        """After each round, net of fees."""
        return labelled(_wealth(self._log_wealth), self._own_index, name="wealth")

    @cached_property
    def buy_and_hold(self) -> Any:
        """Buy equal amounts of all assets, and never trade again."""
        return self._baseline("buy_and_hold")

    @cached_property
    def best_asset(self) -> Any:
        """Buy only the asset that ends highest."""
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
        """The constant portfolio that would have ended richest, were there no fees."""
        names = None if self._index is None else self.names
        return labelled(self._best_point.copy(), names, name="weight")

    @property
    def baselines(self) -> dict[str, Any]:
        """All four by name. `pandas.DataFrame` makes a table of them."""
        return {name: self._baseline(name) for name in BASELINES}

    # The caller may edit what it was handed, so nothing is worked out from that.

    @cached_property
    def _best_point(self) -> Floats:
        return proven_point(self.learner.domain, LogWealth(self._relatives))

    @cached_property
    def _logs(self) -> dict[str, Floats]:
        return {"wealth": self._log_wealth}

    def _wealth_of(self, name: str) -> Floats:
        if name not in self._logs:
            self._logs[name] = self._log_baseline(name)
        return _wealth(self._logs[name])

    def _baseline(self, name: str) -> Any:
        return labelled(self._wealth_of(name), self._index, name=name)

    def _log_baseline(self, name: str) -> Floats:
        count, n = self._relatives.shape
        if name in ("uniform", "best_constant"):
            point = np.full(n, 1 / n) if name == "uniform" else self._best_point
            return _log_wealth(np.broadcast_to(point, (count, n)), self._relatives, self._fee)
        with np.errstate(divide="ignore"):
            log_prices = np.log(self._relatives).cumsum(axis=0)
        if name == "best_asset":
            held = log_prices[:, log_prices[-1].argmax() if count else 0]
        else:
            held = np.logaddexp.reduce(log_prices, axis=1) - np.log(n)
        return held + np.log1p(-self._fee / 2)

    def __repr__(self) -> str:
        count, n = self._relatives.shape
        rows = {}
        for name in ("wealth", *BASELINES):
            try:
                rows[name] = figure(self._wealth_of(name)[..., -1] if count else 1.0)
            except ValueError:
                rows[name] = "overflows"
        return summary(f"Backtest of {n:,} assets over {count:,} rounds, fee {self._fee:g}", rows)


def backtest(
    learner: AnyLearner,
    relatives: ArrayLike | None = None,
    *,
    prices: ArrayLike | None = None,
    fee: float = 0,
) -> Backtest:
    """Start from one unit of cash, and hold the learner's weights through each round.

    A round multiplies wealth by `w . x` and by `1 - fee / 2 * sum abs(w - h)`, where `x` holds the
    price relatives and `h` is the last round's portfolio after prices moved: zero at first. The
    learner plays `LogWealth`, and does not know of the fee.

    Args:
        learner: a learner on the unit simplex over the assets, or a batch. It is copied.
        relatives: rounds x assets, each price over the one before.
        prices: dates x assets, in place of `relatives`. T prices make T - 1 rounds.
        fee: the cost of selling one asset and buying another, as a share of the amount.

    >>> from ocofast import Constant
    >>> result = backtest(Constant([0.5, 0.5]), prices=[[1, 1], [1, 2], [1, 1]])
    >>> result.wealth, result.buy_and_hold
    (array([1.5  , 1.125]), array([1.5, 1. ]))
    """
    if (relatives is None) == (prices is None):
        raise ValueError("give either relatives or prices, and not both")
    fee, player = checks.number(fee, "fee", zero=True, most=1), as_learner(learner).copy()
    _require_portfolios(player)
    if player._feedback != "full":
        raise ValueError(f"learner must see every asset's return, but {player!r} is a bandit")

    table, subject = (relatives, "relatives") if prices is None else (prices, "prices")
    table = checks.in_memory(table)
    x, names, index = _read(table, subject, player), names_of(table), index_of(table)
    require_time_order(index, subject)
    _require_valid(x, subject, names, index, zero=prices is None)
    if prices is not None:
        with np.errstate(over="ignore"):
            x, index = x[1:] / x[:-1], None if index is None else index[1:]
        _require_valid(x, "the ratios of prices", names, index, zero=True)
    else:
        x = x.copy()  # the baselines read it later
    player._names, order = match_names(names, player._names, subject)
    if order:
        x = x.take(order, axis=1)
    try:
        weights = run(player, LogWealth(x), record="weights").weights
    except Ruin as error:
        raise ValueError(f"the portfolio loses everything, and cannot go on: {error}") from None
    return Backtest(player, weights, x, fee, index)


def _require_portfolios(learner: Learner) -> None:
    """A learner that names no domain is given one by its first weights, so those come first."""
    rule = "learner must play portfolios, whose weights are not negative and sum to 1"
    domain, first = learner.domain, np.atleast_2d(learner.weights)[0]
    if first.any() and not (first.min() >= 0 and abs(first.sum() - 1) < 1e-6):
        raise ValueError(
            f"{rule} as on a unit Simplex, but its weights sum to {first.sum():.7g} "
            f"and the least is {first.min():.7g}"
        )
    if not (isinstance(domain, Simplex) and domain.radius == 1):
        raise ValueError(f"{rule}: it needs a unit Simplex, not {domain!r}")


def _read(value: Any, name: str, learner: Learner) -> Floats:
    table, assets = tables.as_table(value, name), learner.domain.dim
    if len(table.shape) != 2 or table.shape[1] != assets:
        tables.require_numbers(table, name)
        raise ValueError(
            f"{name} has shape {table.shape}, but a learner over {assets} assets needs shape "
            f"(dates, {assets})"
        )
    entries = table.shape[0] * assets * (2 + (learner._batch or 1))
    checks.fits_in_memory(entries, "a backtest of this size")
    return tables.rows_of(table, 0, table.shape[0], name)


def _require_valid(x: Floats, subject: str, names: Names | None, index: Any, zero: bool) -> None:
    """A relative may be zero, when an asset is lost. A price may not: the next would be 0 / 0."""
    least = 0 if zero else np.finfo(float).smallest_subnormal
    if not x.size or (x.min() >= least and x.max() < np.inf):
        return
    t, k = np.argwhere(~((x >= least) & (x < np.inf)))[0]
    found = "missing (NaN)" if np.isnan(x[t, k]) else x[t, k]
    when = f"in row {t}" if index is None else f"on {index[t]} (row {t})"
    raise ValueError(
        f"{subject} must be finite and {'not negative' if zero else 'positive'}, "
        f"but asset {int(k) if names is None else names[k]!r} is {found} {when}"
    )


def _turnover(weights: Floats, relatives: Floats) -> Floats:
    held = np.zeros(weights.shape)
    drifted = np.multiply(weights[..., :-1, :], relatives[:-1], out=held[..., 1:, :])
    drifted /= drifted.sum(axis=-1, keepdims=True)
    return np.abs(weights - held).sum(axis=-1) / 2


def _log_wealth(weights: Floats, relatives: Floats, fee: float) -> Floats:
    growth = np.einsum("...tk,tk->...t", weights, relatives)
    if fee:
        growth *= np.maximum(1 - fee * _turnover(weights, relatives), 0)
    with np.errstate(divide="ignore"):
        return np.log(growth).cumsum(axis=-1)


def _wealth(log_wealth: Floats) -> Floats:
    with np.errstate(over="ignore"):
        wealth = np.exp(log_wealth)
    if (overflows := np.isinf(wealth)).any():
        t = np.argwhere(overflows)[:, -1].min()
        raise ValueError(f"wealth overflows in round {t}: read log_wealth, or check the relatives")
    return wealth
