"""A user's own set."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains.base import ROUNDING, Domain


class ConvexSet(Domain):
    """A set known through its Euclidean projection.

    `project` takes one point and returns the nearest point of the set. Default rates and regret
    bounds need the `diameter`, or any larger number. Projections that are seen to lie farther
    apart than that raise a `ValueError`.

    >>> orthant = ConvexSet(lambda x: np.maximum(x, 0), dim=2)
    >>> orthant.project([-1.0, 2.0])
    array([0., 2.])
    """

    _user_defined = True

    def __init__(
        self, project: Callable[[Floats], ArrayLike], dim: int, diameter: float = math.inf
    ) -> None:
        if not callable(project):
            raise TypeError(f"project must be a function, not {type(project).__name__}")
        super().__init__(dim)
        self._function = project
        unbounded = isinstance(diameter, float) and diameter == math.inf
        self._diameter = diameter if unbounded else checks.number(diameter, "diameter", zero=True)
        checked = _CheckedProjection(project, self._diameter)
        self._projector = engine.Projector("callback", self._dim, function=checked)

    @property
    def diameter(self) -> float:
        return self._diameter

    def _contains(self, points: Floats) -> Any:
        finite = np.nan_to_num(points, posinf=0, neginf=0)
        scale = norm(finite) + (self._diameter if math.isfinite(self._diameter) else 0)
        return norm(self.project(finite) - finite) <= ROUNDING * scale

    def _parameters(self) -> dict[str, Any]:
        return {"project": self._function, "dim": self._dim, "diameter": self._diameter}

    @property
    def _constraints(self) -> None:
        return None

    def _inner_ball(self) -> None:
        return None


class _CheckedProjection:
    """A user's projection. It keeps two results that lie far apart, to test the diameter by."""

    SLACK = 1.001  # an iterative projection stops a little outside its set

    def __init__(self, project: Callable[[Floats], ArrayLike], diameter: float) -> None:
        self._project, self._diameter = project, diameter
        self._widest: tuple[float, Any, Any] | None = None  # a distance, and its two ends

    def __call__(self, x: Floats) -> Floats:
        if engine.finite_copy(x, len(x)) is None:  # the step overflowed: the kernel reports that
            return x
        point = checks.finite_vector(self._project(x), "the result of project", len(x))
        if self._diameter < math.inf:
            self._measure(point)
        return point

    def _measure(self, point: Floats) -> None:
        short = len(point) <= 128  # then a tuple is quicker than any call of NumPy
        new: Any = tuple(point.tolist()) if short else point.copy()
        width, *ends = self._widest = self._widest or (0.0, new, new)
        for end in ends:
            if (distance := math.dist(new, end) if short else norm(new - end)) > width:
                if distance > self.SLACK * self._diameter + 1e-6 * norm(point):
                    raise ValueError(
                        f"diameter is {self._diameter:g}, but project has returned two points "
                        f"that lie {distance:g} apart"
                    )
                width, self._widest = distance, (distance, new, end)
