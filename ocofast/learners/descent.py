"""Projected online gradient descent."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast._util.linalg import norm
from ocofast.domains import Ball, Domain, as_domain
from ocofast.learners.base import Bound, Learner


class OGD(Learner):
    """Projected online gradient descent: `w <- project(w - eta_t g_t)`.

    On a domain of diameter `D`, regret is at most `D^2 / (2 eta_T) + sum_t eta_t / 2 norm(g_t)^2`.
    On `alpha`-strongly convex losses, `eta=1/alpha` with `decay=1` has logarithmic regret.

    The default step size is `D / sqrt(2 sum norm(g)^2)`, where the sum includes the current round.
    It needs a bounded domain, is scale-free, and has regret at most `D sqrt(2 sum norm(g)^2)`. On a
    simplex it uses centred gradients, so adding a constant to all losses changes nothing.

    Args:
        domain: the feasible set.
        eta: the step size, or a list of them for a batch.
        decay: the step size in round `t` is `eta / t^decay`. `t` counts from 1 over the learner's
            lifetime.
        start: the initial point, which is projected onto the domain. By default the origin.

    References:
        - Zinkevich (2003). *Online Convex Programming and Generalized Infinitesimal Gradient
          Ascent*.
        - Hazan, Agarwal and Kale (2007). *Logarithmic Regret Algorithms for Online Convex
          Optimization*.

    >>> learner = OGD(Ball(2), eta=0.5)
    >>> learner.update([-6.0, -8.0])
    >>> learner.weights
    array([0.6, 0.8])
    """

    def __init__(
        self,
        domain: Domain,
        eta: ArrayLike | None = None,
        decay: ArrayLike = 0.0,
        start: ArrayLike | None = None,
    ) -> None:
        self.domain = as_domain(domain)
        self.eta = None if eta is None else checks.rates(eta, "eta")
        self.decay = checks.rates(decay, "decay", zero=True)
        self._decays = self.decay > 0 if isinstance(self.decay, float) else self.decay.any()
        start = self._named(start, "start")
        self.start = None if start is None else checks.point(start, "start", domain.dim)
        numbers: dict[str, Any]
        if self.eta is not None:
            rule, numbers = "ogd", {"eta": self.eta, "decay": self.decay}
        elif self._decays:
            raise ValueError("decay needs an eta: without one, the step adapts by itself")
        else:
            reach = bounded_diameter(domain, "OGD") / math.sqrt(2)
            rule, numbers = "adaptive_ogd", {"eta": 0.0, "reach": reach, "gradient_norm": 0.0}
        if isinstance(domain, Ball):
            numbers["point_square"] = -1.0
        self._start(rule, **numbers, projects=True, point=first_point(domain, self.start))

    def _bound(self, fresh: bool) -> Bound:
        diameter, eta, fixed = self.domain.diameter, self.eta, not self._decays
        if eta is None:
            return math.sqrt(2) * diameter * self._tree["gradient_norm"] if fresh else None
        summed, eta = self._tree.bound_sums, self._tiled(eta)
        if math.isinf(diameter) and fresh and fixed:
            domain, start = self.domain, self.start
            return lambda best: norm(first_point(domain, start) - best()) ** 2 / (2 * eta) + summed
        if not (fresh or fixed):
            return None
        rounds, decay = max(self.rounds, 1.0), self._tiled(self.decay)
        return lambda _: diameter * (diameter * np.power(rounds, decay) / (2 * eta)) + summed


def first_point(domain: Domain, start: Floats | None) -> PerMember:
    if start is None:
        return domain._first_point()
    checks.fits_in_memory(4 * domain.dim, "a learner of this dimension")
    return domain.project(start)


def bounded_diameter(domain: Domain, learner: str) -> float:
    if math.isinf(domain.diameter):
        raise ValueError(
            f"{learner} needs an eta on {domain!r}: its default rate is set by the diameter, "
            "and this domain is unbounded"
        )
    return domain.diameter
