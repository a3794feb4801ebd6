"""The best that could have been done with the outcomes known in advance."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ocofast import losses
from ocofast._compiled import engine
from ocofast._data.dates import require_time_order
from ocofast._data.labels import labelled
from ocofast._data.tables import vertices
from ocofast._regret.sequences import best_switching_path
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.summary import figure
from ocofast.domains import Reals, Simplex
from ocofast.forecast.rounds import Loss, Table
from ocofast.hindsight import proven_point


class Oracle(NamedTuple):
    """An oracle's mean loss, and its weights: one row, or for `"shifting"` one for each round."""

    mean_loss: float
    weights: Any

    def __repr__(self) -> str:
        return f"Oracle with mean_loss {figure(self.mean_loss)}, and weights\n{self.weights}"


def oracle(
    experts: ArrayLike,
    y: ArrayLike,
    kind: str,
    *,
    switches: int | None = None,
    loss: str = "squared",
    quantile: float | None = None,
) -> Oracle:
    """The best weights in hindsight. Rounds without an outcome, or any forecast, do not count.

    Args:
        experts: their forecasts, rounds x experts. One that is NaN sleeps. `"shifting"` avoids it,
            `"convex"` shares its weight among the others as a combiner does, and for the other
            kinds the mean of those awake stands in. With sleepers the convex problem has local
            minima, and the result is the best that a search from several starts finds.
        y: the outcomes.
        kind: the best `"expert"`, the best fixed `"convex"` or `"linear"` combination, or the best
            `"shifting"` sequence of experts.
        switches: for `"shifting"`, the most changes of expert.
        loss, quantile: as for `Combiner`.

    >>> experts, y = [[0.0, 4.0], [0.0, 4.0]], [0.0, 4.0]
    >>> oracle(experts, y, "expert").mean_loss
    8.0
    >>> oracle(experts, y, "shifting", switches=1).mean_loss
    0.0
    """
    checks.choice(kind, "kind", ("expert", "convex", "linear", "shifting"))
    if (kind == "shifting") != (switches is not None):
        raise ValueError("give switches with kind='shifting', and with no other kind")
    scoring, table = Loss.checked(loss, quantile), Table(experts, y, None)
    if kind == "shifting":
        require_time_order(table.index, "experts")
    checks.fits_in_memory(4 * math.prod(table.shape), "an oracle for so many forecasts")
    rounds = table.rows()
    rounds.refuse_infinity()
    asleep = np.isnan(rounds.x)
    counts = ~(np.isnan(rounds.y) | asleep.all(axis=1))
    if not counts.any():
        raise ValueError("an oracle needs at least one round with a forecast and an outcome")
    if switches is not None:
        limit = checks.count(switches, "switches", least=0)
        mean_loss, path = _best_path(rounds.x[counts], rounds.y[counts], scoring, limit)
        chosen = path[np.maximum(counts.cumsum() - 1, 0)]
        weights = vertices(chosen, table.shape[1])
        return Oracle(mean_loss, labelled(weights, table.index, table.names))
    x, y, asleep = rounds.x[counts], rounds.y[counts], asleep[counts]
    filled = np.where(asleep, np.nanmean(x, axis=1, keepdims=True), x)
    mean_loss, weights = best_fixed(filled, y, kind, scoring)
    if kind == "convex" and asleep.any():
        starts = [weights, best_fixed(filled, y, "expert", scoring).weights, np.ones(len(weights))]
        mean_loss, weights = _best_among_the_awake(filled - y[:, None], ~asleep, scoring, starts)
    names = table.names if table.from_pandas else None
    return Oracle(mean_loss, labelled(weights, names, name="weight"))


def best_fixed(x: Floats, y: Floats, kind: str, loss: Loss) -> Oracle:
    """Of rounds in which nothing is missing."""
    n = x.shape[1]
    if kind == "expert":
        with np.errstate(over="ignore"):
            means = loss.of(x, y).mean(axis=0)
        if np.isinf(means.min()):
            raise ValueError("the loss of every expert overflows: rescale the data")
        return Oracle(float(means.min()), 1.0 * (np.arange(n) == means.argmin()))
    if kind == "convex":  # a mix of the errors is the error of the mix, and has no large offset
        x, y = x - y[:, None], np.zeros_like(y)
    sequence: losses.Losses
    if loss.kind == "pinball":
        sequence = losses.Pinball(x, y, loss.quantile)
    else:
        sequence = losses.Squared(x, y) if loss.kind == "squared" else losses.Absolute(x, y)
    best = proven_point(Simplex(n) if kind == "convex" else Reals(n), sequence)
    return Oracle(sequence.total(best) / len(y), best)


def _best_among_the_awake(errors: Floats, awake: Any, loss: Loss, starts: list[Floats]) -> Oracle:
    """Search over the logarithms of the weights, since sharing them out depends on their ratios."""
    from scipy.optimize import minimize

    zeros = np.zeros(len(errors))

    def loss_and_gradient(logits: Floats, unit: float = 1.0) -> tuple[float, Floats]:
        shares = awake * np.exp(logits)
        shares /= shares.sum(axis=1, keepdims=True)
        mixed = (shares * errors).sum(axis=1)
        values, slopes = engine.losses_and_slopes(*loss, mixed, zeros)
        gradient = slopes @ (shares * (errors - mixed[:, None])) / len(errors)
        return float(values.mean()) / unit, gradient / unit

    found = [np.log(np.maximum(start, least)) for start in starts for least in (1e-30, 1e-2)]
    unit = loss_and_gradient(found[-1])[0] or 1.0
    options: Any = {"bounds": [(-70, 70)] * awake.shape[1], "tol": 1e-13, "jac": True}
    found += [minimize(loss_and_gradient, start, (unit,), **options).x for start in found[1::2]]
    best = min(found, key=lambda logits: loss_and_gradient(logits)[0])
    return Oracle(loss_and_gradient(best)[0], np.exp(best) / np.exp(best).sum())


def _best_path(x: Floats, y: Floats, loss: Loss, switches: int) -> tuple[float, Any]:
    """The mean loss and the experts of the best sequence, by dynamic programming."""
    table = np.where(np.isnan(x), np.inf, loss.of(x, y))
    path = best_switching_path(table, switches)
    with np.errstate(over="ignore"):
        mean_loss = float(table[np.arange(len(y)), path].mean())
    if np.isinf(mean_loss):
        raise ValueError(
            f"with switches={switches}, every sequence of experts meets a NaN forecast or overflows"
        )
    return mean_loss, path
