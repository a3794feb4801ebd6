"""Exponential weights."""

import functools
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast.domains import Simplex
from ocofast.learners.base import Bound, Learner

RULED_OUT = 2.0**1000  # the summed loss of an expert whose prior is zero

unit_simplex = functools.lru_cache(Simplex)  # domains are immutable, so learners can share one


class ExpertLearner(Learner):
    """A learner whose weights are a distribution over `n` experts."""

    def __init__(self, n: int) -> None:
        self.n = checks.count(n, "n", most=checks.MAX_DIM)
        self.domain = unit_simplex(self.n)

    def _start_uniformly(self, rule: str, **fields: Any) -> None:
        self._start(rule, point=1.0, scale=1 / self.n, **fields)

    def sample(self, rng: Any = None) -> Any:
        """Draw an expert with probability `weights`: an index, or one for each member.

        The members of a batch share one random number.
        """
        return engine.draw(self.weights, checks.generator(rng).random())


class Hedge(ExpertLearner):
    """Exponential weights: play `w ~ prior * exp(-eta L)`, for the experts' cumulative losses `L`.

    With a fixed rate, regret is at most `ln(n) / eta + eta / 2 * sum_t w_t . l_t^2`, where a loss
    vector `l_t` with a negative entry is first shifted so that its least entry is 0.

    The default rate is AdaHedge's, `ln(n) / Delta`, where `Delta` is the cumulative mixability gap:
    the expected loss minus the mix loss. It is scale-free, and has regret at most `2 Delta`.

    With a prior, `ln(1 / min prior)` replaces `ln(n)`.

    Args:
        n: the number of experts.
        eta: a fixed learning rate, or a list of them for a batch.
        horizon: the number of rounds `T`, as an alternative to `eta`. It sets
            `eta = sqrt(2 ln(n) / T)`, which on losses in [0, 1] gives regret at most
            `sqrt(2 T ln n)`.
        prior: the initial weights, up to a factor. An expert with prior 0 never gains weight.

    References:
        - Freund and Schapire (1997). *A Decision-Theoretic Generalization of On-Line Learning and
          an Application to Boosting*.
        - de Rooij, van Erven, Grünwald and Koolen (2014). *Follow the Leader If You Can, Hedge If
          You Must*.

    >>> learner = Hedge(2, eta=math.log(3))
    >>> learner.update([0.0, 1.0])
    >>> learner.weights
    array([0.75, 0.25])
    """

    def __init__(
        self,
        n: int,
        eta: ArrayLike | None = None,
        horizon: int | None = None,
        prior: ArrayLike | None = None,
    ) -> None:
        if eta is not None and horizon is not None:
            raise ValueError("give eta or horizon, not both: the horizon only serves to set eta")
        super().__init__(n)
        self.eta = None if eta is None else checks.rates(eta, "eta")
        self.horizon = None if horizon is None else checks.count(horizon, "horizon")
        prior = self._named(prior, "prior")
        self.prior = None if prior is None else check_prior(prior, "prior", self.n)
        self._rate = self.eta
        if self.horizon is not None:
            self._rate = math.sqrt(2 * math.log(max(self.n, 2)) / self.horizon)
        start_exponential_weights(self, "hedge", self._rate, self.prior)

    def _bound(self, fresh: bool) -> Bound:
        if not fresh:
            return None
        if self._rate is None:
            return adahedge_bound(self, self.prior)
        prior, n, rate, summed = self.prior, self.n, self._tiled(self._rate), self._tree.bound_sums
        return lambda _: surprise(prior, n) / rate + summed


def check_prior(prior: ArrayLike, name: str, n: int) -> Floats:
    weights = checks.point(prior, name, n)
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(f"{name} must have no negative entry and some positive one, not {weights}")
    return weights


def log_prior(prior: Floats) -> Floats:
    """The logarithm of the prior, once it sums to one."""
    with np.errstate(divide="ignore"):
        logs = np.log(prior) - math.log(prior.max())
    return logs - math.log(np.exp(logs).sum())


def surprise(prior: Floats | None, n: int) -> float:
    """`ln(1 / min prior)`: what it costs to learn that the least likely expert is the best."""
    return math.log(n) if prior is None else 0.0 - float(log_prior(prior).min())


def first_sums(prior: Floats | None) -> dict[str, Any]:
    """The fields in which exponential weights keep their prior."""
    if prior is None:
        return {"sums": 0.0}
    return {"start": prior / prior.max(), "sums": np.where(prior > 0, 0.0, RULED_OUT)}


def start_exponential_weights(
    learner: Learner, rule: str, eta: PerMember | None, prior: Floats | None
) -> None:
    """Start `rule` at a fixed rate, or AdaHedge if there is none."""
    arrays = first_sums(prior)
    if eta is not None:
        return learner._start(rule, eta=eta, least=0.0, **arrays)
    reach = surprise(None if prior is None else prior[prior > 0], learner.domain.dim)
    # The first rate is infinite. With one expert any reach will do, but 0 would give 0 / 0.
    eta, reach = sys.float_info.max, reach or 1.0
    learner._start("adahedge", eta=eta, reach=reach, mixability_gap=0.0, least=0.0, **arrays)


def adahedge_bound(learner: Learner, prior: Floats | None) -> Floats | None:
    return 2 * learner._tree["mixability_gap"] if prior is None or prior.all() else None
