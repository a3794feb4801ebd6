"""The online Newton step."""

import math
from typing import Any

from numpy.typing import ArrayLike

from ocofast._util import checks
from ocofast.domains import Domain, as_domain
from ocofast.learners.base import Bound, Learner
from ocofast.learners.descent import bounded_diameter, first_point

MAX_DIM = 2048  # two matrices of 32 MiB, and a third for the projection


class ONS(Learner):
    """The online Newton step, which has logarithmic regret on exp-concave losses.

    With `A = 4 norm(g_1)^2 I + sum g g'`, it moves to `w - eta A^-1 g`, and projects that point
    onto the domain in the norm of `A`. A gradient 10,000 times as long as `g_1` resets `A`. On a
    simplex it uses centred gradients, so adding a constant to all losses changes nothing.

    Regret is of order `dim ln T` if `1 / eta` is at most the losses' exp-concavity. The default
    `eta` is the diameter `D` times the running maximum of the root mean square of `norm(g)`. It
    needs a bounded domain, and is scale-free. Under heavy noise the losses may have too little
    curvature for that rate. Once the linearized regret shows this, `eta` grows to keep regret of
    order `sqrt(dim T ln T)`.

    `bound` is `sum eta / 2 * g' A^-1 g + 2 norm(g_1)^2 D^2 / eta`, plus a term for any curvature
    that the rate assumes but the kind of loss does not guarantee.

    A round costs O(dim^2), or up to O(dim^3) for a projection with an ill-conditioned `A`. On a
    `Polytope` or a `ConvexSet` that projection takes at most about 1,000 Euclidean ones, and
    `bound` includes the remaining error.

    Args:
        domain: the feasible set, of dimension at most 2,048.
        eta: a fixed rate, the reciprocal of the paper's gamma, or a list of them for a batch.
        start: the initial point, which is projected onto the domain. By default the origin.

    References:
        - Hazan, Agarwal and Kale (2007). *Logarithmic Regret Algorithms for Online Convex
          Optimization*.

    >>> from ocofast import Simplex, losses, run
    >>> learner = ONS(Simplex(2))
    >>> round(run(learner, losses.LogWealth([[1.01, 1.0]] * 10_000)).regret, 3)
    0.009
    """

    def __init__(
        self, domain: Domain, eta: ArrayLike | None = None, start: ArrayLike | None = None
    ) -> None:
        self.domain = as_domain(domain)
        checks.count(
            domain.dim, "the dimension of ONS, which keeps dim x dim matrices,", 1, MAX_DIM
        )
        self.eta = None if eta is None else checks.rates(eta, "eta")
        start = self._named(start, "start")
        self.start = None if start is None else checks.point(start, "start", domain.dim)
        diameter = bounded_diameter(domain, "ONS") if self.eta is None else domain.diameter
        zeros: dict[str, Any] = dict.fromkeys(
            ("sums", "summed_loss", "summed_ranges", "unit", "rate_floor"), 0.0
        )
        zeros |= dict.fromkeys(("metric", "inverse"), (domain.dim, domain.dim))
        self._start(
            "ons",
            point=first_point(domain, self.start),
            eta=0.0 if self.eta is None else self.eta,
            diameter=diameter if math.isfinite(diameter) else 0.0,
            **zeros,
        )

    def _work(self) -> int:
        """That of a hard projection: a product for each gradient step, and some factorizations."""
        dim = self.domain.dim
        return super()._work() * (dim + 8) * (dim + 30)

    def _bound(self, fresh: bool) -> Bound:
        return self._tree.bound_sums if fresh and math.isfinite(self.domain.diameter) else None
