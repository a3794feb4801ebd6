"""What a domain tells the learners, the solvers and the engine."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ocofast._compiled import engine
from ocofast._data.labels import (
    Names,
    by_name,
    index_of,
    names_of,
    with_names_if_moved,
)
from ocofast._data.tables import BLOCK_ENTRIES, BLOCK_WORK
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.config import thread_count
from ocofast._util.linalg import norm
from ocofast._util.saving import Checksummed
from ocofast._util.summary import call_text

ROUNDING = 1e-12  # what `contains` forgives, relative to the domain's own scale


class Constraints(NamedTuple):
    """A domain in the terms that Newton's method and the interior-point method take.

    It is a box, a box with `lower` 0 that is cut by `sum(w) = total`, or a ball of one norm.
    A box may instead be cut by `inequalities`: the pair `(A, b)` of `A w <= b`.
    """

    lower: Floats | float = -math.inf
    upper: Floats | float = math.inf
    total: float | None = None
    l1_radius: float | None = None
    l2_radius: float | None = None
    inequalities: tuple[Floats, Floats] | None = None

    @property
    def is_box(self) -> bool:
        return all(cut is None for cut in self[2:])

    @property
    def is_all_of_space(self) -> bool:
        return self.is_box and bool(np.isinf(self.lower).all() and np.isinf(self.upper).all())


class InnerBall(NamedTuple):
    """A large ball within a domain. If the coordinates have a fixed sum, it lies in that plane."""

    centre: Floats
    radius: float
    dim: int


class Domain(Checksummed, ABC):
    """A closed convex set of points with `dim` coordinates. Domains are immutable."""

    _projector: engine.Projector  # its kernel, which the constructor sets
    _names: Names | None = None  # of the coordinates, if its bounds were labelled
    _user_defined: ClassVar[bool] = False  # its projection may be inexact, or wrong
    _keeps_threshold: ClassVar[bool] = False  # a projection starts from where the last one ended

    def __init__(self, dim: int) -> None:
        self._dim = checks.count(dim, "dim", most=checks.MAX_DIM)

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return self._dim

    @property
    @abstractmethod
    def diameter(self) -> float:
        """The largest Euclidean distance between two points."""

    def project(self, x: ArrayLike) -> Floats:
        """The nearest point of the domain to `x`, or to each point along the last axis of `x`.

        >>> from ocofast import Simplex
        >>> Simplex(3).project([0.9, 0.6, -1.0]).round(12)
        array([0.65, 0.35, 0.  ])
        """
        points = self._points(x)
        checks.fits_in_memory(points.size * (1 + (points.ndim > 2)), "the projected points")
        projected = np.empty(points.shape)
        rows, out = points.reshape(-1, self._dim), projected.reshape(-1, self._dim)
        step = max(1, min(BLOCK_ENTRIES // self._dim, BLOCK_WORK // self._work))
        threads = thread_count() if len(rows) > 1 else 1
        for start in range(0, len(rows), step):
            block = checks.floats(rows[start : start + step], "x")
            if not self._projector.project(block, out[start : start + step], threads):
                if np.all(valid := self._projectable(block)):
                    raise ValueError(f"x is too extreme to be projected onto {self!r}")
                row = start + int(np.argmin(valid))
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

    # What each domain must say

    @abstractmethod
    def _parameters(self) -> dict[str, Any]:
        """The constructor's arguments, in order. They make its repr, equality and pickle."""

    @abstractmethod
    def _contains(self, points: Floats) -> Any:
        """For each row, whether it is inside up to `ROUNDING`."""

    @property
    @abstractmethod
    def _constraints(self) -> Constraints | None:
        """With them it also needs `_divided` and `_minimize`. Without, the solvers project."""

    @abstractmethod
    def _inner_ball(self) -> InnerBall | None:
        """Where a bandit can explore, if that is known."""

    def _divided(self, unit: float) -> "Domain":
        """The set of the points `w / unit`."""
        raise NotImplementedError(f"{type(self).__name__} has constraints, so it needs _divided")

    # What holds of any domain. One that knows a shorter way or a tighter bound overrides it.

    @property
    def _shift_invariant(self) -> bool:
        """Whether the coordinates have a fixed sum, so that a gradient's mean does not matter."""
        return self._projector.shift_invariant

    @property
    def _minimizes_linear(self) -> bool:
        """Whether it has `_minimize`. If not, a linear loss needs a solver."""
        return self._projector.minimizes_linear

    def _minimize(self, sums: Floats, with_points: bool = False) -> tuple[Floats, Any]:
        """For each row: the least value of `row . w`, and if wanted the `w` of least norm that has
        it. Both are infinite where there is none."""
        return self._projector.minimize(sums, with_points)

    @property
    def _work(self) -> int:
        """About how many nanoseconds a projection may take. It sets how often Ctrl-C is noticed."""
        return self._dim + 8

    def _first_point(self) -> Floats | float:
        """The point of least norm. A number stands for all its coordinates."""
        checks.fits_in_memory(4 * self._dim, "a learner of this dimension")
        return self.project(np.zeros(self._dim))

    def _farthest(self, centre: Floats) -> float:
        """The largest distance from `centre` to a point of the domain, or a bound on it."""
        return norm(self.project(centre) - centre) + self.diameter

    def _restricted(self, columns: NDArray[np.intp]) -> "Domain | None":
        """The set of values that these coordinates take, if each of them can be completed by the
        other coordinates of the first point. Solvers then skip the empty columns of sparse data."""
        return None

    def _projectable(self, rows: Floats) -> Any:
        return np.isfinite(rows).all(axis=-1)

    def _plain_data(self) -> Any:
        extent = tuple(
            value
            for name, value in self._parameters().items()
            if name != "dim" and value is not None and not callable(value)
        )
        return self._dim, extent[0] if len(extent) == 1 else extent or None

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


class Scaled(Domain):
    """A domain of some radius."""

    _kind: ClassVar[str]  # its name in src/kernels/registry.pyx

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

    def _divided(self, unit: float) -> Self:
        return type(self)(self._dim, min(self._radius / unit, 1e290))

    def _distance_to_vertex(self, centre: Floats, coordinate: int) -> float:
        """To the point that has the radius in this coordinate, and zero in the others."""
        difference = centre.copy()
        difference[coordinate] -= self._radius
        return norm(difference)


def as_domain(domain: Any) -> Domain:
    if not isinstance(domain, Domain):
        raise TypeError(f"domain must be a domain such as Simplex(3) or Ball(3), not {domain!r}")
    return domain
