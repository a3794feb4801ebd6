"""Follow the leader, and follow the regularized leader."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast import _checks
from ocofast._checks import Floats
from ocofast._data import Block
from ocofast._playing import Match, Sheet
from ocofast.domains import Box, ConvexSet, Domain, Reals, Simplex, as_domain, norm
from ocofast.learners import hedge
from ocofast.learners.base import Bound
from ocofast.learners.descent import bounded_diameter
from ocofast.learners.exact import UNBOUNDED, Leader, Regularizer
from ocofast.solvers.geometry import origin


class FTL(Leader):
    """Follow the leader: play the point of least total loss so far; of several, the least norm.

    Regret is at most `sum_t f_t(w_t) - f_t(w_t+1)`, the stability bound. That is small on curved
    losses, but on linear ones the leader can jump every round, and regret can be linear.

    It minimizes the true losses, so give `update` a loss of one round if that is not linear. A
    round costs O(dim) on linear losses and squared distances, and O(dim^2) on squared errors over
    `Reals`. Otherwise it solves a convex problem. Where no point is best, as for a linear loss on
    `Reals`, it raises a `ValueError`.

    >>> learner = FTL(Simplex(3))
    >>> learner.update([1.0, 0.0, 0.0])
    >>> learner.weights
    array([0. , 0.5, 0.5])
    """

    _exact = True

    def __init__(self, domain: Domain) -> None:
        self.domain = as_domain(domain)
        self._start("ftl", cumulative=True, sums=0.0, residues=0.0)
        if isinstance(domain, Reals | ConvexSet):  # the kernel knows no leader there
            self._field("point")[...], self._field("scale")[...] = origin(domain), 1.0
            self._divert()

    def _regularizers(self) -> list[Regularizer | None]:
        return [None]

    def _play(self, block: Block, sheet: Sheet, match: Match) -> int | None:
        if self._diverted or block.kind != "linear" or math.isfinite(self.domain.diameter):
            return super()._play(block, sheet, match)
        sums = self._field("sums").copy()
        failed = super()._play(block, sheet, match)
        if not failed or not np.isfinite(seen := block.x[:failed]).all():
            return failed
        if np.isinf(self.domain._minimize(sums + seen.sum(axis=0), with_points=True)[1]).any():
            raise self._no_leader(match.rounds + failed - 1, UNBOUNDED)
        return failed

    def _bound(self, evidence: Floats, fresh: bool) -> Bound:
        return evidence if fresh else None


class FTRL(Leader):
    """Follow the regularized leader: minimize `R(w) / eta + G . w`, with `G` the summed gradients.

    - `"euclidean"`: `R = norm(w - start)^2 / 2`, so `w = project(start - eta G)`.
    - `"entropy"`: `R = sum w ln(w / start)`. On a simplex this is Hedge with the prior `start`. On
      a non-negative box it is `start * exp(-eta G - 1)`, clipped.

    Regret is at most `(max R - R(w_1)) / eta + sum_t g_t . (w_t - w_t+1)`, the stability bound;
    on an unbounded domain, with `R(best)` for `max R`. Without `eta` the rate is AdaHedge's for
    entropy on a simplex. Elsewhere it falls as `1 / sqrt(sum norm(g)^2)`, scaled by the range of
    `R`, and the bound holds with the last rate. Neither default depends on the losses' units,
    nor on a simplex on a common offset: there `g` is the gradient less its mean.

    Args:
        domain: where the points lie.
        regularizer: `"euclidean"` or `"entropy"`.
        eta: a fixed rate, or a list of them for a batch.
        start: the centre of the regularizer. By default zeros, and for entropy ones.
        exact: minimize `R(w) / eta` plus the true losses, not their tangents, at the cost that
            `FTL` has. On squared errors over `Reals` that is ridge regression with the penalty
            `1 / (2 eta)`. The bound's terms are then `f_t(w_t) - f_t(w_t+1)`.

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
        self.regularizer = _checks.choice(regularizer, "regularizer", ("euclidean", "entropy"))
        self.eta = None if eta is None else _checks.rates(eta, "eta")
        check_start = _checks.point if regularizer == "euclidean" else hedge.check_prior
        start = self._named(start, "start")
        self.start = None if start is None else check_start(start, "start", domain.dim)
        self.exact = self._exact = _checks.flag(exact, "exact")
        if regularizer == "euclidean":
            self._start_leader("ftrl", {} if self.start is None else {"start": self.start})
        elif isinstance(domain, Simplex):
            hedge.start_exponential_weights(self, "simplex_entropy", self.eta, self.start)
        elif isinstance(domain, Box) and domain.lower.min() >= 0:
            self._start_leader("box_entropy", {"start": self._centre()})
        else:
            raise ValueError(
                f"the entropy regularizer needs a Simplex or a non-negative Box, not {domain!r}"
            )

    def _start_leader(self, rule: str, arrays: dict[str, Any]) -> None:
        numbers: dict[str, Any] = {"least": 0.0, "eta": 0.0}
        if self.eta is None:
            rule = f"adaptive_{rule}"
            numbers |= {"reach": self._reach(), "gradient_norm": 0.0}
        else:
            numbers["eta"] = self.eta
        fixed = self.eta is not None
        self._start(rule, **numbers, cumulative=fixed, projects=True, sums=0.0, **arrays)

    def _reach(self) -> float:
        """The default rate times the norm of the gradients: it balances the bound's two terms."""
        domain = self.domain
        if self.regularizer == "euclidean":
            return domain.diameter / 2 if math.isfinite(domain.diameter) else 1.0
        if isinstance(domain, Simplex):
            allowed = None if self.start is None else self.start[self.start > 0]
            return math.sqrt(hedge.surprise(allowed, domain.dim))
        assert isinstance(domain, Box)
        bounded_diameter(domain, "entropic FTRL")
        # Entropy is 1 / upper strongly convex.
        return math.sqrt(min(self._range(), 1e300) / (domain.upper.max() or 1.0))

    def _regularizers(self) -> list[Regularizer | None]:
        entropic, centre = self.regularizer == "entropy", self._centre()
        if self.eta is not None:
            return [Regularizer(entropic, centre, float(eta)) for eta in np.atleast_1d(self.eta)]
        # The default rate falls on from where the kernel left it.
        eta, reach = self._field("eta").item(), self._reach()
        if self._is_adahedge() and not self._field("mixability_gap").item():
            eta = 0.0
        return [Regularizer(entropic, centre, eta, reach, reach / eta if eta else 0.0)]

    def _linear_past(self) -> Floats:
        sums = super()._linear_past()
        return sums * (self._centre() > 0) if self.regularizer == "entropy" else sums

    def _is_adahedge(self) -> bool:
        return "mixability_gap" in self._field_names

    def _centre(self) -> Floats:
        if self.start is not None:
            return self.start
        return np.full(self.domain.dim, float(self.regularizer == "entropy"))

    def _range(self, best: Floats | None = None) -> float:
        """`R(best) - R(w_1)`; by default its largest value over the domain."""
        domain, centre = self.domain, self._centre()
        if self.regularizer == "euclidean":
            nearest = norm(domain.project(centre) - centre)
            far = domain._farthest(centre) if best is None else norm(best - centre)
            with np.errstate(over="ignore"):
                return (far - nearest) * (far + nearest) / 2
        if isinstance(domain, Simplex):
            return domain.radius * hedge.surprise(self.start, domain.dim)
        assert isinstance(domain, Box)
        ends = [domain.lower, domain.upper] if best is None else [best]
        highest = np.max([_entropy(end, centre) for end in ends], axis=0)
        if np.isinf(highest).any():
            return math.inf
        return float(np.sum(highest - _entropy(domain.project(centre / math.e), centre)))

    def _bound(self, evidence: Floats, fresh: bool) -> Bound:
        if not fresh:
            return None
        if self._is_adahedge() and not self._diverted:
            assert isinstance(self.domain, Simplex)
            bound = hedge.adahedge_bound(self, self.start)
            return None if bound is None else self.domain.radius * bound
        if self._is_adahedge() and self._field("mixability_gap").any():
            return None  # neither theorem covers a run that changed from one rule to the other
        eta = self._field("eta").copy()
        if self.eta is None and self._trails and (last := self._trails[0].regularizer):
            eta[:] = last.eta
        eta[eta == 0] = math.inf  # no gradient yet, or a domain of one point: no regret either
        bounded = math.isfinite(self.domain.diameter)
        return lambda best: self._range(None if bounded else best()) / eta + evidence


def _entropy(w: Floats, prior: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(w > 0, w * np.log(w / prior), 0.0)
