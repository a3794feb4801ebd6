"""Follow the leader, and follow the regularized leader."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._solvers.geometry import origin
from ocofast._solvers.past import Past
from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast._util.linalg import norm
from ocofast.domains import Box, CappedSimplex, Domain, Reals, Simplex, as_domain
from ocofast.learners import hedge
from ocofast.learners.base import Bound
from ocofast.learners.descent import bounded_diameter
from ocofast.learners.exact import LeaderLearner
from ocofast.learners.solver import UNBOUNDED, Leader, Regularizer, SolverRule, no_leader


class FTL(LeaderLearner):
    """Follow the leader: play the least-norm minimizer of the cumulative loss.

    Regret is at most the stability term `sum_t (f_t(w_t) - f_t(w_(t+1)))`. It is small on strongly
    convex losses. On linear losses the leader can jump in every round, and regret can be linear.

    The true losses are minimized, so pass `update` a one-round loss if the loss is nonlinear. A
    round costs O(dim) on linear losses and squared distances, and O(dim^2) on squared errors over
    `Reals`. Otherwise it solves a convex problem. If there is no minimizer, as for a linear loss on
    `Reals`, the update raises a `ValueError`.

    Args:
        domain: the feasible set.

    References:
        - Kalai and Vempala (2005). *Efficient Algorithms for Online Decision Problems*.
        - Hazan, Agarwal and Kale (2007). *Logarithmic Regret Algorithms for Online Convex
          Optimization*.

    >>> learner = FTL(Simplex(3))
    >>> learner.update([1.0, 0.0, 0.0])
    >>> learner.weights
    array([0. , 0.5, 0.5])
    """

    _exact = True

    def __init__(self, domain: Domain) -> None:
        self.domain = as_domain(domain)
        if domain._projector.minimizes_linear and not isinstance(domain, Reals):
            self._start("ftl", sums=0.0, residues=0.0)
        else:  # the kernel knows no leader there
            checks.fits_in_memory(8 * domain.dim, "a learner of this dimension")
            first = Leader(domain, origin(domain), Past.empty(domain.dim), None)
            self._start("foreign", foreign=SolverRule([first]), point=first.point)

    def _regularizers(self) -> list[Regularizer | None]:
        return [None] * self._tree.members

    def _require_a_point(self, t: int) -> None:
        tree = self._tree
        if tree.rule == "ftl" and np.isinf(tree["point"]).any() and np.isfinite(tree["sums"]).all():
            raise no_leader(self.domain, t, UNBOUNDED)

    def _bound(self, fresh: bool) -> Bound:
        return self._tree.bound_sums if fresh else None


class FTRL(LeaderLearner):
    """Follow the regularized leader: minimize `R(w) / eta + G . w`, where `G` sums the gradients.

    - `"euclidean"`: `R = norm(w - start)^2 / 2`, so `w = project(start - eta G)`.
    - `"entropy"`: `R = sum w ln(w / start)`. On a simplex this is Hedge with the prior `start`. On
      a non-negative box, `w` is `start * exp(-eta G - 1)`, clipped. On a `CappedSimplex` it is
      `min(c start exp(-eta G), cap)`, where `c` normalizes (Warmuth and Kuzmin 2008).

    Regret is at most `(max R - R(w_1)) / eta + sum_t g_t . (w_t - w_(t+1))`. On an unbounded
    domain, `R` at the best point replaces `max R`.

    The default rate is AdaHedge's for entropy on a simplex. Otherwise it is proportional to
    `1 / sqrt(sum norm(g)^2)`, scaled by the range of `R`, and the bound holds with the final rate.
    Both defaults are scale-free. On a simplex they use centred gradients, so adding a constant to
    all losses changes nothing.

    Args:
        domain: the feasible set.
        regularizer: `"euclidean"` or `"entropy"`.
        eta: a fixed learning rate, or a list of them for a batch.
        start: the centre of the regularizer. By default zeros, or ones for entropy.
        exact: minimize `R(w) / eta` plus the true losses instead of their linearizations, at the
            same cost as `FTL`. On squared errors over `Reals` this is ridge regression with the
            penalty `1 / (2 eta)`. The terms of the bound's sum are then `f_t(w_t) - f_t(w_(t+1))`.

    References:
        - Shalev-Shwartz (2012). *Online Learning and Online Convex Optimization*.
        - Warmuth and Kuzmin (2008). *Randomized Online PCA Algorithms with Regret Bounds that are
          Logarithmic in the Dimension*.

    >>> learner = FTRL(Box(-1, 1), eta=0.5)
    >>> learner.update([0.5])
    >>> learner.weights
    array([-0.25])
    """

    def __init__(
        self,
        domain: Domain,
        regularizer: str = "euclidean",
        eta: ArrayLike | None = None,
        start: ArrayLike | None = None,
        exact: bool = False,
    ) -> None:
        self.domain = as_domain(domain)
        self.regularizer = checks.choice(regularizer, "regularizer", ("euclidean", "entropy"))
        self.eta = None if eta is None else checks.rates(eta, "eta")
        check_start = checks.point if regularizer == "euclidean" else hedge.check_prior
        start = self._named(start, "start")
        self.start = None if start is None else check_start(start, "start", domain.dim)
        self.exact = self._exact = checks.flag(exact, "exact")
        if regularizer == "euclidean":
            self._start_leader("ftrl", {} if self.start is None else {"start": self.start})
        elif isinstance(domain, Simplex):
            hedge.start_exponential_weights(self, "simplex_entropy", self.eta, self.start)
        elif isinstance(domain, Box) and domain.lower.min() >= 0:
            self._start_leader("box_entropy", {"start": self._centre()})
        elif isinstance(domain, CappedSimplex):
            if not domain._holds_radius(domain._caps[self._centre() > 0]):
                raise ValueError(
                    "start must be positive in coordinates whose caps reach the radius"
                )
            self._start_leader("capped_entropy", {"start": self._centre()})
        else:
            raise ValueError(
                "the entropy regularizer needs a Simplex, a CappedSimplex or a non-negative Box, "
                f"not {domain!r}"
            )

    def _start_leader(self, rule: str, arrays: dict[str, Any]) -> None:
        numbers: dict[str, Any] = {"least": 0.0, "eta": 0.0}
        if self.eta is None:
            rule = f"adaptive_{rule}"
            numbers |= {"reach": self._reach(), "gradient_norm": 0.0}
        else:
            numbers["eta"] = self.eta
        self._start(rule, **numbers, projects=True, sums=0.0, **arrays)

    def _reach(self) -> float:
        """The default rate times the norm of the gradients: it balances the bound's two terms."""
        domain = self.domain
        if self.regularizer == "euclidean":
            return domain.diameter / 2 if math.isfinite(domain.diameter) else 1.0
        if isinstance(domain, Simplex):
            allowed = None if self.start is None else self.start[self.start > 0]
            return math.sqrt(hedge.surprise(allowed, domain.dim))
        assert isinstance(domain, Box | CappedSimplex)
        bounded_diameter(domain, "entropic FTRL")
        # Entropy is 1 / upper strongly convex.
        if isinstance(domain, CappedSimplex):  # it never leaves the prior's support
            caps = np.where(self._centre() > 0, domain._caps, 0)
            reachable = CappedSimplex(domain.dim, caps, domain.radius)
            return math.sqrt(_entropy_range(reachable, self._centre()) / (caps.max() or 1.0))
        return math.sqrt(min(self._range(), 1e300) / (domain.upper.max() or 1.0))

    def _regularizers(self) -> list[Regularizer | None]:
        entropic, centre = self.regularizer == "entropy", self._centre()
        if self.eta is not None:
            return [Regularizer(entropic, centre, eta) for eta in self._rates_now().tolist()]
        # The default rate falls on from where the kernel left it.
        rates, reach = self._rates_now(), self._reach()
        if self._is_adahedge():
            rates[self._tree["mixability_gap"] == 0] = 0
        return [
            Regularizer(entropic, centre, eta, reach, reach / eta if eta else 0.0)
            for eta in rates.tolist()
        ]

    def _rates_now(self) -> Floats:
        """That of each member."""
        if self.eta is not None:
            return np.resize(self.eta, self._tree.members)
        if (solver := self._tree.foreign) is not None:
            return np.array([leader.regularizer.eta for leader in solver.leaders])
        return self._tree["eta"].copy()

    def _keeps_bound(self) -> bool:
        """Neither theorem covers a run that changes from AdaHedge to another rule."""
        return not (self._is_adahedge() and self._tree["mixability_gap"].any())

    def _linear_past(self) -> Floats:
        sums = super()._linear_past()
        return sums * (self._centre() > 0) if self.regularizer == "entropy" else sums

    def _is_adahedge(self) -> bool:
        return self._tree.rule == "adahedge"

    def _centre(self) -> Floats:
        if self.start is not None:
            return self.start
        return np.full(self.domain.dim, float(self.regularizer == "entropy"))

    def _range(self, best: Floats | None = None) -> PerMember:
        """`R(best) - R(w_1)`; by default its largest value over the domain."""
        domain, centre = self.domain, self._centre()
        if self.regularizer == "euclidean":
            nearest = norm(domain.project(centre) - centre)
            far = domain._farthest(centre) if best is None else norm(best - centre)
            with np.errstate(over="ignore"):
                return (far - nearest) * (far + nearest) / 2
        if isinstance(domain, Simplex):
            return domain.radius * hedge.surprise(self.start, domain.dim)
        if isinstance(domain, CappedSimplex):
            return _entropy_range(domain, centre)
        assert isinstance(domain, Box)
        ends = [domain.lower, domain.upper] if best is None else [best]
        highest = np.max([_entropy(end, centre) for end in ends], axis=0)
        if np.isinf(highest).any():
            return math.inf
        return np.sum(highest - _entropy(domain.project(centre / math.e), centre), axis=-1)

    def _bound(self, fresh: bool) -> Bound:
        if not fresh:
            return None
        if self._is_adahedge():
            assert isinstance(self.domain, Simplex)
            bound = hedge.adahedge_bound(self, self.start)
            return None if bound is None else self.domain.radius * bound
        if (solver := self._tree.foreign) is not None and not solver.keeps_bound:
            return None
        eta, summed = self._rates_now(), self._tree.bound_sums
        eta[eta == 0] = math.inf  # no gradient yet, or a domain of one point: no regret either
        bounded = math.isfinite(self.domain.diameter)
        return lambda best: self._range(None if bounded else best()) / eta + summed


def _entropy_range(domain: CappedSimplex, prior: Floats) -> float:
    """A bound on it: in each coordinate, entropy lies below its chord from 0 to the cap."""
    caps = domain._caps
    if (caps[prior == 0] > 0).any():
        return math.inf
    with np.errstate(divide="ignore", invalid="ignore"):
        chords = np.where(caps > 0, np.log(caps) - np.log(prior), 0.0)
    least = _entropy(FTRL(domain, "entropy", 1.0, prior).weights, prior).sum()
    return max(-domain._minimize(-chords[None])[0][0] - least, 0.0)


def _entropy(w: Floats, prior: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(w > 0, w * np.log(w / prior), 0.0)
