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

INEXACT = 1e-4  # of a point's size: what an iterative solver may miss it by


class ConvexSet(Domain):
    """A set known through its Euclidean projection.

    `project` takes one point and returns the nearest point of the set. Default rates and regret
    bounds need the `diameter`, or any larger number. Projections that are seen to lie farther
    apart than that raise a `ValueError`.

    `minimize_linear` takes a direction `g`, and returns a point of the set with the least `g . w`.
    With it, the best point for linear losses takes one call, and that for others is proved without
    a diameter. An answer that a projection shows to be outside, or not the least, is an error.

    >>> orthant = ConvexSet(lambda x: np.maximum(x, 0), dim=2)
    >>> orthant.project([-1.0, 2.0])
    array([0., 2.])
    """

    _user_defined = True

    def __init__(
        self,
        project: Callable[[Floats], ArrayLike],
        dim: int,
        diameter: float = math.inf,
        minimize_linear: Callable[[Floats], ArrayLike] | None = None,
    ) -> None:
        if not callable(project):
            raise TypeError(f"project must be a function, not {type(project).__name__}")
        if not (minimize_linear is None or callable(minimize_linear)):
            kind = type(minimize_linear).__name__
            raise TypeError(f"minimize_linear must be a function or None, not {kind}")
        super().__init__(dim)
        self._function, self._minimizer = project, minimize_linear
        unbounded = isinstance(diameter, float) and diameter == math.inf
        self._diameter = diameter if unbounded else checks.number(diameter, "diameter", zero=True)
        checked = _CheckedProjection(project, self._diameter)
        self._projector = engine.Projector("callback", self._dim, function=checked)

    @property
    def diameter(self) -> float:
        return self._diameter

    @property
    def minimize_linear(self) -> Callable[[Floats], ArrayLike] | None:
        """The linear minimization oracle, or None."""
        return self._minimizer

    def _contains(self, points: Floats) -> Any:
        finite = np.nan_to_num(points, posinf=0, neginf=0)
        scale = norm(finite) + (self._diameter if math.isfinite(self._diameter) else 0)
        return norm(self.project(finite) - finite) <= ROUNDING * scale

    def _parameters(self) -> dict[str, Any]:
        return {
            "project": self._function,
            "dim": self._dim,
            "diameter": self._diameter,
            "minimize_linear": self._minimizer,
        }

    @property
    def _minimizes_linear(self) -> bool:
        return self._minimizer is not None

    def _minimize(self, sums: Floats, with_points: bool = False) -> tuple[Floats, Any]:
        points = np.array([self._lowest_point(row) for row in sums]).reshape(sums.shape)
        with np.errstate(over="ignore", invalid="ignore"):
            losses = np.einsum("ij,ij->i", sums, points)
        return np.where(np.isinf(points).any(axis=1), -math.inf, losses), points

    def _lowest_point(self, gradient: Floats) -> Floats:
        """The user's answer. It is right if a step against the gradient projects back onto it."""
        if not 0 < (length := float(norm(gradient))) < math.inf:
            return self.project(np.zeros(self._dim))
        assert self._minimizer is not None
        name = "the result of minimize_linear"
        point = checks.floats(self._minimizer(gradient.copy()), name)
        if np.isinf(point).any() and math.isinf(self._diameter):  # it has no least value
            return np.full(self._dim, math.inf)
        point = checks.finite_vector(point, name, self._dim)
        size = float(norm(point)) or min(self._diameter, 1.0)
        direction = gradient / length
        if norm(self.project(point) - point) > INEXACT * size:
            raise ValueError(
                f"minimize_linear returned {point}, which project finds outside the set"
            )
        lower = self.project(point - size * direction)
        if direction @ (point - lower) > INEXACT * size:
            raise ValueError(
                f"minimize_linear returned {point} for the direction {gradient}, but project finds "
                f"the lower point {lower}"
            )
        return point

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
