"""Linear inequalities."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocofast._compiled import engine
from ocofast._data import tables
from ocofast._data.labels import Names, by_name, index_of, names_of
from ocofast._util import checks
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm
from ocofast.domains.base import ROUNDING, Constraints, Domain, InnerBall
from ocofast.domains.box import Box

MAX_DIM = 2**14
MAX_ENTRIES = 2**22  # of A, which each step of a projection reads
MAX_TIGHTENED_DIM = 256  # beyond it, `diameter` takes finite bounds as they are


class Polytope(Domain):
    """The points with `A w <= b` between `lower` and `upper`. It may be unbounded, but not empty.

    Write an equality as two opposite rows. Projections and linear losses are solved to rounding by
    a dual active-set method (Goldfarb and Idnani 1983), whatever the units of the rows.

    Args:
        A: a row for each inequality, dense or sparse. It has at most 16,384 columns and 4 million
            entries. The columns of a data frame name the coordinates.
        b: a number for each row, or one for all. It may be `inf`.
        lower: a bound for each coordinate, or one for all. Bounds cost less than rows.
        upper: likewise.

    >>> triangle = Polytope([[1, 2]], [2], lower=0)
    >>> triangle.project([2.0, 2.0]).round(12)
    array([1.2, 0.4])
    """

    def __init__(
        self, A: ArrayLike, b: ArrayLike, lower: ArrayLike = -math.inf, upper: ArrayLike = math.inf
    ) -> None:
        names, self._A, self._b = _inequalities(A, b)
        super().__init__(self._A.shape[1])
        names, lower = _one_each(lower, "lower", self._dim, names)
        self._names, upper = _one_each(upper, "upper", self._dim, names)
        self._box = Box(lower, upper)
        self._rows, self._limits = _normalized(self._A, self._b)

        # The kernel needs a length that suits the set, and the nearest point to 0 may set that.
        bounds = np.array([self.lower, self.upper])
        lengths = np.abs(np.concatenate([self._limits, *bounds]))
        lengths = lengths[(lengths > 0) & (lengths < math.inf)]
        self._use_length(float(lengths.min()) if len(lengths) else 1.0)
        nearest = np.zeros(self._dim)
        solved = np.isfinite(self._limits).all() and self._projector.project(nearest, nearest, 1)
        if not (solved and self._satisfied_by(nearest)):
            raise ValueError("the polytope is empty: no point within the bounds has A w <= b")
        self._use_length(max(self._length, float(np.abs(nearest).max())))

    def _use_length(self, length: float) -> None:
        self._length, bounds = length, np.array([self.lower, self.upper])
        self._projector = engine.Projector(
            "polytope", self._dim, length, bounds, arrays=[self._rows, self._limits]
        )

    @property
    def A(self) -> Floats:
        """The matrix of the inequalities `A w <= b`."""
        return self._A

    @property
    def b(self) -> Floats:
        """The right-hand sides of the inequalities."""
        return self._b

    @property
    def lower(self) -> Floats:
        """The lower bound of each coordinate."""
        return self._box.lower

    @property
    def upper(self) -> Floats:
        """The upper bound of each coordinate."""
        return self._box.upper

    @functools.cached_property
    def diameter(self) -> float:
        """An upper bound on the distance between two points. It is finite if the set is bounded.

        It is the diagonal of the enclosing box, or less if the set lies near that box's lowest
        corner `c`: two points are at most `sqrt(2 max norm(w - c)^2)` apart.
        """
        corners = np.array([self.lower, self.upper])
        for side, i in np.argwhere(np.isinf(corners) | (self._dim <= MAX_TIGHTENED_DIM)):
            sign = 1 - 2 * side
            corners[side, i] = sign * self._minimize(sign * np.eye(1, self._dim, i))[0][0]
            if math.isinf(corners[side, i]):
                return math.inf
        widths = np.maximum(corners[1] - corners[0], 0)
        if (diagonal := float(norm(widths))) <= 1e-15 * norm(corners[0]):
            return 0.0
        # Along each side, the square lies below its chord.
        (farthest,) = self._minimize(-widths[None] / diagonal, with_points=True)[1]
        share = (widths / diagonal) @ (farthest - corners[0]) / diagonal
        return diagonal * math.sqrt(min(1, 2 * share))

    def _parameters(self) -> dict[str, Any]:
        return {"A": self._A, "b": self._b, "lower": self.lower, "upper": self.upper}

    def _contains(self, points: Floats) -> Any:
        if np.all(inside := self._satisfied_by(points)):
            return inside
        finite = np.nan_to_num(points, posinf=0, neginf=0)
        misses, sizes = (np.abs(v).max(axis=-1) for v in (self.project(finite) - finite, finite))
        return inside | (misses <= ROUNDING * sizes)

    def _satisfied_by(self, points: Floats) -> Any:
        """A coordinate on its bound is exact. Any other may carry the rounding of the largest."""
        largest = np.abs(points).max(axis=-1, keepdims=True) + 1e-16 * self._length
        on_bound = (points == self.lower) | (points == self.upper)
        slack = ROUNDING * np.where(on_bound, np.abs(points), largest)
        within = ((points >= self.lower - slack) & (points <= self.upper + slack)).all(axis=-1)
        halved = points / (2 * self._dim) @ self._rows.T  # so that the sum cannot overflow
        allowed = (self._limits + slack @ np.abs(self._rows.T)) / (2 * self._dim)
        return within & (halved <= allowed).all(axis=-1)

    @property
    def _constraints(self) -> Constraints:
        return Constraints(self.lower, self.upper, inequalities=(self._rows, self._limits))

    @property
    def _work(self) -> int:
        """Each coordinate and row may take a step, which reads all rows."""
        return (self._dim + len(self._rows)) * (self._dim * (len(self._rows) + 8) // 4 + 100)

    def _divided(self, unit: float) -> "Polytope":
        return Polytope(self._rows, self._limits / unit, self.lower / unit, self.upper / unit)

    def _inner_ball(self) -> InnerBall:
        """The largest, over the coordinates that the bounds let move. Its centre and radius are the
        best point of a polytope with one more coordinate (Chebyshev's centre)."""
        free = self.lower < self.upper
        checks.count(self._dim, "the dimension of a Polytope for a bandit", most=1000)
        axes = np.eye(self._dim)[free]
        rows = np.concatenate([self._rows, axes, -axes])
        lifted = Polytope(
            np.column_stack([rows, norm(rows * free)]),
            np.concatenate([self._limits, self.upper[free], -self.lower[free]]),
            np.append(self.lower, 0),
            np.append(self.upper, self.diameter if self.diameter < math.inf else self._length),
        )
        (best,) = lifted._minimize(-np.eye(1, self._dim + 1, self._dim), with_points=True)[1]
        is_flat = best[-1] <= ROUNDING * np.abs(best).max() + 1e-16 * self._length
        return InnerBall(best[:-1], 0.0 if is_flat else float(best[-1]), int(free.sum()))


def _inequalities(A: Any, b: Any) -> tuple[Names | None, Floats, Floats]:
    """The names of the columns, and read-only copies."""
    table = tables.as_table(A, "A")
    if len(table.shape) != 2:
        raise ValueError(f"A must have shape (inequalities, dim), not {table.shape}")
    checks.count(table.shape[1], "the number of columns of A", most=MAX_DIM)
    checks.count(math.prod(table.shape), "the number of entries of A", least=0, most=MAX_ENTRIES)
    matrix = tables.rows_of(table, 0, table.shape[0], "A").copy()
    labels = index_of(table)
    limits = _one_each(b, "b", len(matrix), None if labels is None else tuple(labels))[1]
    if fault := tables.first_not_finite(matrix, 1):
        raise ValueError(f"A must be finite, but row {fault[0]} holds {fault[1]}")
    if np.isnan(limits).any():
        raise ValueError(f"b must not be NaN, but in row {np.isnan(limits).argmax()} it is")
    matrix.flags.writeable = limits.flags.writeable = False
    return names_of(table) or names_of(A), matrix, limits


def _one_each(
    value: Any, name: str, count: int, names: Names | None
) -> tuple[Names | None, Floats]:
    names, value = by_name(value, names, name)
    given = checks.floats(value, name)
    if given.shape not in ((), (count,), (count, 1)):
        raise ValueError(f"{name} must be a number or have shape ({count},), not {given.shape}")
    return names, np.full(count, given.ravel())


def _normalized(A: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The rows that can bind, scaled exactly to norms just below 1. A limit that no point can meet
    becomes `-inf`."""
    exponents = np.frexp(np.abs(A).max(axis=1))[1]
    exponents += np.frexp(np.linalg.norm(np.ldexp(A, -exponents[:, None]), axis=1))[1]
    with np.errstate(over="ignore"):
        limits = np.where(A.any(axis=1), np.ldexp(b, -exponents), np.where(b < 0, -np.inf, np.inf))
    return np.ldexp(A, -exponents[:, None])[limits < math.inf], limits[limits < math.inf]
