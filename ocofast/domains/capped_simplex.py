"""The simplex, with a cap on each coordinate."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data.labels import by_name
from ocofast._util import checks
from ocofast._util.checks import Floats, PerMember
from ocofast._util.linalg import norm
from ocofast.domains.base import ROUNDING, Constraints, Domain, InnerBall


class CappedSimplex(Domain):
    """The points with `0 <= w <= cap` that sum to `radius`.

    With a radius of 1 they are portfolios with a limit on each position. With `cap=1` and
    `radius=k` they are the mixtures of the sets of `k` items.

    Args:
        dim: the number of coordinates.
        cap: one for all coordinates, or one for each, where it may be infinite. Caps in a Series
            name the coordinates.
        radius: the sum, which the caps must be able to reach.

    >>> CappedSimplex(3, cap=0.5).project([0.9, 0.6, 0.4]).round(12)
    array([0.5 , 0.35, 0.15])
    """

    _keeps_threshold = True

    def __init__(self, dim: int, cap: ArrayLike, radius: float = 1.0) -> None:
        super().__init__(dim)
        checks.fits_in_memory(6 * self._dim, "a CappedSimplex of this dimension")
        self._radius = checks.number(radius, "radius", zero=True, most=1e307 / self._dim)
        self._names, cap = by_name(cap, None, "cap")
        given = checks.floats(cap, "cap").copy()
        if given.shape not in ((), (self._dim,)):
            raise ValueError(f"cap must be a number or have shape ({dim},), not {given.shape}")
        if not (given >= 0).all():
            raise ValueError(f"cap must not be negative or NaN, but holds {given.min()}")
        given.flags.writeable = False
        self._cap = given if given.ndim else float(given)
        self._caps = np.full(self._dim, np.minimum(given, self._radius))  # all that can be used
        self._room = math.fsum(self._caps)
        if not self._holds_radius(self._caps):
            raise ValueError(
                f"the caps sum to {self._room}, so no point reaches the radius {self._radius}"
            )
        bounds = np.array([np.zeros(self._dim), self._caps])
        self._projector = engine.Projector("capped_simplex", self._dim, self._radius, bounds)

    @property
    def cap(self) -> PerMember:
        """The upper bound on the coordinates, as it was given."""
        return self._cap

    @property
    def radius(self) -> float:
        """The sum of the coordinates."""
        return self._radius

    @functools.cached_property
    def diameter(self) -> float:
        """The largest distance between two points. With unequal caps, an upper bound."""
        moved = min(self._radius, self._room - self._radius)  # the most that can change places
        if moved <= 1e-15 * self._radius or np.count_nonzero(self._caps) < 2:
            return 0.0
        if np.ptp(self._caps) == 0:
            vertex = _largest_first(self._caps, self._radius)
            return float(norm(vertex - vertex[::-1]))
        changes = np.minimum(self._caps, moved)
        one_way, both_ways = (norm(_largest_first(changes, k * moved)) for k in (1, 2))
        return float(min(math.sqrt(2) * one_way, both_ways))

    def _holds_radius(self, caps: Floats) -> bool:
        """Up to rounding: 49 caps of 1 / 49 fall short of 1."""
        return math.fsum(caps) >= self._radius * (1 - 1e-15)

    def _parameters(self) -> dict[str, Any]:
        return {"dim": self._dim, "cap": self._cap, "radius": self._radius}

    def _contains(self, points: Floats) -> Any:
        slack = ROUNDING * self._radius
        within = ((points >= -slack) & (points <= self._caps + slack)).all(axis=-1)
        return within & (abs(points.sum(axis=-1) - self._radius) <= slack)

    @property
    def _constraints(self) -> Constraints:
        upper = np.where(self._caps < self._radius, self._caps, math.inf)
        return Constraints(lower=0.0, upper=upper, total=self._radius)

    def _divided(self, unit: float) -> "CappedSimplex":
        unit = max(unit, self._radius / 1e290)
        return CappedSimplex(self._dim, self._caps / unit, self._radius / unit)

    def _inner_ball(self) -> InnerBall:
        """Each coordinate keeps a margin from 0 and from its cap, and has a share of the rest."""
        caps = self._caps[self._caps > 0]
        if not self.diameter:
            return InnerBall(self._caps, 0.0, 0)
        count = len(caps)
        margin = min(caps.min() / 2, self._radius / count, (self._room - self._radius) / count)
        rest = np.maximum(self._caps - 2 * margin, 0)
        share = (self._radius - count * margin) / (rest.sum() or 1.0)
        centre = margin * (self._caps > 0) + share * rest
        return InnerBall(centre, margin * math.sqrt(count / (count - 1)), count - 1)


def _largest_first(caps: Floats, amount: float) -> Floats:
    """The longest vector within these caps that sums to the amount, in falling order."""
    caps = np.sort(caps)[::-1]
    return np.clip(amount - (caps.cumsum() - caps), 0, caps)
