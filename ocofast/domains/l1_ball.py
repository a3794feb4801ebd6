"""The ball of the l1 norm."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocofast._util.checks import Floats
from ocofast.domains.base import ROUNDING, Constraints, InnerBall, Scaled


class L1Ball(Scaled):
    """The points whose absolute coordinates sum to at most `radius`."""

    _kind = "l1_ball"

    def _contains(self, points: Floats) -> Any:
        return np.abs(points).sum(axis=-1) <= self._radius * (1 + ROUNDING)

    def _farthest(self, centre: Floats) -> float:
        return self._distance_to_vertex(-np.abs(centre), int(np.abs(centre).argmax()))

    @property
    def _constraints(self) -> Constraints:
        return Constraints(l1_radius=self._radius)

    def _inner_ball(self) -> InnerBall:
        return InnerBall(np.zeros(self._dim), self._radius / math.sqrt(self._dim), self._dim)

    def _first_point(self) -> float:
        return 0.0

    def _restricted(self, columns: NDArray[np.intp]) -> "L1Ball":
        return L1Ball(len(columns), self._radius)
