"""No constraint."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ocofast._compiled import engine
from ocofast._util.checks import Floats
from ocofast.domains.base import Constraints, Domain, InnerBall


class Reals(Domain):
    """All of space: no constraint."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self._projector = engine.Projector("reals", self._dim)

    @property
    def diameter(self) -> float:
        return math.inf

    def _parameters(self) -> dict[str, Any]:
        return {"dim": self._dim}

    def _contains(self, points: Floats) -> Any:
        return True

    @property
    def _constraints(self) -> Constraints:
        return Constraints()

    def _divided(self, unit: float) -> Self:
        return self

    def _inner_ball(self) -> InnerBall:
        return InnerBall(np.zeros(self._dim), math.inf, self._dim)

    def _first_point(self) -> float:
        return 0.0

    def _restricted(self, columns: NDArray[np.intp]) -> "Reals":
        return Reals(len(columns))
