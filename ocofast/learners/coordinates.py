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
    """FTRL-Proximal, for large linear models whose weights should be mostly zero.

    Each coordinate keeps `n`, the sum of `g^2`, and `z`, the sum of
    `g - (sqrt(n + g^2) - sqrt(n)) / alpha * w`. Its weight is 0 if `abs(z) <= l1`, and otherwise
    `-(z - sign(z) l1) / ((beta + sqrt(n)) / alpha + l2)` (McMahan et al. 2013, Algorithm 1).

    Args:
        dim: the number of features.
        alpha, beta: a coordinate's rate is `alpha / (beta + sqrt(n))`.
        l1, l2: penalties on the weights, against the summed loss. Any rate may be a list, for a
            batch.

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
    """Gradient descent with a step for each coordinate: `w -= eta g / sqrt(n + eps)`.

    `n` sums that coordinate's `g^2`, this round included. In a box of widths `D`, regret is at
    most `sum (D^2 / (2 eta) + eta) sqrt(n + eps)` over the coordinates.

    Args:
        domain: `Reals` or a `Box`. Elsewhere the step would need a projection in a weighted norm.
        eta: the step, or a list of them for a batch. By default each coordinate's width over
            `sqrt(2)`, and 1 where it has none.
        eps: keeps tiny first gradients from making full steps. It stands inside the root.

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
    """Learning without a rate: each coordinate bets its winnings on the sign of its gradients.

    A coordinate keeps the sum `G` of its gradients, the sum `S` of their magnitudes, the largest
    magnitude `L`, and a wealth `W` that starts at 1. It plays
    `w = -sign(G) max(abs(G) - L, 0) / (S + 10 L) * W / L`, after Orabona and Tommasi (2017), and
    `W` changes by `-w g`, with `g` clipped to the `L` under which the bet was made. A coordinate's
    first `L` is `abs(g) / min(q, 1)`, where `q` is the round's largest `abs(g) / L` among the
    others, if any: a quiet round says little of a feature's size.

    A wealth of 1 is too much for small targets, and the first bets show it by losing: `w . g > 0`.
    Over the coordinates that have both a `g` and an `L`, let `c` be the mean of
    `min(L / abs(g), 1)`. Bets are early until `sum abs(w) L / sum W` over those coordinates, added
    up for the bets that won, reaches 1.

    - An early bet that loses with `c < 0.1` multiplies all wealth and weights by `c`. In place of
      learning, the coordinates with a gradient then clear `G`, `S` and `L`.
    - Any other first halves them, down to 1e-60 in all, if the learner has no credit left. Credit
      starts at 5, gains 4 by a win and drops 1 by a loss, so even odds seldom use it up.

    Multiplying a feature by any constant leaves the predictions as they were. Wealth stops at
    1e100 and weights at 1e200, both times those factors, so nothing overflows.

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
