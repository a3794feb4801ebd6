"""Bounds on each coordinate."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ocofast._compiled import engine
from ocofast._data.labels import (
    all_by_name,
)
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains.base import ROUNDING, Constraints, Domain, InnerBall


class Box(Domain):
    """The points between `lower` and `upper` in every coordinate.

    Bounds may be infinite. A scalar bound is repeated; two scalars give an interval.
    Bounds in a Series name the coordinates, and labelled points and losses are matched to them.
    """

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        self._names, (lower, upper) = all_by_name({"lower": lower, "upper": upper})
        low, high = checks.floats(lower, "lower"), checks.floats(upper, "upper")
        checks.fits_in_memory(5 * max(low.size, high.size), "a Box of this dimension")
        if max(low.ndim, high.ndim) > 1 or (low.ndim == high.ndim and low.shape != high.shape):
            raise ValueError(
                "lower and upper must be numbers or vectors of one length, "
                f"not of shapes {low.shape} and {high.shape}"
            )
        self._bounds = np.array(np.broadcast_arrays(low, high)).reshape(2, -1)
        self._bounds.flags.writeable = False
        super().__init__(self._bounds.shape[1])
        valid = (self.lower <= self.upper) & (self.lower < math.inf) & (self.upper > -math.inf)
        if not valid.all():
            i = valid.argmin()
            raise ValueError(
                f"no number lies between lower ({self.lower[i]}) and upper ({self.upper[i]}) "
                f"in coordinate {i}"
            )
        self._diameter = 2 * float(norm(self.upper / 2 - self.lower / 2))
        self._projector = engine.Projector("box", self._dim, bounds=self._bounds)

    @property
    def lower(self) -> Floats:
        """The lower bound of each coordinate."""
        return self._bounds[0]

    @property
    def upper(self) -> Floats:
        """The upper bound of each coordinate."""
        return self._bounds[1]

    @property
    def diameter(self) -> float:
        return self._diameter

    def _contains(self, points: Floats) -> Any:
        slack = ROUNDING * np.nan_to_num(np.abs(self._bounds), posinf=0).max(axis=0)
        return ((points >= self.lower - slack) & (points <= self.upper + slack)).all(axis=-1)

    def _farthest(self, centre: Floats) -> float:
        return norm(np.abs(self._bounds - centre).max(axis=0))

    def _parameters(self) -> dict[str, Any]:
        return {"lower": self.lower, "upper": self.upper}

    @property
    def _constraints(self) -> Constraints:
        return Constraints(self.lower, self.upper)

    def _divided(self, unit: float) -> "Box":
        return Box(self.lower / unit, self.upper / unit)

    def _inner_ball(self) -> InnerBall:
        """It spans the coordinates that can move. Along an open side any radius would do."""
        halves, free = self.upper / 2 - self.lower / 2, self.lower < self.upper
        radius = float(np.nan_to_num(halves[free], posinf=1).min()) if free.any() else 0.0
        margins = np.where(np.isfinite(halves), halves, radius)
        centre = np.minimum(np.maximum(0.0, self.lower + margins), self.upper - margins)
        return InnerBall(centre, radius, int(free.sum()))

    def _restricted(self, columns: NDArray[np.intp]) -> "Box":
        return Box(self.lower[columns], self.upper[columns])
