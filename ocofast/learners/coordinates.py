"""Learners that adapt to each coordinate. On sparse rows a round costs its non-zeros."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast.domains import Box, Domain, Reals, as_domain
from ocofast.learners.base import Bound, Learner

INTERLEAVED_DIM = 2**17


class _PerCoordinate(Learner):
    def _start(self, rule: str, **fields: Any) -> None:
        """Beyond the cache, interleaving saves sparse rounds a miss an array. Dense ones pay."""
        wide = isinstance(self.domain, Reals) and self.domain.dim >= INTERLEAVED_DIM
        super()._start(rule, interleaved=wide, **fields)


class FTRLProximal(_PerCoordinate):
    """FTRL-Proximal, for large linear models with sparse weights.

    Each coordinate keeps `n`, the sum of `g^2`, and `z`, the sum of
    `g - (sqrt(n + g^2) - sqrt(n)) / alpha * w`. Its weight is 0 if `abs(z) <= l1`, and otherwise
    `-(z - sign(z) l1) / ((beta + sqrt(n)) / alpha + l2)`. This is the paper's Algorithm 1. Any
    parameter but `dim` may be a list, for a batch.

    Args:
        dim: the number of features.
        alpha: the scale of each coordinate's learning rate, `alpha / (beta + sqrt(n))`.
        beta: the offset in that rate's denominator.
        l1: the L1 penalty, relative to the cumulative loss.
        l2: the L2 penalty, relative to the cumulative loss.

    References:
        - McMahan et al. (2013). *Ad Click Prediction: a View from the Trenches*.

    >>> learner = FTRLProximal(2, alpha=1.0, l1=0.5)
    >>> learner.update([-1.0, 0.25])
    >>> learner.weights
    array([0.25, 0.  ])
    """

    def __init__(
        self,
        dim: int,
        alpha: ArrayLike = 0.1,
        beta: ArrayLike = 1.0,
        l1: ArrayLike = 0.0,
        l2: ArrayLike = 0.0,
    ) -> None:
        self.domain = Reals(dim)
        self.dim = self.domain.dim
        self.alpha = checks.rates(alpha, "alpha")
        self.beta = checks.rates(beta, "beta", zero=True)
        self.l1 = checks.rates(l1, "l1", zero=True)
        self.l2 = checks.rates(l2, "l2", zero=True)
        self._start(
            "ftrl_proximal",
            alpha=self.alpha,
            beta=self.beta,
            l1=self.l1,
            l2=self.l2,
            sums=0.0,
            magnitudes=0.0,
        )


class AdaGrad(_PerCoordinate):
    """Diagonal AdaGrad: in each coordinate, `w -= eta g / sqrt(n + eps)`.

    `n` is the sum of that coordinate's `g^2`, including the current round. In a box of widths `D`,
    regret is at most the sum over the coordinates of `(D^2 / (2 eta) + eta) sqrt(n + eps)`.

    Args:
        domain: `Reals` or a `Box`. Other domains would need a projection in a weighted norm.
        eta: the step size, or a list of them for a batch. By default each coordinate's width
            divided by `sqrt(2)`, or 1 for an unbounded coordinate.
        eps: added inside the square root, so that tiny first gradients do not make full steps.

    References:
        - Duchi, Hazan and Singer (2011). *Adaptive Subgradient Methods for Online Learning and
          Stochastic Optimization*.

    >>> learner = AdaGrad(Reals(2), eta=0.5, eps=0.0)
    >>> learner.update([-100.0, 0.01])
    >>> learner.weights
    array([ 0.5, -0.5])
    """

    def __init__(self, domain: Domain, eta: ArrayLike | None = None, eps: ArrayLike = 1e-8) -> None:
        self.domain = as_domain(domain)
        if not isinstance(domain, Reals | Box):
            raise ValueError(
                f"AdaGrad needs Reals or a Box, not {domain!r}: with a Euclidean projection onto "
                "other domains its regret can be linear. OGD adapts on any bounded domain"
            )
        self.eta = None if eta is None else checks.rates(eta, "eta")
        self.eps = checks.rates(eps, "eps", zero=True)
        arrays: dict[str, Any] = {"magnitudes": np.sqrt(self.eps)[..., None]}
        if isinstance(domain, Box):
            arrays["point"] = domain.project(np.zeros(domain.dim))
            if self.eta is None:
                arrays["rates"] = np.nan_to_num(self._widths() / math.sqrt(2), posinf=1)
        step = 1.0 if self.eta is None else self.eta
        if members := checks.batch_size({"eta": step, "eps": self.eps}):
            step = np.broadcast_to(step, members)
        self._start("adagrad", eta=step, **arrays)

    def _widths(self) -> Floats:
        assert isinstance(self.domain, Box)
        with np.errstate(over="ignore"):
            return self.domain.upper - self.domain.lower

    def _bound(self, fresh: bool) -> Bound:
        if not fresh or math.isinf(self.domain.diameter):
            return None
        widths = self._widths()
        eta = np.reshape(self._tiled(self.eta), (-1, 1)) if self.eta is not None else None
        factors = math.sqrt(2) * widths if eta is None else widths * (widths / (2 * eta)) + eta
        return (factors * self._tree["magnitudes"]).sum(axis=1)


class CoinBetting(_PerCoordinate):
    """Parameter-free learning by coin betting in each coordinate: a variant of COCOB.

    Each coordinate keeps the sum `G` of its gradients, the sum `S` of their magnitudes, the largest
    magnitude `L`, and a wealth `W` that starts at 1. It plays
    `w = -sign(G) max(abs(G) - L, 0) / (S + 10 L) * W / L`. The wealth then changes by `-w g`, with
    `g` clipped to the `L` under which the bet was made.

    Rescaling a feature leaves the predictions unchanged. A coordinate's first `L` is
    `abs(g) / min(q, 1)`, where `q` is the round's largest `abs(g) / L` among the other coordinates,
    if any. This is because a round with a small residual says little about a feature's scale.

    An initial wealth of 1 is too large for small targets, which shows in early bets that lose:
    `w . g > 0`. Two safeguards then shrink the wealth. Over the coordinates that have a non-zero
    `g` and `L`, let `c` be the mean of `min(L / abs(g), 1)`, and let the stake be
    `sum abs(w) L / sum W`. Bets count as early until the stakes of the winning bets add up to 1.

    - If an early bet loses with `c < 0.1`, all wealths and weights are multiplied by `c`. The
      coordinates with a gradient then reset `G`, `S` and `L` instead of learning.
    - If any other early bet loses and no credit is left, all wealths and weights are halved before
      the update, down to a total factor of 1e-60. Credit starts at 5, rises by 4 with a win and
      falls by 1 with a loss, so even odds rarely exhaust it.

    To prevent overflow, wealth is capped at 1e100 and weights at 1e200, both times those factors.

    Args:
        dim: the number of features.

    References:
        - Orabona and Tommasi (2017). *Training Deep Networks without Learning Rates Through Coin
          Betting*.

    >>> learner = CoinBetting(1)
    >>> for _ in range(30):
    ...     learner.update([-1.0])
    >>> bool(learner.weights[0] > 1000)
    True
    """

    def __init__(self, dim: int) -> None:
        self.domain = Reals(dim)
        self.dim = self.domain.dim
        self._start(
            "coin_betting", sums=0.0, magnitudes=0.0, limits=0.0, wealth=1.0, credit=5.0, staked=0.0
        )

    def _upgraded(self, state: dict[str, Any]) -> dict[str, Any]:
        """A learner that had seen a gradient by then keeps its stakes."""
        return {**state, "credit": [5.0], "staked": [float(np.any(state["limits"]))]}
