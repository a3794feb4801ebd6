"""The Euclidean ball."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains.base import ROUNDING, Constraints, InnerBall, Scaled


class Ball(Scaled):
    """The points of Euclidean norm at most `radius`."""

    _kind = "ball"

    def _contains(self, points: Floats) -> Any:
        return norm(points) <= self._radius * (1 + ROUNDING)

    def _farthest(self, centre: Floats) -> float:
        return norm(centre) + self._radius

    @property
    def _constraints(self) -> Constraints:
        return Constraints(l2_radius=self._radius)

    def _inner_ball(self) -> InnerBall:
        return InnerBall(np.zeros(self._dim), self._radius, self._dim)

    def _first_point(self) -> float:
        return 0.0

    def _restricted(self, columns: NDArray[np.intp]) -> "Ball":
        return Ball(len(columns), self._radius)
