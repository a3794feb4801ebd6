"""The terms of a summed loss. Each is a convex function of the predictions `p = x @ w`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ocofast._checks import Floats
from ocofast._compiled import engine
from ocofast._data import Block
from ocofast.domains import norm

CACHED_ENTRIES = 2**16


def row_ranges(rows: int, dim: int) -> Iterator[slice]:
    """Stretches of rows that fit in the cache. Ctrl-C is noticed between them."""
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


@dataclass(frozen=True, eq=False)
class Term:
    x: Floats
    y: Floats

    non_negative: ClassVar[bool] = True
    degree: ClassVar[int] = 0  # scaling x and y scales the value by this power; 0 if by none

    def value(self, p: Floats) -> float:
        raise NotImplementedError

    def slack(self, p: Floats, slopes: Floats) -> float:
        """How far the term lies, at `p`, above its tangent that has these slopes."""
        raise NotImplementedError

    def gradient_scale(self, slopes: Floats) -> Floats:
        """A bound on `abs(slopes) @ abs(x)`."""
        return math.sqrt(slopes @ slopes) * self.column_norms

    def rescaled(self, unit: float, size: float) -> Self:
        """The term for points counted in `unit`, and divided by `size` squared."""
        divisor = size ** (2 // self.degree) if self.degree else 1.0
        return replace(self, x=self.x * (unit / divisor), y=self.y / divisor)

    def joined(self, other: Self) -> Self:
        x, y = np.concatenate([self.x, other.x]), np.concatenate([self.y, other.y])
        return replace(self, x=x, y=y)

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

    def charge(self, p: Floats) -> tuple[Floats, Floats]:
        losses, slopes = engine.charge(self.kind, 0, p, self.y)
        return losses, slopes

    def value(self, p: Floats) -> float:
        return float(self.charge(p)[0].sum())

    def curvatures(self, slopes: Floats) -> Floats:
        raise NotImplementedError

    def attainable(self, slopes: Floats) -> Floats:
        """The nearest slopes that some tangent has."""
        return slopes


class Squares(Smooth):
    kind, degree = "squared", 2

    def curvatures(self, slopes: Floats) -> Floats:
        return np.full(len(slopes), 2.0)

    def slack(self, p: Floats, slopes: Floats) -> float:
        return float(np.square(self.charge(p)[1] - slopes).sum()) / 4

    def joined(self, other: Self) -> Self:
        return super().joined(other).compressed()

    def compressed(self) -> Self:
        """The same function in at most dim + 1 rows."""
        rows, dim = self.x.shape
        if rows <= dim + 1:
            return self
        tables = (np.column_stack([self.x[part], self.y[part]]) for part in row_ranges(rows, dim))
        factor = triangular(tables, dim + 1)
        return replace(self, x=factor[:, :-1].copy(), y=factor[:, -1].copy())


class Margins(Smooth):
    """The logistic loss. Each row carries the sign of its label, so `y` is 1."""

    kind = "logistic"

    def curvatures(self, slopes: Floats) -> Floats:
        return -slopes * (1 + slopes)

    def attainable(self, slopes: Floats) -> Floats:
        return np.clip(slopes, -1, 0)

    def slack(self, p: Floats, slopes: Floats) -> float:
        from scipy.special import xlog1py, xlogy

        conjugates = xlogy(-slopes, -slopes) + xlog1py(1 + slopes, slopes)
        return float(np.sum(self.charge(p)[0] - slopes * p + conjugates))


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

    def curvatures(self, slopes: Floats) -> Floats:
        return slopes * slopes

    def slack(self, p: Floats, slopes: Floats) -> float:
        excess = -slopes * p - 1
        return float(np.sum(excess - np.log1p(excess))) if (excess > -1).all() else math.inf

    def rescaled(self, unit: float, size: float) -> Self:
        return replace(self, constant=self.constant - len(self.x) * math.log(unit))

    def joined(self, other: Self) -> Self:
        return replace(super().joined(other), constant=self.constant + other.constant)


@dataclass(frozen=True, eq=False)
class Kinks(Term):
    """Each row is zero at `p = y`, with the slope `left` below that and `right` above."""

    left: float
    right: float

    degree = 1

    def value(self, p: Floats) -> float:
        return float(np.maximum(self.left * (p - self.y), self.right * (p - self.y)).sum())

    def slack(self, p: Floats, slopes: Floats) -> float:
        return self.value(p) - float(slopes @ (p - self.y))


class Cuts(Term):
    """The largest of `p - y`: a function as far as some of its tangents show it."""

    non_negative, degree = False, 1

    def value(self, p: Floats) -> float:
        return float(np.max(p - self.y))

    def slack(self, p: Floats, slopes: Floats) -> float:
        return float(slopes @ (self.value(p) - (p - self.y)))

    def gradient_scale(self, slopes: Floats) -> Floats:
        """Steep tangents from far away must not make a small gradient look like rounding."""
        shares = np.abs(self.x) / np.where(self.column_norms > 0, self.column_norms, 1)
        return float(slopes @ shares.max(axis=1)) * self.column_norms


def term_of(block: Block) -> Term:
    """The sum of a block of losses. It may share the block's memory."""
    if block.kind == "log_wealth":
        return Growth.of(block.x)
    x, y = block.x, block.y
    assert y is not None
    if block.kind == "squared":
        return Squares(x, y).compressed()
    if block.kind in ("logistic", "hinge"):
        x, y = np.where(y > 0, 1.0, -1.0)[:, None] * x, np.ones(len(y))
    if block.kind == "logistic":
        return Margins(x, y)
    left, right = engine.charge(block.kind, block.quantile, np.array([0.0, 2.0]), np.ones(2))[1]
    return Kinks(x, y, float(left), float(right))
