"""The convex sets in which learners play."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ocofast._compiled import engine
from ocofast._data.labels import (
    Names,
    all_by_name,
    by_name,
    index_of,
    names_of,
    with_names_if_moved,
)
from ocofast._data.tables import BLOCK_ENTRIES
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.config import thread_count
from ocofast._util.summary import call_text

__all__ = ["Ball", "Box", "ConvexSet", "Domain", "L1Ball", "Reals", "Simplex"]

ROUNDING = 1e-12  # what `contains` forgives, relative to the domain's own scale


class Domain:
    """A closed convex set of points with `dim` coordinates. Domains are immutable."""

    _projector: engine.Projector
    _names: Names | None = None  # of the coordinates, if its bounds were labelled

    def __init__(self, dim: int) -> None:
        self._dim = checks.count(dim, "dim", most=checks.MAX_DIM)

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return self._dim

    @property
    def diameter(self) -> float:
        """The largest Euclidean distance between two points."""
        return math.inf

    def project(self, x: ArrayLike) -> Floats:
        """The nearest point of the domain to `x`, or to each point along the last axis of `x`.

        >>> Simplex(3).project([0.9, 0.6, -1.0]).round(12)
        array([0.65, 0.35, 0.  ])
        """
        points = self._points(x)
        checks.fits_in_memory(points.size * (1 + (points.ndim > 2)), "the projected points")
        projected = np.empty(points.shape)
        rows, out = points.reshape(-1, self._dim), projected.reshape(-1, self._dim)
        step = max(1, BLOCK_ENTRIES // self._dim)
        threads = thread_count() if len(rows) > 1 else 1
        for start in range(0, len(rows), step):
            block = checks.floats(rows[start : start + step], "x")
            if not self._projector.project(block, out[start : start + step], threads):
                row = start + int(np.argmin(self._projectable(block)))
                place = ", ".join(map(str, np.unravel_index(row, points.shape[:-1])))
                where = f" in row {place}" if place else ""
                raise ValueError(f"x must be finite, but{where} it is {rows[row]}")
        if self._names is None:
            return projected
        return with_names_if_moved(projected, self._names, names_of(x), index=index_of(x))

    def contains(self, x: ArrayLike) -> Any:
        """Whether `x` is in the domain, up to rounding at its scale. One answer a point."""
        points = np.atleast_1d(checks.floats(self._points(x), "x"))
        checks.fits_in_memory(points.size, "testing these points")
        rows = points.reshape(-1, self._dim) if points.ndim > 2 else points
        with np.errstate(over="ignore", invalid="ignore"):
            inside = np.isfinite(rows).all(axis=-1) & self._contains(rows)
        return inside.reshape(points.shape[:-1]) if points.ndim > 1 else bool(inside)

    def _points(self, x: ArrayLike) -> NDArray[Any]:
        points = checks.real_array(by_name(x, self._names, "x")[1], "x")
        if (points.shape or (1,))[-1] != self._dim:
            raise ValueError(
                f"x must have shape ({self._dim},) or (..., {self._dim}), not {points.shape}"
            )
        return points

    def _projectable(self, rows: Floats) -> Any:
        return np.isfinite(rows).all(axis=-1)

    def _contains(self, points: Floats) -> Any:
        raise NotImplementedError

    def _minimize(self, sums: Floats, with_points: bool = False) -> tuple[Floats, Any]:
        """For each row: the least value of `row . w`, and if wanted the `w` of least norm that has
        it. Both are infinite where there is none. A `ConvexSet` needs a solver instead."""
        return self._projector.minimize(sums, with_points)

    def _farthest(self, centre: Floats) -> float:
        """The largest distance from `centre` to a point of the domain, or a bound on it."""
        return norm(self.project(centre) - centre) + self.diameter

    def _parameters(self) -> dict[str, Any]:
        return {"dim": self._dim}

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            type(self),
            tuple(self._parameters().values()),
            self._names and {"_names": self._names},
        )

    def __repr__(self) -> str:
        return call_text(type(self).__name__, self._parameters())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Domain) or type(other) is not type(self):
            return NotImplemented
        if self._names and other._names and self._names != other._names:
            return False
        return all(map(np.array_equal, self._parameters().values(), other._parameters().values()))

    def __hash__(self) -> int:
        return hash((type(self), self._dim))


def norm(x: Floats) -> Any:
    """The Euclidean norm along the last axis, without overflow or underflow."""
    squares = np.einsum("...i,...i", x, x)
    if squares.size == 1 and 1e-280 < squares.item() < 1e280:
        return np.sqrt(squares)
    _, exponent = np.frexp(np.abs(x).max(axis=-1, keepdims=True))
    with np.errstate(over="ignore"):
        return np.ldexp(np.linalg.norm(np.ldexp(x, -exponent), axis=-1), exponent[..., 0])


class _Scaled(Domain):
    """A domain of some radius."""

    _kind: str

    def __init__(self, dim: int, radius: float = 1.0) -> None:
        super().__init__(dim)
        # The ceiling keeps a sum of `dim` coordinates finite.
        self._radius = checks.number(radius, "radius", zero=True, most=1e307 / self._dim)
        self._projector = engine.Projector(self._kind, self._dim, self._radius)

    @property
    def radius(self) -> float:
        """The factor by which the unit set is scaled."""
        return self._radius

    @property
    def diameter(self) -> float:
        return 2 * self._radius

    def _parameters(self) -> dict[str, Any]:
        return {"dim": self._dim, "radius": self._radius}


class Simplex(_Scaled):
    """The points with no negative coordinate that sum to `radius`: by default, distributions.

    `project` takes `-inf` for a coordinate that must be zero.
    """

    _kind = "simplex"

    @property
    def diameter(self) -> float:
        return math.sqrt(2) * self._radius if self._dim > 1 else 0.0

    def _projectable(self, rows: Floats) -> Any:
        return np.isfinite(rows.max(axis=-1))

    def _contains(self, points: Floats) -> Any:
        slack = ROUNDING * self._radius
        return (points.min(axis=-1) >= -slack) & (abs(points.sum(axis=-1) - self._radius) <= slack)

    def _farthest(self, centre: Floats) -> float:
        return _distance_to_vertex(centre, int(centre.argmin()), self._radius)


class Ball(_Scaled):
    """The points of Euclidean norm at most `radius`."""

    _kind = "ball"

    def _contains(self, points: Floats) -> Any:
        return norm(points) <= self._radius * (1 + ROUNDING)

    def _farthest(self, centre: Floats) -> float:
        return norm(centre) + self._radius


class L1Ball(_Scaled):
    """The points whose absolute coordinates sum to at most `radius`."""

    _kind = "l1_ball"

    def _contains(self, points: Floats) -> Any:
        return np.abs(points).sum(axis=-1) <= self._radius * (1 + ROUNDING)

    def _farthest(self, centre: Floats) -> float:
        return _distance_to_vertex(np.abs(centre), int(np.abs(centre).argmax()), -self._radius)


def _distance_to_vertex(centre: Floats, coordinate: int, value: float) -> float:
    difference = centre.copy()
    difference[coordinate] -= value
    return norm(difference)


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


class Reals(Domain):
    """All of space: no constraint."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self._projector = engine.Projector("reals", self._dim)

    def _contains(self, points: Floats) -> Any:
        return True


class ConvexSet(Domain):
    """A set known through its Euclidean projection.

    `project` takes one point and returns the nearest point of the set. Default rates and regret
    bounds need the `diameter`, or any larger number. Projections that are seen to lie farther
    apart than that raise a `ValueError`.

    >>> orthant = ConvexSet(lambda x: np.maximum(x, 0), dim=2)
    >>> orthant.project([-1.0, 2.0])
    array([0., 2.])
    """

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


def as_domain(domain: Any) -> Domain:
    if not isinstance(domain, Domain):
        raise TypeError(f"domain must be a domain such as Simplex(3) or Ball(3), not {domain!r}")
    return domain
