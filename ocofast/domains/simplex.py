"""The simplex."""

import math
from typing import Any

import numpy as np

from ocofast._util.checks import Floats
from ocofast.domains.base import ROUNDING, Constraints, InnerBall, Scaled


class Simplex(Scaled):
    """The points with no negative coordinate that sum to `radius`: by default, distributions.

    `project` takes `-inf` for a coordinate that must be zero.
    """

    _kind = "simplex"
    _keeps_threshold = True

    @property
    def diameter(self) -> float:
        return math.sqrt(2) * self._radius if self._dim > 1 else 0.0

    def _projectable(self, rows: Floats) -> Any:
        return np.isfinite(rows.max(axis=-1))

    def _contains(self, points: Floats) -> Any:
        slack = ROUNDING * self._radius
        return (points.min(axis=-1) >= -slack) & (abs(points.sum(axis=-1) - self._radius) <= slack)

    def _farthest(self, centre: Floats) -> float:
        return self._distance_to_vertex(centre, int(centre.argmin()))

    @property
    def _constraints(self) -> Constraints:
        return Constraints(lower=0.0, total=self._radius)

    def _inner_ball(self) -> InnerBall:
        dim = self._dim
        radius = self._radius / math.sqrt(dim * (dim - 1)) if dim > 1 else 0.0
        return InnerBall(np.full(dim, self._first_point()), radius, dim - 1)

    def _first_point(self) -> float:
        return self._radius / self._dim
