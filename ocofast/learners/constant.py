"""A baseline that never moves."""

from numpy.typing import ArrayLike

from ocofast._util import checks
from ocofast.domains import Domain, Reals, Simplex, as_domain
from ocofast.learners.base import Learner


class Constant(Learner):
    """A baseline that plays the same point in every round.

    On `LogWealth` losses it is a constant rebalanced portfolio, the comparator in Cover's paper.

    Args:
        weights: the point.
        domain: the comparator set for regret. By default the simplex if the weights are a
            distribution, and otherwise all of space.

    References:
        - Cover (1991). *Universal Portfolios*.

    >>> Constant([0.25, 0.75]).domain
    Simplex(dim=2, radius=1.0)
    """

    def __init__(self, weights: ArrayLike, domain: Domain | None = None) -> None:
        dim = checks.count(checks.real_array(weights, "weights").size, "the number of weights")
        if domain is None:
            point = checks.point(weights, "weights", dim)
            # Weights that were normalized in single precision are still a distribution.
            is_mix = point.min() >= 0 and abs(point.sum() - 1) < 1e-6
            domain = Simplex(dim) if is_mix else Reals(dim)
        elif as_domain(domain).dim != dim:
            raise ValueError(f"there are {dim} weights, but the domain is {domain!r}")
        self.domain = domain
        self._point = checks.point(self._named(weights, "weights"), "weights", dim)
        self._start("constant", point=self._point)

    def _parameters(self) -> dict[str, object]:
        return {"weights": self._point, "domain": self.domain}
