"""The terms of a summed loss. Each is a convex function of the predictions `p = x @ w`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ocofast._compiled import engine
from ocofast._data.tables import Block
from ocofast._util.checks import Floats
from ocofast._util.linalg import norm

EPSILON = float(np.finfo(float).eps)
CACHED_ENTRIES = 2**16
LONG = 256.0  # a row is long if an entry is this many times what is usual in its column


def row_ranges(rows: int, dim: int) -> Iterator[slice]:
    """Ranges of rows that fit in the cache. Ctrl-C is noticed between them."""
    step = max(CACHED_ENTRIES // max(dim, 1), 256)
    return (slice(start, start + step) for start in range(0, rows, step))


def triangular(tables: Iterable[Floats], dim: int) -> Floats:
    """At most `dim` rows that have the same Gram matrix as all the tables together."""
    factor = np.empty((0, dim))
    for table in tables:
        for rows in row_ranges(len(table), dim):
            factor = np.concatenate([factor, table[rows]])
            if len(factor) > dim:
                factor = np.asarray(np.linalg.qr(factor, mode="r"))
    return factor


def _pivoted(table: Floats) -> Floats:
    """As `triangular`, but accurate in every row however uneven they are (Cox and Higham)."""
    from scipy.linalg import qr

    longest_first = np.argsort(-np.abs(table).max(axis=1))
    factor, columns = qr(table[longest_first], mode="r", pivoting=True, check_finite=False)
    return factor[: table.shape[1], np.argsort(columns)]


def excess_lengths(x: Floats) -> Floats | None:
    """The factor by which each row is too long to be usual, at least 1. None if no row is long."""
    if len(x) < 2:
        return None
    sample = np.sort(np.abs(x[:: len(x) // 128 + 1]), axis=0)
    quartiles = len(sample) - 1 - 3 * (sample > 0).sum(axis=0) // 4  # of the entries but zeros
    usual = sample[quartiles, np.arange(x.shape[1])]
    limits = LONG * np.where(usual > 0, usual, math.inf)
    if max(x.max(initial=0), -x.min(initial=0)) <= limits.min(initial=math.inf):
        return None
    parts = [(np.abs(x[rows]) / limits).max(axis=1) for rows in row_ranges(*x.shape)]
    excess = np.clip(np.concatenate(parts), 1, 1e300)
    return excess if excess.max() > 1 else None


@dataclass(frozen=True, eq=False)
class Term:
    x: Floats
    y: Floats
    excess: Floats | None = field(default=None, kw_only=True)  # if long rows have been marked

    non_negative: ClassVar[bool] = True
    degree: ClassVar[int] = 0  # scaling x and y scales the value by this power; 0 if by none

    def value(self, p: Floats) -> float:
        raise NotImplementedError

    def slopes(self, p: Floats) -> Floats:
        raise NotImplementedError

    def slack(self, p: Floats, slopes: Floats) -> float:
        """How far the term lies, at `p`, above its tangent that has these slopes."""
        raise NotImplementedError

    def gradient_scale(self, slopes: Floats) -> Floats:
        """A bound on `abs(slopes) @ abs(x)`."""
        if self.excess is None:
            return math.sqrt(slopes @ slopes) * self.column_norms
        parts = (np.abs(slopes[rows]) @ np.abs(self.x[rows]) for rows in row_ranges(*self.x.shape))
        return sum(parts, np.zeros(self.x.shape[1]))

    def rounding(self, w: Floats) -> float:
        """What rounding a long row's prediction costs, beyond what its slope accounts for."""
        if self.excess is None:
            return 0.0
        long = replace(self, x=self.x[self.excess > 1], y=self.y[self.excess > 1])
        p, error = long.x @ w, 4 * EPSILON * (np.abs(long.x) @ np.abs(w))
        return abs(long.value(p + error) + long.value(p - error) - 2 * long.value(p))

    def rescaled(self, unit: float, size: float) -> Self:
        """The term for points counted in `unit`, and divided by `size` squared."""
        divisor = size ** (2 // self.degree) if self.degree else 1.0
        return replace(self, x=self.x * (unit / divisor), y=self.y / divisor)

    def divided(self, factors: Floats) -> Self:
        """With each row divided by its factor. None is marked as long."""
        y = self.y / factors if self.degree else self.y  # without a degree, it is a label
        return replace(self, x=self.x / factors[:, None], y=y, excess=None)

    def marked(self) -> Self:
        return replace(self, excess=excess_lengths(self.x))

    def joined(self, *others: Self) -> Self:
        x = np.concatenate([term.x for term in (self, *others)])
        y = np.concatenate([term.y for term in (self, *others)])
        return replace(self, x=x, y=y)

    @property
    def shortened(self) -> Self:
        """With its long rows scaled down, so that they do not hide the others."""
        return self if self.excess is None else self._shortened

    @cached_property
    def _shortened(self) -> Self:
        assert self.excess is not None
        return self.divided(self.excess)

    @cached_property
    def column_norms(self) -> Floats:
        norms: Floats = np.sqrt(np.einsum("ij,ij->j", self.x, self.x))
        if len(self.x) and (unsafe := ~((norms > 1e-140) & (norms < 1e140))).any():
            norms[unsafe] = norm(self.x.T[unsafe])
        return norms

    @cached_property
    def y_norm(self) -> float:
        return float(norm(self.y)) if len(self.y) else 0.0


class Smooth(Term):
    kind: ClassVar[str]

    def losses_and_slopes(self, p: Floats) -> tuple[Floats, Floats]:
        losses, slopes = engine.losses_and_slopes(self.kind, 0, p, self.y)
        return losses, slopes

    def value(self, p: Floats) -> float:
        return float(self.losses_and_slopes(p)[0].sum())

    def slopes(self, p: Floats) -> Floats:
        return self.losses_and_slopes(p)[1]

    def curvatures(self, p: Floats, slopes: Floats) -> Floats:
        raise NotImplementedError

    def attainable(self, slopes: Floats) -> Floats:
        """The nearest slopes that some tangent has."""
        return slopes


class Squares(Smooth):
    kind, degree = "squared", 2

    def curvatures(self, p: Floats, slopes: Floats) -> Floats:
        return np.full(len(slopes), 2.0)

    def slack(self, p: Floats, slopes: Floats) -> float:
        return float(np.square(self.losses_and_slopes(p)[1] - slopes).sum()) / 4

    def joined(self, *others: Self) -> Self:
        return super().joined(*others).compressed()

    def _table(self, rows: Any) -> Floats:
        return np.column_stack([self.x[rows], self.y[rows]])

    def compressed(self) -> Self:
        """The same function in at most dim + 1 rows."""
        rows, dim = self.x.shape
        if rows <= dim + 1:
            return self
        # A reflection would spread a long row's rounding over the others, so those come last.
        excess = excess_lengths(self.x)
        long = np.zeros(rows, bool) if excess is None else excess > 1e3
        long &= long.sum() <= max(rows // 16, 1000)  # or they are the usual ones
        tables = (
            self._table(part)[~long[part]] if long[part].any() else self._table(part)
            for part in row_ranges(rows, dim)
        )
        factor = triangular(tables, dim + 1)
        if long.any():
            factor = _pivoted(np.vstack([self._table(long), factor]))
        return replace(self, x=factor[:, :-1].copy(), y=factor[:, -1].copy())


class Margins(Smooth):
    """The logistic loss. Each row carries the sign of its label, so `y` is 1."""

    kind = "logistic"

    def curvatures(self, p: Floats, slopes: Floats) -> Floats:
        return -slopes * (1 + slopes)

    def attainable(self, slopes: Floats) -> Floats:
        return np.clip(slopes, -1, 0)

    def slack(self, p: Floats, slopes: Floats) -> float:
        from scipy.special import xlog1py, xlogy

        conjugates = xlogy(-slopes, -slopes) + xlog1py(1 + slopes, slopes)
        return float(np.sum(self.losses_and_slopes(p)[0] - slopes * p + conjugates))


@dataclass(frozen=True, eq=False)
class Growth(Smooth):
    """Log wealth. Rows are scaled to about 1, which moves the loss by a constant only."""

    constant: float = 0.0

    kind, non_negative = "log_wealth", False

    @classmethod
    def of(cls, x: Floats, constant: float = 0.0) -> Self:
        exponents = np.frexp(np.abs(x).max(axis=1) * math.sqrt(0.5))[1]
        rows = np.ldexp(x, -exponents[:, None]) if exponents.any() else x
        return cls(rows, np.ones(len(x)), constant - math.log(2) * int(exponents.sum()))

    def value(self, p: Floats) -> float:
        return super().value(p) + self.constant if (p > 0).all() else math.inf

    def marked(self) -> Self:
        return self  # its rows are scaled already

    def curvatures(self, p: Floats, slopes: Floats) -> Floats:
        return slopes * slopes

    def slack(self, p: Floats, slopes: Floats) -> float:
        excess = -slopes * p - 1
        return float(np.sum(excess - np.log1p(excess))) if (excess > -1).all() else math.inf

    def rescaled(self, unit: float, size: float) -> Self:
        return replace(self, constant=self.constant - len(self.x) * math.log(unit))

    def joined(self, *others: Self) -> Self:
        constant = sum((other.constant for other in others), self.constant)
        return replace(super().joined(*others), constant=constant)


@dataclass(frozen=True, eq=False)
class Kinks(Term):
    """Each row is zero at `p = y`, with the slope `left` below that and `right` above."""

    left: float
    right: float

    degree = 1

    @classmethod
    def of(cls, block: Block) -> Self:
        """With the slopes that the kernel of its loss has on either side of `p = y`."""
        assert block.y is not None
        sides = np.array([0.0, 2.0])
        _, (left, right) = engine.losses_and_slopes(block.kind, block.quantile, sides, np.ones(2))
        return cls(block.x, block.y, float(left), float(right))

    def value(self, p: Floats) -> float:
        return float(np.maximum(self.left * (p - self.y), self.right * (p - self.y)).sum())

    def slopes(self, p: Floats) -> Floats:
        return np.where(p < self.y, self.left, self.right)

    def slack(self, p: Floats, slopes: Floats) -> float:
        return self.value(p) - float(slopes @ (p - self.y))


class Cuts(Term):
    """The largest of `p - y`: a function as far as some of its tangents show it."""

    non_negative, degree = False, 1

    def value(self, p: Floats) -> float:
        return float(np.max(p - self.y))

    def slack(self, p: Floats, slopes: Floats) -> float:
        return float(slopes @ (self.value(p) - (p - self.y)))

    def rounding(self, w: Floats) -> float:
        return 0.0  # a steep tangent counts only where it is the highest, and then has a slope

    def gradient_scale(self, slopes: Floats) -> Floats:
        """Steep tangents from far away must not make a small gradient look like rounding."""
        shares = np.abs(self.x) / np.where(self.column_norms > 0, self.column_norms, 1)
        return float(slopes @ shares.max(axis=1)) * self.column_norms
